"""The arena in fp16 on one stream, and the planner alone."""

import csv
import random

from bench.tools import FP16, Ge, mib, table
from bench.workloads import MODELS, pretrained

BUFFERS = 20_000


def row(ge: Ge, name: str) -> list[object]:
    memory = ge.run(pretrained(name), *FP16, "--streams", 1)["memory"]
    return [name, *(mib(memory[key]) for key in ("arena_bytes", "lower_bound_bytes", "bytes_without_reuse"))]


def packing(ge: Ge) -> list[object]:
    """Most buffers are short-lived, and a few span many tasks, as skip connections do."""
    problem, solution, seeded = ge.path(".csv"), ge.path(".csv"), random.Random(0)
    spans = [(start, start + 1 + int(seeded.paretovariate(1.2))) for start in range(BUFFERS)]
    buffers = [(index, *span, 512 * seeded.randint(1, 2048)) for index, span in enumerate(spans)]
    with problem.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "lower", "upper", "size"), *buffers])
    cost = ge.call("pack", problem, "-o", solution)

    with solution.open() as file:
        arena = max(int(placed["offset"]) + int(placed["size"]) for placed in csv.DictReader(file))
    changes = sorted(change for _, lower, upper, size in buffers for change in ((lower, size), (upper, -size)))
    live = bound = 0
    for _, size in changes:
        live += size
        bound = max(bound, live)
    return [BUFFERS, f"{cost.wall_seconds:.2f}", mib(arena), mib(bound)]


def measure(ge: Ge) -> None:
    headings = ["Model", "Arena, MiB", "Lower bound", "Without reuse"]
    table(headings, (row(ge, name) for name in (*MODELS, "llama")))
    table(["Random buffers", "Seconds", "Arena, MiB", "Lower bound"], [packing(ge)])
