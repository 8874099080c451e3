"""The models that are measured: pretrained ones, and a few graphs that each stress one unit."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from bench.tools import Arrays, Ge, Workload

ZOO = Path(os.environ.get("GE_ZOO", "~/.cache/ge-zoo")).expanduser()
MODELS = ("resnet18", "resnet50", "bert", "vit")
# The models of bench/zoo.py that take one fixed shape, with their titles.
ARCHITECTURES = {
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "bert": "BERT-base, 128 tokens",
    "vit": "ViT-B/16",
    "llama": "SmolLM2-135M, 64 tokens",
    "untrained_mobilenet_v3": "MobileNetV3-Large",
    "untrained_shufflenet_v2": "ShuffleNetV2",
    "untrained_resnext50": "ResNeXt-50",
    "untrained_efficientnet_b0": "EfficientNet-B0",
    "untrained_inception_v3": "Inception-v3",
    "untrained_densenet121": "DenseNet-121",
    "untrained_xception": "Xception",
    "untrained_convnext_t": "ConvNeXt-T",
    "untrained_mobilevit_s": "MobileViT-S",
    "untrained_mixer_s": "MLP-Mixer-S",
    "untrained_swin_t": "Swin-T",
}


def pretrained(name: str) -> Workload:
    """One of the models of bench/zoo.py, which is exported on first use."""
    workload = Workload(ZOO / f"{name}.onnx", ZOO / f"{name}.npz")
    if not workload.model.exists():
        from bench import zoo  # Importing PyTorch takes seconds.

        zoo.export(name, ZOO)
    return workload


def batched(ge: Ge, name: str, batch: int) -> tuple[Workload, str]:
    """The workload at a larger batch, and the --input-shape that allows it."""
    single = pretrained(name)
    arrays = {key: array.repeat(batch, axis=0) for key, array in single.arrays().items()}
    shapes = ";".join(f"{key}:{','.join(map(str, array.shape))}" for key, array in arrays.items())
    return Workload(single.model, ge.save(arrays)), shapes


class Graph:
    """An f16 ONNX graph under construction."""

    def __init__(self, opset: int = 18) -> None:
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.arrays: Arrays = {}

    def input(self, *shape: int) -> str:
        return self.given(self.random.standard_normal(shape).astype(np.float16))

    def given(self, array: Any) -> str:
        """An input with these values."""
        name = f"input{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def constant(self, value: Any, dtype: Any = np.float16) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.ops(1, kind, *inputs, **attributes)[0]

    def ops(self, results: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        """A node with several results."""
        name = f"{kind}{len(self.nodes)}"
        names = [f"{name}.{index}" for index in range(results)]
        self.nodes.append(helper.make_node(kind, inputs, names, name=name, **attributes))
        return names

    def finish(self, ge: Ge, *results: str) -> Workload:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.arrays.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph(self.nodes, "graph", inputs, outputs, self.constants)
        path = ge.path(".onnx")
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        path.write_bytes(model.SerializeToString())
        return Workload(path, ge.save(self.arrays))


def gemm(ge: Ge, size: int) -> Workload:
    graph = Graph()
    weights = graph.constant(graph.random.standard_normal((size, size)) * size**-0.5)
    return graph.finish(ge, graph.op("MatMul", graph.input(size, size), weights))


def chain(ge: Ge) -> Workload:
    """16 element-wise ops on 4M values."""
    graph = Graph()
    value = start = graph.input(2048, 2048)
    for _ in range(4):
        halved = graph.op("Mul", graph.op("Max", value, start), graph.constant(0.5))
        value = graph.op("Relu", graph.op("Add", halved, start))
    return graph.finish(ge, value)


def attention(ge: Ge, heads: int, length: int, depth: int) -> Workload:
    graph = Graph()
    query, key, value = (graph.input(1, heads, length, depth) for _ in range(3))
    products = graph.op("MatMul", query, graph.op("Transpose", key, perm=[0, 1, 3, 2]))
    weights = graph.op("Softmax", graph.op("Mul", products, graph.constant(depth**-0.5)), axis=-1)
    return graph.finish(ge, graph.op("MatMul", weights, value))


def training_step(ge: Ge) -> Workload:
    """The forward and backward pass of an MLP. Its weights are inputs, and its outputs are their gradients."""
    layers, width, batch = 12, 512, 2048
    graph = Graph()
    scale, one = graph.constant(width**-0.5), graph.constant(1)
    weights = [graph.input(width, width) for _ in range(layers)]
    activations = [graph.input(batch, width)]
    for weight in weights:
        product = graph.op("Mul", graph.op("MatMul", activations[-1], weight), scale)
        activations.append(graph.op("Tanh", graph.op("Add", product, graph.input(width))))

    error = graph.op("Sub", activations[-1], graph.input(batch, width))
    gradients = []
    for layer in reversed(range(layers)):
        before, after = activations[layer : layer + 2]
        error = graph.op("Mul", error, graph.op("Sub", one, graph.op("Mul", after, after)))
        gradients.append(graph.op("ReduceSum", error, graph.constant([0], np.int64)))
        error = graph.op("Mul", error, scale)
        gradients.append(graph.op("MatMul", graph.op("Transpose", before), error))
        error = graph.op("MatMul", error, graph.op("Transpose", weights[layer]))
    return graph.finish(ge, *gradients)
