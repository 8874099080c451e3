"""Modelled time on ascend310p in fp16. Every run passes --check."""

import statistics
from collections.abc import Iterator

from bench import workloads
from bench.tools import FP16, Ge, Report, table

# What the vendor's compiler takes on a real 310P3, in µs, from the READMEs of Ascend/ModelZoo-PyTorch.
REAL_CHIP = {"resnet18": 349, "bert": 2066, "vit": 2924}


def runs(ge: Ge) -> Iterator[tuple[str, Report]]:
    options = (*FP16, "--no-host-fallback", "--check")
    for name in workloads.MODELS:
        yield name, ge.run(workloads.pretrained(name), *options)
    batch, shapes = workloads.batched(ge, "resnet50", 16)
    yield "resnet50, batch 16", ge.run(batch, *options, "--input-shape", shapes)
    for size in (2048, 4096):
        yield f"GEMM {size}³", ge.run(workloads.gemm(ge, size), *options)
    yield "16 element-wise ops on 4M values", ge.run(workloads.chain(ge), *options)
    yield "attention, 8 heads of 2048 x 64", ge.run(workloads.attention(ge, heads=8, length=2048, depth=64), *options)


def kernels(report: Report) -> list[Report]:
    return [task for task in report["tasks"] if task["estimated_cycles"]]


def duration(task: Report) -> float:
    return float(task["end_us"] - task["start_us"])


def model_error(task: Report) -> float:
    """The cost model's cycles against the emulator's."""
    return float(abs(task["estimated_cycles"] - task["cycles"]) / max(task["cycles"], 1))


def overview(name: str, report: Report) -> list[object]:
    return [
        name,
        len(report["tasks"]),
        f"{report['run']['time_us']:.0f}",
        f"{sum(map(duration, report['tasks'])):.0f}",
        f"{sum(task['roofline_us'] for task in report['tasks']):.0f}",
        f"{statistics.median(map(model_error, kernels(report))):.1%}",
        REAL_CHIP.get(name, ""),
    ]


def distinct_kernels(reports: dict[str, Report]) -> Iterator[list[object]]:
    """A row for the first kernel of each workload with a given schedule and number of cycles."""
    seen = set()
    for name, report in reports.items():
        for task in kernels(report):
            key = name, task["schedule"], task["cycles"]
            if key not in seen:
                seen.add(key)
                times = f"{duration(task):.1f}", f"{task['roofline_us']:.1f}"
                yield [name, task["name"], task["schedule"], *times, f"{model_error(task):.1%}"]


def measure(ge: Ge) -> None:
    reports = dict(runs(ge))
    headings = ["Workload", "Tasks", "µs", "µs in kernels", "Kernels' rooflines", "Cost model's median error"]
    table([*headings, "Real 310P3, µs"], (overview(name, report) for name, report in reports.items()))
    print("\nEach distinct kernel. Its roofline is the time of its busiest pipe, or of DRAM.")
    table(["Workload", "Kernel", "Schedule", "µs", "Roofline, µs", "Cost model's error"], distinct_kernels(reports))
