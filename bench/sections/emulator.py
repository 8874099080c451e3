"""The emulator's wall time beside ONNX Runtime's, in f32 on one thread unless stated."""

import statistics
import time

import onnxruntime

from bench.tools import FP16, Ge, Workload, table
from bench.workloads import MODELS, pretrained

REPEATS = 3
# The settings take turns, and each keeps its best round, so that a busy moment on the host spoils no ratio.
ROUNDS = 4


def onnxruntime_ms(workload: Workload) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(workload.model, options, providers=["CPUExecutionProvider"])
    arrays, times = workload.arrays(), []
    for _ in range(1 + REPEATS):
        start = time.perf_counter()
        session.run(None, arrays)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def row(ge: Ge, name: str) -> list[object]:
    def wall_ms(model: Workload, threads: int, *options: str) -> float:
        return float(ge.run(model, "--repeat", REPEATS, "--threads", threads, *options)["run"]["wall_ms"])

    wide, compiling = ge.compile(pretrained(name))
    narrow, _ = ge.compile(pretrained(name), *FP16)

    def one_round() -> list[float]:
        emulated = wall_ms(wide, 1), wall_ms(wide, 2), wall_ms(wide, 1, "--check"), wall_ms(narrow, 1)
        return [*emulated, onnxruntime_ms(pretrained(name))]

    rounds = [one_round() for _ in range(ROUNDS)]
    ours, two_threads, checked, half, peer = map(min, zip(*rounds, strict=True))
    ratios = [ours / peer, ours / two_threads, checked / ours, half / ours]
    modelled = ge.run(wide, "--check")["run"]["time_us"]
    wide.model.unlink()
    narrow.model.unlink()
    times = [f"{compiling.wall_seconds:.1f}", f"{modelled:.0f}", f"{ours:.0f}", f"{peer:.0f}"]
    return [name, *times, *(f"{ratio:.2f}" for ratio in ratios)]


def measure(ge: Ge) -> None:
    headings = ["Model", "Compile, s", "Modelled µs", "Emulator, ms", "ONNX Runtime, ms", "Ratio"]
    headings += ["Gain of 2 threads", "Cost of --check", "Cost of fp16"]
    table(headings, (row(ge, name) for name in MODELS))
