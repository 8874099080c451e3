"""Runs the `RUN:` lines of each test: `lit -v test`, or `lit -v test/graph/cse.mlir`.

The tools come from target/debug, or from the folder that GE_BIN names.
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import lit.formats  # type: ignore[import-not-found]

config: Any = globals()["config"]
tests = Path(__file__).resolve().parent
target = Path(os.environ.get("CARGO_TARGET_DIR", tests.parent / "target"))
tools = Path(os.environ.get("GE_BIN", target / "debug")).resolve()
llvm = Path(os.environ.get("MLIR_SYS_220_PREFIX", "/usr/lib/llvm-22"))

config.name = "GE"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(tests)
config.test_exec_root = str(target / "lit")
config.environment["PATH"] = os.pathsep.join([str(tools), str(llvm / "bin"), os.environ["PATH"]])
config.substitutions.append(("%llvm", str(llvm)))
config.substitutions.append(("%root", str(tests.parent)))
config.substitutions.append(("%python", sys.executable))
if shutil.which("chromium"):
    config.available_features.add("chromium")
