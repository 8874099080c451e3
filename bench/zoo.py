"""Exports the benchmark's pretrained models on first use, each with one real input.

They are kept as NAME.onnx and NAME.npz in $GE_ZOO, by default ~/.cache/ge-zoo. The weights come from
Hugging Face. All are f32 with batch 1, and each export is checked against PyTorch.

    resnet18, resnet50  BatchNormalization left unfolded
    bert                128 tokens; LayerNorm and GELU spelled out
    vit                 ViT-B/16
    llama               SmolLM2-135M, a prefill of 64 tokens
    llama_step          one decode step of it, with the KV cache in and out at an open length

Those named untrained_* have seeded random weights and a random input, which changes no modelled time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import timm
import torch
import torchvision
import transformers
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_image
from torch import Tensor

from examples.generate.builder import SMOLLM

SHORT_TEXT = (
    "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age of "
    "foolishness, it was the epoch of belief, it was the epoch of incredulity, it was the season of"
)
LONG_TEXT = (
    "Alice was beginning to get very tired of sitting by her sister on the bank, and of having nothing to do: "
    "once or twice she had peeped into the book her sister was reading, but it had no pictures or conversations "
    "in it. So she was considering in her own mind whether the pleasure of making a daisy-chain would be worth "
    "the trouble of getting up and picking the daisies, when suddenly a White Rabbit with pink eyes ran close by her."
)


@dataclass
class Exportable:
    """A PyTorch module that takes its inputs by position, and how to export it."""

    module: torch.nn.Module
    inputs: dict[str, Tensor]
    outputs: list[str]
    dynamo: bool
    opset: int
    fold: bool = True
    dynamic_shapes: Any = None

    @torch.no_grad()
    def run(self) -> list[Tensor]:
        results = self.module.eval()(*self.inputs.values())
        return [results] if isinstance(results, Tensor) else list(results)

    def write(self, stem: Path) -> None:
        expected = self.run()
        path = stem.with_suffix(".onnx")
        torch.onnx.export(
            self.module,
            tuple(self.inputs.values()),
            path,
            input_names=list(self.inputs),
            output_names=self.outputs,
            dynamo=self.dynamo,
            opset_version=self.opset,
            do_constant_folding=self.fold,
            dynamic_shapes=self.dynamic_shapes,
            external_data=False,
            verbose=False,
        )
        feeds = save_inputs(stem, self.inputs)
        actual = onnxruntime.InferenceSession(path).run(self.outputs, feeds)
        for name, got, want in zip(self.outputs, actual, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * float(want.abs().max()), err_msg=name)


class Fields(torch.nn.Module):
    """A transformers model with positional inputs and a tuple of outputs."""

    def __init__(self, model: torch.nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *values: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, values, strict=True)))
        return tuple(result[name] for name in self.outputs)


class Step(torch.nn.Module):
    """One decode step, with each layer's keys and values as flat inputs and outputs."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(ids, mask, positions, cache, use_cache=True).logits
        return logits, *(tensor for layer in cache for tensor in layer[:2])


def save_inputs(stem: Path, inputs: Mapping[str, Tensor]) -> dict[str, Any]:
    arrays: dict[str, Any] = {name: tensor.contiguous().numpy() for name, tensor in inputs.items()}
    np.savez(stem.with_suffix(".npz"), **arrays)
    return arrays


def photo(mean: tuple[float, ...] = (0.485, 0.456, 0.406), std: tuple[float, ...] = (0.229, 0.224, 0.225)) -> Tensor:
    """One of scikit-learn's photos, cropped to 224 by 224 and normalised, as NCHW."""
    image = ImageOps.fit(Image.fromarray(load_sample_image("china.jpg")), (224, 224))
    pixels = (np.asarray(image) / 255 - mean) / std
    return torch.from_numpy(pixels).float().permute(2, 0, 1)[None].contiguous()


def tokens(repo: str, text: str, length: int) -> dict[str, Tensor]:
    """The tokeniser's tensors for `text`, padded on the right to `length`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(repo, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    encoded = dict(tokenizer(text, padding="max_length", max_length=length, return_tensors="pt"))
    assert encoded["attention_mask"].sum() < length, "the text must leave room for padding"
    return encoded


def load_transformer(kind: Any, repo: str) -> Any:
    model = kind.from_pretrained(repo, dtype=torch.float32).eval()
    model.config.use_cache = False
    return model


def transformer(model: Any, inputs: dict[str, Tensor], outputs: list[str], *, dynamo: bool, opset: int) -> Exportable:
    return Exportable(Fields(model, list(inputs), outputs), inputs, outputs, dynamo, opset)


def resnet(name: str, opset: int) -> Exportable:
    model = timm.create_model(f"hf-hub:timm/{name}.a1_in1k", pretrained=True)
    return Exportable(model, {"image": photo()}, ["logits"], dynamo=False, opset=opset, fold=False)


def untrained(make: Callable[[], torch.nn.Module], size: int = 224) -> Exportable:
    torch.manual_seed(0)
    model = make()
    # Fresh norms and biases are all 0 or all 1, which a compiler could drop.
    for parameter in model.parameters():
        if parameter.ndim == 1:
            torch.nn.init.uniform_(parameter, 0.2, 0.4)
    return Exportable(model, {"image": torch.randn(1, 3, size, size)}, ["logits"], dynamo=False, opset=17)


def from_timm(name: str, size: int = 224) -> Exportable:
    return untrained(lambda: timm.create_model(name, exportable=True), size)


def bert() -> Exportable:
    repo = "google-bert/bert-base-uncased"
    model, inputs = load_transformer(transformers.AutoModel, repo), tokens(repo, LONG_TEXT, 128)
    return transformer(model, inputs, ["last_hidden_state", "pooler_output"], dynamo=False, opset=14)


def vit() -> Exportable:
    model = load_transformer(transformers.AutoModelForImageClassification, "google/vit-base-patch16-224")
    return transformer(model, {"pixel_values": photo(mean=(0.5,), std=(0.5,))}, ["logits"], dynamo=True, opset=20)


def llama() -> Exportable:
    model = load_transformer(transformers.AutoModelForCausalLM, SMOLLM)
    return transformer(model, tokens(SMOLLM, SHORT_TEXT, 64), ["logits"], dynamo=True, opset=18)


def llama_step() -> Exportable:
    model = load_transformer(transformers.AutoModelForCausalLM, SMOLLM)
    ids = transformers.AutoTokenizer.from_pretrained(SMOLLM)(SHORT_TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        cache = model(ids[:, :-1], use_cache=True).past_key_values
    past = {
        f"past.{index}.{kind}": tensor.contiguous()
        for index, layer in enumerate(cache)
        for kind, tensor in zip(("key", "value"), layer[:2], strict=True)
    }
    position = torch.tensor([[ids.shape[1] - 1]])
    inputs = {"input_ids": ids[:, -1:].clone(), "attention_mask": torch.ones_like(ids), "position_ids": position}
    outputs = ["logits", *(name.replace("past", "present") for name in past)]
    length = torch.export.Dim("past", max=4095)
    shapes = (None, {1: length + 1}, None, tuple({2: length} for _ in past))
    return Exportable(Step(model), inputs | past, outputs, dynamo=True, opset=18, dynamic_shapes=shapes)


EXPORTERS: dict[str, Callable[[], Exportable]] = {
    "resnet18": partial(resnet, "resnet18", opset=13),
    "resnet50": partial(resnet, "resnet50", opset=17),
    "bert": bert,
    "vit": vit,
    "llama": llama,
    "llama_step": llama_step,
    "untrained_mobilenet_v3": partial(from_timm, "mobilenetv3_large_100"),
    "untrained_shufflenet_v2": partial(untrained, torchvision.models.shufflenet_v2_x1_0),
    "untrained_efficientnet_b0": partial(from_timm, "efficientnet_b0"),
    "untrained_resnext50": partial(from_timm, "resnext50_32x4d"),
    "untrained_densenet121": partial(untrained, torchvision.models.densenet121),
    "untrained_inception_v3": partial(from_timm, "inception_v3", 299),
    "untrained_xception": partial(from_timm, "legacy_xception", 299),
    "untrained_convnext_t": partial(from_timm, "convnext_tiny"),
    "untrained_mobilevit_s": partial(from_timm, "mobilevit_s", 256),
    "untrained_mixer_s": partial(from_timm, "mixer_s16_224"),
    "untrained_swin_t": partial(from_timm, "swin_tiny_patch4_window7_224"),
}


def export(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        EXPORTERS[name]().write(Path(scratch) / name)
        # The model moves last, so whoever sees it also finds its arrays.
        for suffix in (".npz", ".onnx"):
            (Path(scratch) / f"{name}{suffix}").replace(folder / f"{name}{suffix}")
