"""Runs the tests with the tools in the folder that GE_BIN names, or else in target/debug."""

import os
from pathlib import Path
from typing import Any

import lit.formats

config: Any = globals()["config"]
tools = Path(os.environ.get("GE_BIN", "target/debug")).resolve()
llvm = Path(os.environ.get("MLIR_SYS_220_PREFIX", "/usr/lib/llvm-22"))

config.name = "dsp"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(tools / "dsp-lit")
config.environment["PATH"] = os.pathsep.join([str(tools), str(llvm / "bin"), os.environ["PATH"]])
