"""Single layers in f16 on ascend310p, beside the least time that any code could take."""

import statistics
from collections.abc import Iterator

from bench.layers import LAYERS
from bench.limit import limit_us
from bench.tools import Ge, table
from bench.workloads import Graph


def rows(ge: Ge) -> Iterator[list[object]]:
    ratios = []
    for title, layer in LAYERS.items():
        graph = Graph()
        workload = graph.finish(ge, layer(graph))
        modelled, limit = ge.run(workload, "--check")["run"]["time_us"], limit_us(workload)
        ratios.append(modelled / limit)
        yield [title, f"{modelled:.0f}", f"{limit:.0f}", f"{ratios[-1]:.2f}"]
    yield ["Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}"]


def measure(ge: Ge) -> None:
    table(["Layer", "Modelled, µs", "Limit, µs", "Ratio"], rows(ge))
