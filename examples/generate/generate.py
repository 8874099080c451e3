"""Streams a language model's answer from the emulated NPU.

    make frameworks
    .venv-frameworks/bin/python -m examples.generate.generate "What is the capital of France?"

The model is compiled once. The prompt and each later token then run from that code, and the cache stays on the
device. MODEL is a folder from ONNX Runtime's model builder, or the name of a model on Hugging Face.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ge_npu
import numpy as np
import transformers

from examples.generate.builder import SMOLLM, WEIGHTS, built


class LanguageModel:
    """A folder from the model builder, compiled for caches of up to `length` tokens."""

    def __init__(self, folder: Path, length: int, target: str, precision: str = "fp16") -> None:
        config = json.loads((folder / "genai_config.json").read_text())["model"]
        decoder = config["decoder"]
        names = {
            decoder["inputs"][f"past_{kind}_names"]: decoder["outputs"][f"present_{kind}_names"]
            for kind in ("key", "value")
        }
        state = {past.replace("%d", "*"): present.replace("%d", "*") for past, present in names.items()}
        self.path = folder / decoder["filename"]
        self.ends = set(np.ravel(config["eos_token_id"]).tolist())
        self.compiled = ge_npu.compile(self.path, target=target, precision=precision, state=state, state_length=length)
        # Before a run, the report has the arena of the longest prompt.
        self.memory = self.compiled.report["memory"]


def step_inputs(tokens: Sequence[int], seen: int) -> dict[str, Any]:
    """For `tokens` that follow `seen` others. Only some models take the positions."""
    length = seen + len(tokens)
    return {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, length), np.int64),
        "position_ids": np.arange(seen, length, dtype=np.int64)[None],
    }


class Conversation:
    """One cache, and the modelled time of each run that has added to it."""

    def __init__(self, model: LanguageModel) -> None:
        self.model = model
        self.session = model.compiled.session()
        self.seen = 0
        self.times_us: list[float] = []

    def feed(self, tokens: Sequence[int]) -> int:
        """Returns the likeliest next token."""
        compiled, inputs = self.model.compiled, step_inputs(tokens, self.seen)
        logits = self.session.run({name: inputs[name] for name in compiled.inputs})["logits"]
        self.seen += len(tokens)
        self.times_us.append(compiled.report["run"]["time_us"])
        return int(logits[0, -1].argmax())

    def answer(self, prompt: Sequence[int], most: int) -> Iterator[int]:
        tokens = prompt
        for _ in range(most):
            token = self.feed(tokens)
            if token in self.model.ends:
                return
            yield token
            tokens = [token]

    def summary(self) -> str:
        first, *later = self.times_us
        memory = self.model.memory
        parts = [f"{memory[f'{part}_bytes'] / (1 << 20):.2f} MiB of {part}" for part in ("weights", "state", "arena")]
        speed = f", and then {1e6 / statistics.mean(later):.0f} tokens a second" if later else ""
        return f"Modelled: the first token after {first / 1000:.2f} ms{speed}.\nMemory: {', '.join(parts)}."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("question")
    parser.add_argument("--model", default=SMOLLM, help="by default %(default)s")
    parser.add_argument("--weights", choices=list(WEIGHTS), help="for a model's name; by default int4")
    parser.add_argument("--tokens", type=int, default=32, help="the most tokens to generate")
    parser.add_argument("--target", default="ascend310p")
    parser.add_argument("--precision", default="fp16", choices=["origin", "fp16", "bf16"])
    arguments = parser.parse_args()
    folder = Path(arguments.model)
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")
    if not folder.is_dir():
        folder = built(arguments.model, arguments.weights or "int4")
    elif arguments.weights:
        parser.error(f"{folder} has its weights already: leave out --weights")
    elif not (folder / "genai_config.json").exists():
        parser.error(f"{folder} has no genai_config.json: give a folder that onnxruntime_genai.models.builder wrote")

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    text = arguments.question
    if tokenizer.chat_template:
        chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    prompt = tokenizer(text, add_special_tokens=not tokenizer.chat_template).input_ids
    try:
        model = LanguageModel(folder, len(prompt) + arguments.tokens, arguments.target, arguments.precision)
        conversation, streamer = Conversation(model), transformers.TextStreamer(tokenizer)
        for token in conversation.answer(prompt, arguments.tokens):
            streamer.put(np.array([token]))
    except ge_npu.Error as error:
        sys.exit(f"error: {error}")
    streamer.end()
    print(f"\n{conversation.summary()}")


if __name__ == "__main__":
    main()
