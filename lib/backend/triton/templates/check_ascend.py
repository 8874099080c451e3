"""Compiles each kernel with Huawei's compiler, as far as that is published. It needs no card and no CANN.

    pip install --no-deps triton-ascend==3.2.0 ascendnpu-ir==1.2.0 pybind11
    python check_ascend.py

The last step, hivmc, is not published. A kernel is accepted if nothing before that step fails, which
includes fitting its tiles into the chip's buffers. This exits with 1 unless all are accepted.
"""

import argparse
import importlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir
from triton.backends.ascend import compiler
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

FOLDER = Path(__file__).resolve().parent
# What triton-ascend passes when model.py launches a kernel.
FLAGS = [
    "--enable-hfusion-compile=true",
    "--enable-hivm-compile=true",
    "--enable-triton-kernel-compile=true",
    "--enable-auto-multi-buffer=true",
    "--enable-auto-bind-sub-block=true",
]


def lower(source: ASTSource, chip: str) -> str:
    """From Python to the linalg IR that AscendNPU-IR takes."""
    backend = compiler.AscendBackend(GPUTarget("npu", chip, 0))
    options, context = backend.parse_options({}), ir.context()
    metadata = {**vars(options), "hash": source.name}
    ir.load_dialects(context)
    module = source.make_ir(options, backend.get_codegen_implementation(), backend.get_module_map(), context)
    module = compiler.make_ttir(module, metadata, options)
    return str(compiler.ttir_to_linalg(module, metadata, options, named_ops=True))


def complaints(linalg: str, chip: str) -> list[str]:
    package: Any = importlib.util.find_spec("ascendnpuir")
    tools = Path(package.origin).parent / "bin"
    environment = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "kernel.mlir").write_text(linalg)
        command = [str(tools / "bishengir-compile"), "kernel.mlir", *FLAGS, f"--target={chip}", "-o", "kernel.o"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    errors = [line.partition("error: ")[2] for line in done.stderr.splitlines() if "error: " in line]
    if done.returncode != 0 and not errors:
        return [f"the compiler ended with status {done.returncode}"]
    return list(dict.fromkeys(error for error in errors if "hivmc" not in error))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--chip", default="Ascend910B1", help="as the compiler names it (default %(default)s)")
    chip = parser.parse_args().chip
    kernels = importlib.import_module("kernels")
    entries = json.loads((FOLDER / "kernels.json").read_text())
    refused: dict[str, list[str]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiling = {}
        for entry in entries:
            source = ASTSource(getattr(kernels, entry["name"]), entry["signature"], entry["constants"])
            try:
                compiling[entry["name"]] = pool.submit(complaints, lower(source, chip), chip)
            except subprocess.CalledProcessError as failure:
                refused[entry["name"]] = failure.stderr.decode().splitlines()[:3]
        refused |= {name: job.result() for name, job in compiling.items() if job.result()}
    for name, errors in refused.items():
        print(f"error: {name} is refused:", *errors, sep="\n  ")
    print(f"{len(entries) - len(refused)} of {len(entries)} kernels are accepted for {chip}, up to hivmc.")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main())
