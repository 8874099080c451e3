"""The compiler's CPU time beside IREE's for the host CPU, whose import is not counted."""

import sys
from pathlib import Path

from bench.tools import BIN, Ge, peak_bytes, table, timed
from bench.workloads import MODELS, pretrained

IREE = Path(sys.executable).parent
FOR_THE_HOST = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]


def iree_seconds(ge: Ge, model: Path) -> float:
    imported, compiled = ge.path(".mlir"), ge.path(".vmfb")
    timed(IREE / "iree-import-onnx", model, "--opset-version", 20, "-o", imported)
    cost = timed(IREE / "iree-compile", imported, "-o", compiled, *FOR_THE_HOST)
    imported.unlink()
    compiled.unlink()
    return cost.cpu_seconds


def row(ge: Ge, name: str) -> list[object]:
    model, compiled, cache = pretrained(name).model, ge.folder / "model.gom", ge.folder / "cache"
    ours, peer = ge.call("compile", model, "-o", compiled), iree_seconds(ge, model)
    with_cache = ("compile", model, "-o", compiled, "--cache-dir", cache)
    ge.call(*with_cache)
    again = ge.call(*with_cache)
    memory = peak_bytes(BIN / "ge", "compile", model, "-o", compiled) / model.stat().st_size
    figures = [ours.cpu_seconds, peer, ours.cpu_seconds / peer, again.cpu_seconds, memory]
    return [name, *(f"{figure:.2f}" for figure in figures)]


def measure(ge: Ge) -> None:
    headings = ["Model", "GE, s", "IREE, s", "Ratio", "GE from --cache-dir, s", "Peak memory over the file's size"]
    table(headings, (row(ge, name) for name in MODELS))
