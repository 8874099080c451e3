"""CPU time and peak memory for a job, and for one that is ten times as large."""

from collections.abc import Callable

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


JOBS: list[tuple[str, Callable[[Ge, int], Job], int]] = [
    ("Nodes, in a chain", deep, 2000),
    ("Nodes, side by side", wide, 2000),
    (f"Rows of {WIDTH} values", tall, 100_000),
    ("ResNet-50's batch", resnet50, 2),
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
