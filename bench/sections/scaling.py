"""Modelled efficiency of a data-parallel MLP step: one device's time over that of N, each with the same batch."""

from bench.tools import Ge, Workload, table
from bench.workloads import training_step

DEVICES = (1, 2, 4, 8, 16, 64, 256, 1024)
# Beyond this, only rank 0 is emulated. The collectives cost the same, and move no data.
MOST_EMULATED = 2
VARIANTS: dict[str, tuple[object, ...]] = {
    "Buckets and overlap": (),
    "Overlap only": ("--bucket-bytes", 0),
    "Buckets only": ("--no-overlap",),
    "Neither": ("--bucket-bytes", 0, "--no-overlap"),
}


def row(ge: Ge, step: Workload, devices: int, alone_us: float) -> list[object]:
    timing_only = devices > MOST_EMULATED
    options = ["--data-parallel", devices, "--gradients", "*"]
    if timing_only:
        options.append("--timing-only")
    reports = [ge.run(step, *options, *variant) for variant in VARIANTS.values()]
    algorithms = sorted({task["algorithm"] for task in reports[0]["tasks"] if task["algorithm"]})
    efficiencies = [f"{alone_us / report['run']['time_us']:.0%}" for report in reports]
    return [devices, "timing alone" if timing_only else "all ranks", ", ".join(algorithms), *efficiencies]


def measure(ge: Ge) -> None:
    step = training_step(ge)
    alone_us = ge.run(step, "--data-parallel", 1, "--check")["run"]["time_us"]
    print(f"\nOne device takes {alone_us:.0f} µs. A server has eight.")
    table(["Devices", "Emulated", "Algorithms", *VARIANTS], (row(ge, step, devices, alone_us) for devices in DEVICES))
