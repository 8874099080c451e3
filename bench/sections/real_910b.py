"""Single kernels in f16 on the modelled ascend910b4, beside the vendor's on a real 910B4-1."""

import csv
import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.tools import ROOT, UPDATE_DOCS, Ge, Workload, table, update_validation
from bench.workloads import Graph

MEASURED = ROOT / "third_party/msopmodeling/measured.csv"
# Kernels are grouped by their measured µs, between these.
SIZES = (0, 10, 30, 100, math.inf)
OUTLIERS = 5


@dataclass
class Kernel:
    op: str
    shapes: str
    measured: float
    modelled: float

    @property
    def ratio(self) -> float:
        return self.modelled / self.measured


def workload(ge: Ge, op: str, shapes: list[list[int]]) -> Workload:
    graph = Graph(opset=23)
    first = graph.input(*shapes[0])

    def weights(start: int) -> list[str]:
        return [graph.constant(graph.random.standard_normal(shape) * shapes[0][-1] ** -0.5) for shape in shapes[start:]]

    match op:
        case "Add" | "Mul":
            return graph.finish(ge, graph.op(op, first, graph.input(*shapes[1])))
        case "MatMul":
            return graph.finish(ge, graph.op("Gemm", first, *weights(1), transB=1))
        case "BatchMatMul":
            return graph.finish(ge, graph.op("MatMul", first, *weights(1)))
        case "LayerNorm":
            return graph.finish(ge, graph.op("LayerNormalization", first, *weights(1)))
        case "RmsNorm":
            return graph.finish(ge, graph.op("RMSNormalization", first, *weights(1)))
        case "AddRmsNorm":
            residual = graph.op("Add", first, graph.input(*shapes[1]))
            return graph.finish(ge, graph.op("RMSNormalization", residual, *weights(2)), residual)
        case "SwiGlu":
            gate, up = graph.ops(2, "Split", first, axis=-1, num_outputs=2)
            return graph.finish(ge, graph.op("Mul", graph.op("Mul", gate, graph.op("Sigmoid", gate)), up))
    raise ValueError(f"{MEASURED} has the unknown op {op}")


def run(ge: Ge, row: dict[str, str]) -> Kernel:
    shapes = [[int(size) for size in shape.split("x")] for shape in row["input_shapes"].split(";")]
    files = workload(ge, row["op"], shapes)
    tasks = ge.run(files, "--target", "ascend910b4", "--no-host-fallback", "--check")["tasks"]
    files.model.unlink()
    files.inputs.unlink()
    # Like msprof's "Task Duration", this has the start-up and not the first launch.
    modelled = max(task["end_us"] for task in tasks) - min(task["start_us"] for task in tasks)
    return Kernel(row["op"], row["input_shapes"].replace(";", "; "), float(row["microseconds"]), modelled)


def details(kernel: Kernel) -> list[object]:
    return [kernel.op, kernel.shapes, f"{kernel.modelled:.1f}", f"{kernel.measured:.1f}", f"{kernel.ratio:.2f}"]


def errors(name: str, kernels: Sequence[Kernel]) -> list[object]:
    ratios = [kernel.ratio for kernel in kernels]
    error = statistics.median(abs(ratio - 1) for ratio in ratios)
    total = sum(kernel.modelled for kernel in kernels) / sum(kernel.measured for kernel in kernels)
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return [name, len(kernels), f"{error:.0%}", f"{statistics.median(ratios):.2f}", spread, f"{total:.2f}"]


def by_op(kernels: Sequence[Kernel]) -> dict[str, list[Kernel]]:
    return {op: [kernel for kernel in kernels if kernel.op == op] for op in sorted({kernel.op for kernel in kernels})}


def by_size(kernels: Sequence[Kernel]) -> Iterator[tuple[str, Sequence[Kernel]]]:
    for low, high in itertools.pairwise(SIZES):
        name = f"{low} to {high} µs" if high < math.inf else f"{low} µs and more"
        yield name, [kernel for kernel in kernels if low <= kernel.measured < high]
    yield "All", kernels


def plot(kernels: Sequence[Kernel], path: Path) -> None:
    import matplotlib  # Every other section does without it.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 5.6), layout="constrained")
    axes = figure.subplots()
    ends = (1, 1000)
    band = [[end * factor for end in ends] for factor in (1 / 1.5, 1.5)]
    axes.fill_between(ends, *band, color="0.92", label="within 1.5 times")
    axes.plot(ends, ends, color="0.5", linewidth=1)
    for (op, group), marker in zip(by_op(kernels).items(), itertools.cycle("osD^vPX*")):
        times = [(kernel.measured, kernel.modelled) for kernel in group]
        axes.scatter(*zip(*times, strict=True), s=22, marker=marker, label=op)
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends, aspect="equal")
    axes.set(xlabel="the vendor's kernel on a real 910B4-1, µs", ylabel="GE's kernel on ascend910b4, modelled µs")
    axes.legend(loc="upper left")
    # Equal times give an equal file.
    with matplotlib.rc_context({"svg.hashsalt": "ge", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def measure(ge: Ge) -> None:
    kernels: list[Kernel] = []

    def rows() -> Iterator[list[object]]:
        for row in csv.DictReader(MEASURED.read_text().splitlines()):
            kernels.append(run(ge, row))
            yield details(kernels[-1])

    of_kernel = ["Op", "Input shapes", "Modelled, µs", "Measured, µs", "Ratio"]
    table(of_kernel, rows())
    of_group = ["Kernels", "Median error", "Median ratio", "Ratios", "Ratio of the sums"]
    update_validation("sizes", table(["Measured time", *of_group], itertools.starmap(errors, by_size(kernels))))
    update_validation("ops", table(["Op", *of_group], itertools.starmap(errors, by_op(kernels).items())))
    ranked = sorted(kernels, key=lambda kernel: kernel.ratio)
    update_validation("outliers", table(of_kernel, map(details, ranked[:OUTLIERS] + ranked[-OUTLIERS:])))
    if UPDATE_DOCS:
        plot(kernels, ROOT / "docs/validation.svg")
