"""What `Model.run` adds to the emulator's own time, in f32 on one thread."""

import statistics
import time

import ge_npu

from bench.tools import Ge, table
from bench.workloads import pretrained

REPEATS = 15


def measure(ge: Ge) -> None:
    workload = pretrained("resnet18")
    model, arrays = ge_npu.compile(workload.model), workload.arrays()
    own_ms, added_ms = [], []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        model.run(arrays, threads=1)
        elapsed_ms = 1000 * (time.perf_counter() - start)
        own_ms.append(model.report["run"]["wall_ms"])
        added_ms.append(elapsed_ms - own_ms[-1])
    own, added = statistics.median(own_ms[1:]), statistics.median(added_ms[1:])
    row = ["resnet18", f"{own:.1f}", f"{added:.2f}", f"{added / own:.1%}"]
    table(["Model", "Emulator, ms", "Added by Python, ms", "Share"], [row])
