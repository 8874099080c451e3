"""Compile neural networks for an Ascend-style NPU, and run them on its emulator.

import ge_npu

model = ge_npu.compile("model.onnx", precision="fp16")
outputs = model.run({"x": array})
print(model.report["run"]["time_us"])
"""

from ge_npu._arrays import Spec
from ge_npu._model import Model, Session, compile, last_report, load
from ge_npu._native import VERSION, Error
from ge_npu._ops import register_op

__version__ = VERSION
__all__ = ["Error", "Model", "Session", "Spec", "compile", "last_report", "load", "register_op"]
