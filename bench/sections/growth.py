"""CPU time and peak memory for a job, and for one that is ten times as large."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from bench.tools import BIN, FP16, Ge, Workload, mib, peak_bytes, table
from bench.workloads import Graph, batched

WIDTH = 64
Job = tuple[Workload, list[str]]


def layer(graph: Graph, value: str) -> str:
    """Four nodes, with a residual connection."""
    weights = graph.constant(graph.random.standard_normal((WIDTH, WIDTH)) / WIDTH)
    biased = graph.op("Add", graph.op("MatMul", value, weights), graph.constant(graph.random.standard_normal(WIDTH)))
    return graph.op("Tanh", graph.op("Add", biased, value))


def deep(ge: Ge, nodes: int) -> Job:
    graph = Graph()
    value = graph.input(WIDTH, WIDTH)
    while len(graph.nodes) < nodes:
        value = layer(graph, value)
    return graph.finish(ge, value), []


def wide(ge: Ge, nodes: int) -> Job:
    graph = Graph()
    start = graph.input(WIDTH, WIDTH)
    return graph.finish(ge, graph.op("Concat", *(layer(graph, start) for _ in range(nodes // 4)), axis=0)), []


def tall(ge: Ge, rows: int) -> Job:
    graph = Graph()
    return graph.finish(ge, graph.op("Softmax", layer(graph, graph.input(rows, WIDTH)))), []


def resnet50(ge: Ge, batch: int) -> Job:
    workload, shapes = batched(ge, "resnet50", batch)
    return workload, [*FP16, "--input-shape", shapes]


def joined(ge: Ge, nodes: int) -> Job:
    return deep(ge, nodes)[0], ["--super-kernel"]


def ranged(ge: Ge, nodes: int) -> Job:
    return deep(ge, nodes)[0], ["--input-shape", f"input0:1~{WIDTH},{WIDTH}"]


def stateful(ge: Ge, states: int) -> Job:
    graph = Graph()
    row = value = graph.input(1, WIDTH)
    pairs = {}
    for _ in range(states):
        past = graph.input(1, WIDTH)
        pairs[past] = graph.op("Concat", past, graph.op("Tanh", value), axis=0)
        value = graph.op("ReduceMean", pairs[past], graph.constant([0], np.int64))
    model = onnx.load(graph.finish(ge, value, *pairs.values()).model)
    for state in model.graph.input[1:]:
        state.type.tensor_type.shape.dim[0].dim_param = "past"
    onnx.save(model, path := ge.path(".onnx"))
    options = ["--state", ";".join(map("=".join, pairs.items())), "--state-length", "256"]
    return Workload(path, ge.save({row: graph.arrays[row]})), options


def written(ge: Ge, text: str) -> Path:
    path = ge.path(".mlir")
    path.write_text(text)
    return path


def stablehlo(ge: Ge, ops: int) -> Job:
    ty = f"tensor<{WIDTH}x{WIDTH}xf32>"
    steps = (f'%v{n + 1} = "stablehlo.tanh"(%v{n}) : ({ty}) -> {ty}' for n in range(ops))
    text = "\n".join([f"func.func @main(%v0: {ty}) -> {ty} {{", *steps, f"return %v{ops} : {ty}", "}"])
    return Workload(written(ge, text), ge.save({"input_0": np.ones((WIDTH, WIDTH), np.float32)})), []


def tile_kernel(ge: Ge, ops: int) -> Job:
    """A custom op that copies a row at a time, with no loop."""
    rows, graph = ops // 4, Graph()
    whole, tile = f"memref<{rows}x{WIDTH}xf16>", f'memref<1x{WIDTH}xf16, "ub">'
    signature = f"tile.signature = (tensor<{rows}x{WIDTH}xf16>) -> tensor<{rows}x{WIDTH}xf16>"
    lines = [f"func.func @Copy(%x: {whole}, %y: {whole}) attributes {{tile.kernel, {signature}}} {{"]
    lines += ["scf.forall (%core) in (1) {", f"%row = tile.alloc() : {tile}"]
    for row in range(rows):
        part = f"memref<1x{WIDTH}xf16, strided<[{WIDTH}, 1], offset: {row * WIDTH}>>"
        lines += [f"%{of}{row} = memref.subview %{of}[{row}, 0] [1, {WIDTH}] [1, 1] : {whole} to {part}" for of in "xy"]
        lines += [f"tile.load %x{row} -> %row : {part} -> {tile}", f"tile.store %row -> %y{row} : {tile} -> {part}"]
    library = written(ge, "\n".join([*lines, "}", "return", "}"]))
    return graph.finish(ge, graph.op("Copy", graph.input(rows, WIDTH))), ["--custom-ops", str(library)]


JOBS: list[tuple[str, Callable[[Ge, int], Job], int]] = [
    ("Nodes, in a chain", deep, 2000),
    ("Nodes, side by side", wide, 2000),
    (f"Rows of {WIDTH} values", tall, 100_000),
    ("ResNet-50's batch", resnet50, 2),
    ("Nodes in a super kernel", joined, 400),
    ("Nodes with a ranged size", ranged, 400),
    ("States", stateful, 60),
    ("StableHLO ops", stablehlo, 2000),
    ("Ops in a hand-written tile kernel", tile_kernel, 400),
]


def costs(ge: Ge, workload: Workload, options: list[str]) -> list[str]:
    compiled = ge.path(".gom")
    commands = [
        ["compile", workload.model, "-o", compiled, *options],
        ["run", compiled, "--inputs", workload.inputs, "--threads", 1],
    ]
    figures = []
    for command in commands:
        figures += [f"{ge.call(*command).cpu_seconds:.2f}", mib(peak_bytes(BIN / "ge", *command))]
    return figures


def measure(ge: Ge) -> None:
    rows = ([name, size, *costs(ge, *job(ge, size))] for name, job, usual in JOBS for size in (usual, 10 * usual))
    table(["What grows", "Size", "Compile, s", "MiB", "Run, s", "MiB"], rows)
