#!/usr/bin/env bash
# Installs a wheel in a fresh environment, and uses it away from the checkout.
#   check-wheel.sh WHEEL
set -euo pipefail
wheel=$(realpath "$1")
digits=$(realpath "$(dirname "$0")/../examples/digits")
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cp "$digits/digits.onnx" "$digits/images.npz" .
python3 -m venv environment
environment/bin/pip install -q --disable-pip-version-check "$wheel"
PATH="$folder/environment/bin:$PATH"

ge-translate --import-onnx digits.onnx --input-shape image:200,1,8,8 -o imported.mlir
ge-opt imported.mlir --fuse --plan-memory -o planned.mlir
ge run planned.mlir --inputs images.npz --outputs outputs.npz --check
python - <<'PYTHON'
import sys

import ge_npu
import numpy as np

outputs = ge_npu.compile("digits.onnx").run(dict(np.load("images.npz")))
for name, expected in np.load("outputs.npz").items():
    np.testing.assert_allclose(outputs[name], expected, atol=1e-4)

with open("/proc/self/maps") as maps:
    llvm = {line.split()[-1] for line in maps if "libLLVM" in line or "libMLIR" in line}
assert llvm and all(path.startswith(sys.prefix) for path in llvm), f"the wheel uses the system's {llvm}"
PYTHON
echo "$(basename "$wheel") works on its own"
