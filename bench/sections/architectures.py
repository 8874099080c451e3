"""Whole models in fp16 on ascend310p, beside the least time that any code could take."""

import statistics
from collections.abc import Iterator

from bench.limit import limit_us
from bench.tools import FP16, Ge, table
from bench.workloads import ARCHITECTURES, pretrained


def rows(ge: Ge) -> Iterator[list[object]]:
    ratios = []
    for name, title in ARCHITECTURES.items():
        workload = pretrained(name)
        plain, joined = (
            ge.run(workload, *FP16, "--check", *more)["run"]["time_us"] for more in ([], ["--super-kernel"])
        )
        limit = limit_us(workload)
        ratios.append(joined / limit)
        yield [title, f"{plain:.0f}", f"{joined:.0f}", f"{limit:.0f}", f"{ratios[-1]:.2f}"]
    yield ["Geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}"]


def measure(ge: Ge) -> None:
    table(["Model", "Modelled, µs", "With `--super-kernel`", "Limit, µs", "Ratio"], rows(ge))
