"""One compile for ranges of sizes, beside a compile for each shape, in fp16 on ascend310p."""

import statistics
from collections.abc import Iterator

import numpy as np

from bench.tools import FP16, Ge, Workload, mib, table
from bench.workloads import pretrained

# For each model: the ranges of its inputs, and the shapes that are run. The last is the largest.
CASES: dict[str, tuple[str, list[tuple[int, ...]]]] = {
    "resnet18": ("1~4,3,160~320,160~320", [(1, 3, 160, 160), (1, 3, 224, 224), (3, 3, 201, 299), (4, 3, 320, 320)]),
    "resnet50": ("1~16,3,224,224", [(1, 3, 224, 224), (3, 3, 224, 224), (9, 3, 224, 224), (16, 3, 224, 224)]),
}


def rows(ge: Ge, name: str) -> Iterator[list[object]]:
    source, (ranges, shapes) = pretrained(name), CASES[name]
    compiled, cost = ge.compile(source, *FP16, "--input-shape", f"image:{ranges}")
    ratios = []
    for shape in shapes:
        inputs, spelled = ge.save({"image": np.resize(source.arrays()["image"], shape)}), ",".join(map(str, shape))
        ranged = ge.run(Workload(compiled.model, inputs), "--check")
        fixed = ge.run(Workload(source.model, inputs), *FP16, "--input-shape", f"image:{spelled}")
        times = [report["run"]["time_us"] for report in (ranged, fixed)]
        ratios.append(times[0] / times[1])
        arenas = [mib(report["memory"]["arena_bytes"]) for report in (ranged, fixed)]
        yield [name, spelled, *(f"{time:.0f}" for time in times), f"{ratios[-1]:.2f}", *arenas]
    whole = f"`{ranges}`: {len(ranged['variants'])} variants, compiled in {cost.cpu_seconds:.0f} CPU seconds"
    yield [name, whole, "", "", f"{statistics.geometric_mean(ratios):.2f}", "", ""]


def measure(ge: Ge) -> None:
    headings = ["Model", "Shape", "Ranged, µs", "Fixed, µs", "Ratio", "Arena, MiB", "Fixed arena"]
    table(headings, (row for name in CASES for row in rows(ge, name)))
