"""Runs the exported model, compares its results with GE's, and times each kernel beside GE's modelled time.

    python verify.py --device npu     # or cuda; cpu uses Triton's interpreter

It exits with 1 unless every result is within the tolerance.
"""

import argparse
import importlib
import json
import os
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

FOLDER = Path(__file__).resolve().parent


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference over the largest value. What is not finite must be the same."""
    if actual.shape != expected.shape:
        return float("inf")
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return float("inf")
    difference = np.abs(actual[finite] - expected[finite]).max(initial=0.0)
    return float(difference / (np.abs(expected[finite]).max(initial=0.0) or 1.0))


class Stopwatch:
    """Takes the place of a machine's `launch`, and adds up the time of each task's kernels."""

    def __init__(self, machine: Any) -> None:
        self.launch = machine.launch
        self.backend = None if machine.device.type == "cpu" else getattr(torch, machine.device.type)
        self.microseconds: dict[str, float] = defaultdict(float)
        self.kernels: dict[str, str] = {}

    def __call__(self, task: str, kernel: Any, programs: int, *tensors: torch.Tensor) -> None:
        self.kernels.setdefault(task, kernel.fn.__name__)
        if self.backend is None:
            began = time.perf_counter()
            self.launch(task, kernel, programs, *tensors)
            self.microseconds[task] += (time.perf_counter() - began) * 1e6
            return
        start, end = (self.backend.Event(enable_timing=True) for _ in range(2))
        start.record()
        self.launch(task, kernel, programs, *tensors)
        end.record()
        end.synchronize()
        self.microseconds[task] += start.elapsed_time(end) * 1e3


def run_timed(model: Any, inputs: dict[str, torch.Tensor]) -> tuple[dict[str, torch.Tensor], Stopwatch]:
    model.machine.launch = stopwatch = Stopwatch(model.machine)
    try:
        return model(inputs), stopwatch
    finally:
        model.machine.launch = stopwatch.launch


def wall_microseconds(model: Any, inputs: dict[str, torch.Tensor], backend: Any) -> float:
    backend.synchronize()
    began = time.perf_counter()
    model(inputs)
    backend.synchronize()
    return (time.perf_counter() - began) * 1e6


def print_times(stopwatches: list[Stopwatch], gear: dict[str, Any]) -> None:
    """One row for each kernel. A task's time is its least over the runs."""
    kernels = stopwatches[0].kernels
    measured: dict[str, float] = defaultdict(float)
    modelled: dict[str, float] = defaultdict(float)
    tasks: Counter[str] = Counter(kernels.values())
    for task, kernel in kernels.items():
        measured[kernel] += min(stopwatch.microseconds[task] for stopwatch in stopwatches)
    for task, microseconds in gear["launches"]:
        if task in kernels:
            modelled[kernels[task]] += microseconds
    rows = [(kernel, count, measured[kernel], modelled[kernel]) for kernel, count in tasks.items()]
    rows.append(("all kernels", len(kernels), sum(measured.values()), sum(modelled.values())))
    width = max(len(row[0]) for row in rows)
    print(f"| {'Kernel':{width}} | Tasks |  Measured us |  Modelled us |    Ratio |")
    print(f"|{'-' * (width + 2)}|------:|-------------:|-------------:|---------:|")
    for name, count, real, ours in rows:
        ratio = f"{real / ours:.2f}" if ours else "-"
        print(f"| {name:{width}} | {count:5} | {real:12.1f} | {ours:12.1f} | {ratio:>8} |")


def verify(model: Any, gear: dict[str, Any], types: Any, arrays: Any, options: argparse.Namespace) -> bool:
    # NumPy has no bfloat16, so that is stored as float32.
    inputs = {name: torch.from_numpy(arrays[key]).to(types[name][0]) for name, key in gear["inputs"].items()}
    inputs = {name: tensor.to(model.machine.device) for name, tensor in inputs.items()}
    print("\nInputs:", ", ".join(f"{name!r} {list(tensor.shape)}" for name, tensor in inputs.items()), "\n")
    outputs, first = run_timed(model, inputs)
    if first.backend is None:
        print_times([first], gear)
        print(f"\nOne inference: {gear['time_us']:.1f} us modelled. The measured times are the interpreter's.")
    else:
        # The first run compiled the kernels.
        print_times([run_timed(model, inputs)[1] for _ in range(options.repeat)], gear)
        wall = min(wall_microseconds(model, inputs, first.backend) for _ in range(options.repeat))
        print(f"\nOne inference: {wall:.1f} us measured, with Python's launches; {gear['time_us']:.1f} us modelled.")

    passed = True
    for name, key in gear["outputs"].items():
        output = outputs[name].cpu()
        error = relative_error((output.float() if output.dtype == torch.bfloat16 else output).numpy(), arrays[key])
        verdict = "ok" if error <= options.tolerance else "WRONG"
        print(f"Output {name!r}: error {error:.2e}, tolerance {options.tolerance:.2e}: {verdict}")
        passed &= error <= options.tolerance
    return passed


def main() -> int:
    arrays = np.load(FOLDER / "expected.npz")
    index = json.loads(arrays["index"].tobytes())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="npu", help="npu (the default), cuda or cpu")
    parser.add_argument("--repeat", type=int, default=10, help="timed runs on a real device (default 10)")
    parser.add_argument("--tolerance", type=float, default=index["tolerance"], help="(default %(default)s)")
    options = parser.parse_args()
    if options.repeat < 1:
        parser.error("--repeat must be 1 or more")
    if options.device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
        # The interpreter computes on what lies past the end of a tile, too.
        np.seterr(all="ignore")

    exported = importlib.import_module("model")
    try:
        model = exported.Model(options.device)
    except (ImportError, RuntimeError, AssertionError) as error:
        sys.exit(f"error: cannot use --device {options.device}: {error}\n  help: --device cpu needs no card")
    device = model.machine.device
    name = "Triton's interpreter" if device.type == "cpu" else getattr(torch, device.type).get_device_name(device)
    print(f"Device: {name}; PyTorch {torch.__version__}; Triton {importlib.import_module('triton').__version__}")
    print(f"Modelled times are those of GE's own kernels on its emulator of {index['target']}.")
    gears = zip(index["gears"], exported.GEARS, strict=True)
    verdicts = [verify(model, gear, own.inputs, arrays, options) for gear, own in gears]
    print("\nThe results are GE's." if all(verdicts) else "\nerror: the results are not GE's.")
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
