"""Modelled time in fp16, on a coupled and on a split chip. Every run passes --check."""

import statistics
from collections.abc import Iterator

from bench import workloads
from bench.tools import FP16, Ge, Report, Workload, table

TARGETS = ("ascend310p", "ascend910b4")


def cases(ge: Ge) -> Iterator[tuple[str, Workload, tuple[str, ...]]]:
    """Each with its name, and the options that it needs."""
    for name in workloads.MODELS:
        yield name, workloads.pretrained(name), ()
    batch, shapes = workloads.batched(ge, "resnet50", 16)
    yield "resnet50, batch 16", batch, ("--input-shape", shapes)
    for size in (2048, 4096):
        yield f"GEMM {size}³", workloads.gemm(ge, size), ()
    yield "16 element-wise ops on 4M values", workloads.chain(ge), ()
    yield "attention, 8 heads of 2048 x 64", workloads.attention(ge, heads=8, length=2048, depth=64), ()


def runs(ge: Ge, workload: Workload, *options: str) -> tuple[Report, Report]:
    """As usual, and without prefetch tasks, of which the cost model knows nothing."""
    options = (*options, *FP16, "--no-host-fallback", "--check")
    usual = ge.run(workload, *options)
    prefetches = any(task["engine"] == "prefetch" for task in usual["tasks"])
    return usual, ge.run(workload, *options, "--no-prefetch") if prefetches else usual


def kernels(report: Report) -> list[Report]:
    return [task for task in report["tasks"] if task["estimated_cycles"]]


def duration(task: Report) -> float:
    return float(task["end_us"] - task["start_us"])


def model_error(report: Report, task: Report) -> float:
    """The cost model's cycles against the task's, from its first instruction until DRAM has taken its writes."""
    cycles = (duration(task) - task.get("startup_us", 0)) * report["run"]["cycles"] / report["run"]["time_us"]
    return float(abs(task["estimated_cycles"] - cycles) / max(cycles, 1))


def overview(name: str, usual: Report, cold: Report) -> list[object]:
    return [
        name,
        len(kernels(usual)),
        f"{usual['run']['time_us']:.0f}",
        f"{sum(map(duration, kernels(usual))):.0f}",
        f"{sum(task['roofline_us'] for task in kernels(usual)):.0f}",
        f"{statistics.median(model_error(cold, task) for task in kernels(cold)):.1%}",
        "" if cold is usual else f"{cold['run']['time_us']:.0f}",
    ]


def distinct_kernels(name: str, report: Report) -> Iterator[list[object]]:
    """A row for the first kernel with a given schedule and estimate."""
    seen = set()
    for task in kernels(report):
        key = task["schedule"], task["estimated_cycles"]
        if key not in seen:
            seen.add(key)
            times = f"{duration(task):.1f}", f"{task['roofline_us']:.1f}"
            yield [name, task["name"], task["schedule"], *times, f"{model_error(report, task):.1%}"]


def measure(ge: Ge) -> None:
    all_cases = list(cases(ge))
    for target in TARGETS:
        print(f"\nOn {target}:")
        reports = {name: runs(ge, workload, "--target", target, *options) for name, workload, options in all_cases}
        headings = ["Workload", "Kernels", "µs", "µs in kernels", "Kernels' rooflines", "Cost model's median error"]
        if any(usual is not cold for usual, cold in reports.values()):
            headings.append("µs with --no-prefetch")
        table(headings, (overview(name, *both)[: len(headings)] for name, both in reports.items()))
        print("\nEach distinct kernel, without prefetch. Its roofline is the time of its busiest pipe, or of DRAM.")
        rows = (row for name, (_, cold) in reports.items() for row in distinct_kernels(name, cold))
        table(["Workload", "Kernel", "Schedule", "µs", "Roofline, µs", "Cost model's error"], rows)
