"""Single layers of the kinds that models have between their large products, in f16."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.workloads import Graph

Layer = Callable[[Graph], str]


def weights(graph: Graph, *shape: int) -> str:
    return graph.constant(graph.random.standard_normal(shape) * math.prod(shape[1:]) ** -0.5)


def numbers(graph: Graph, *values: int) -> str:
    return graph.constant(values, np.int64)


def unary(kind: str, *shape: int, **attributes: Any) -> Layer:
    return lambda graph: graph.op(kind, graph.input(*shape), **attributes)


def by_weights(kind: str, data: tuple[int, ...], *constants: tuple[int, ...], **attributes: Any) -> Layer:
    return lambda graph: graph.op(
        kind, graph.input(*data), *(weights(graph, *shape) for shape in constants), **attributes
    )


def by_numbers(kind: str, data: tuple[int, ...], *lists: tuple[int, ...], **attributes: Any) -> Layer:
    return lambda graph: graph.op(kind, graph.input(*data), *(numbers(graph, *one) for one in lists), **attributes)


def by_indices(kind: str, data: tuple[int, ...], indices: tuple[int, ...], axis: int) -> Layer:
    return lambda graph: graph.op(
        kind, graph.input(*data), graph.given(graph.random.integers(0, data[axis], indices, np.int32)), axis=axis
    )


def resize(mode: str, shape: tuple[int, ...], factor: int) -> Layer:
    return lambda graph: graph.op(
        "Resize", graph.input(*shape), "", graph.constant([1, 1, factor, factor], np.float32), mode=mode
    )


def top_k(rows: int, length: int, count: int) -> Layer:
    return lambda graph: graph.ops(2, "TopK", graph.input(rows, length), numbers(graph, count))[0]


def recurrent(kind: str, gates: int, steps: int, batch: int, width: int) -> Layer:
    matrix = (1, gates * width, width)
    return by_weights(kind, (steps, batch, width), matrix, matrix, hidden_size=width)


def scatter_rows(graph: Graph) -> str:
    rows = graph.given(graph.random.choice(4096, (32, 1), replace=False))
    return graph.op("ScatterND", graph.input(4096, 512), rows, graph.input(32, 512))


def grid_sample(graph: Graph) -> str:
    grid = graph.given(graph.random.uniform(-1, 1, (1, 80, 80, 2)).astype(np.float16))
    return graph.op("GridSample", graph.input(1, 32, 80, 80), grid)


LAYERS: dict[str, Layer] = {
    "MatMul, 1 x 4096 x 4096": by_weights("MatMul", (1, 4096), (4096, 4096)),
    "MatMul, 999 x 1001 x 1003": by_weights("MatMul", (999, 1001), (1001, 1003)),
    "Conv, depthwise 3 x 3": by_weights("Conv", (1, 96, 112, 112), (96, 1, 3, 3), group=96, pads=[1] * 4),
    "Conv, RGB with stride 2": by_weights("Conv", (1, 3, 512, 512), (32, 3, 3, 3), strides=[2, 2], pads=[1] * 4),
    "Conv, 1-D": by_weights("Conv", (1, 128, 12000), (128, 128, 7), pads=[3, 3]),
    "ConvTranspose, 4 x 4": by_weights("ConvTranspose", (1, 128, 48, 48), (128, 64, 4, 4), strides=[2, 2]),
    "Transpose, a matrix": unary("Transpose", 1536, 2560),
    "Transpose, HWC to CHW": unary("Transpose", 1, 600, 800, 3, perm=[0, 3, 1, 2]),
    "DepthToSpace": unary("DepthToSpace", 1, 128, 120, 120, blocksize=2),
    "Resize, nearest": resize("nearest", (1, 96, 48, 48), 2),
    "Resize, linear": resize("linear", (1, 48, 72, 72), 4),
    "Pad, reflect": by_numbers("Pad", (1, 24, 300, 300), (0, 0, 2, 2) * 2, mode="reflect"),
    "Slice, every other": by_numbers("Slice", (8192, 256), (0,), (256,), (1,), (2,)),
    "Gather, rows": by_indices("Gather", (30000, 128), (8192,), axis=0),
    "GatherElements": by_indices("GatherElements", (8, 192, 384), (8, 192, 192), axis=2),
    "ScatterND, rows": scatter_rows,
    "GridSample": grid_sample,
    "ReduceMean, columns": by_numbers("ReduceMean", (50000, 64), (0,)),
    "ReduceMax, rows of 5": by_numbers("ReduceMax", (300000, 5), (1,)),
    "Softmax, one long row": unary("Softmax", 1, 128000),
    "LayerNormalization": by_weights("LayerNormalization", (2048, 1024), (1024,), (1024,)),
    "MaxPool, 9 x 9": unary("MaxPool", 1, 384, 24, 24, kernel_shape=[9, 9], pads=[4] * 4),
    "ArgMax": unary("ArgMax", 16, 32000, axis=1),
    "TopK, 40 of 32,000": top_k(1, 32000, 40),
    "TopK, 4 of 32 in each row": top_k(8192, 32, 4),
    "CumSum": lambda graph: graph.op("CumSum", graph.input(128, 2048), graph.constant(1, np.int64)),
    "Sin": unary("Sin", 256, 4096),
    "LSTM, 80 steps": recurrent("LSTM", gates=4, steps=80, batch=1, width=256),
    "GRU, 60 steps": recurrent("GRU", gates=3, steps=60, batch=8, width=256),
}
