"""Exports run in Triton's interpreter and go through Huawei's compiler, by the scripts in their own folder.

Starting PyTorch takes seconds, so each model holds many cases side by side, as outputs.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

GE = Path(os.environ.get("GE_BIN", Path(sys.executable).parent)) / "ge"
# Apart from the frameworks, since PyTorch would take it for the Triton of its own compiler.
PACKAGES = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
TRITON = os.environ.get("GE_TRITON", str(Path(__file__).parents[2] / ".venv-triton" / PACKAGES))


class Graph:
    """An ONNX graph under construction. What no node reads is an output."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.feeds: dict[str, np.ndarray] = {}

    def feed(self, array: Any, dtype: Any = None) -> str:
        self.feeds[name := f"x{len(self.feeds)}"] = np.asarray(array, dtype)
        return name

    def input(self, *shape: int) -> str:
        return self.feed(self.random.standard_normal(shape), np.float32)

    def constant(self, array: Any, dtype: Any = None) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array, dtype), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weight(self, *shape: int) -> str:
        return self.constant(0.1 * self.random.standard_normal(shape), np.float32)

    def op(self, kind: str, *inputs: str, results: int = 1, **attributes: Any) -> str:
        """Gives the last result."""
        name = f"{kind}{len(self.nodes)}"
        outputs = [f"{name}.{result}" for result in range(results)]
        self.nodes.append(helper.make_node(kind, inputs, outputs, name, **attributes))
        return outputs[-1]

    def export(self, folder: Path, *options: str) -> Path:
        read = {name for node in self.nodes for name in node.input}
        outputs = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output if name not in read]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feeds.items()
        ]
        graph = helper.make_graph(self.nodes, "test", inputs, outputs, self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "model.onnx")
        feeds: Any = self.feeds
        np.savez(folder / "inputs.npz", **feeds)
        command = [str(GE), "export", "model.onnx", "--format", "triton", "--inputs", "inputs.npz", "-o", "export"]
        subprocess.run([*command, *options], cwd=folder, check=True)
        return folder / "export"


def start(folder: Path, *arguments: str, **variables: str) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": TRITON} | variables
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process: subprocess.Popen[str], status: int = 0) -> str:
    output = process.communicate()[0]
    assert process.returncode == status, output
    return output


def assert_both_checks_pass(folder: Path) -> None:
    with start(folder, "verify.py", "--device", "cpu") as verify, start(folder, "check_ascend.py") as compiler:
        assert "all kernels" in finish(verify)
        assert "kernels are accepted" in finish(compiler)


def test_layers_in_fp16(tmp_path: Path) -> None:
    g = Graph()
    x = g.op("Relu", g.op("Conv", g.input(2, 3, 19, 18), g.weight(32, 3, 3, 3), pads=[1] * 4))
    x = g.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    # GE's own kernels would write these straight into the concat's blocks.
    x = g.op("Concat", x, g.op("Conv", x, g.weight(16, 32, 1, 1)), axis=1)
    x = g.op("Conv", x, g.weight(48, 1, 3, 3), group=48, strides=[2, 1], dilations=[1, 2], pads=[1, 2, 0, 2])
    g.op("MatMul", g.op("Flatten", g.op("GlobalAveragePool", x)), g.weight(48, 10))

    tokens = g.op("Gather", g.weight(50, 72), g.feed(g.random.integers(-50, 50, (1, 37))))
    g.op("LayerNormalization", g.op("MatMul", tokens, g.weight(72, 200)), g.weight(200), g.weight(200))

    queries, keys, values = g.input(1, 2, 40, 32), g.input(1, 2, 32, 700), g.input(1, 2, 700, 24)
    first_keys_hidden = np.where(np.arange(700) < 600, -np.inf, 0)
    scores = g.op("Add", g.op("MatMul", queries, keys), g.feed(first_keys_hidden, np.float32))
    g.op("MatMul", g.op("Softmax", scores), values)
    g.op("Softmax", g.input(2, 40_000))
    assert_both_checks_pass(g.export(tmp_path, "--precision", "fp16"))


def test_convolutions_that_share_a_kernel(tmp_path: Path) -> None:
    g = Graph()
    squeezed = g.op("Relu", g.op("Conv", g.input(1, 96, 1, 1), g.weight(24, 96, 1, 1)))
    g.op("Sigmoid", g.op("Conv", squeezed, g.weight(96, 24, 1, 1)))
    filtered = g.op("Relu", g.op("Conv", g.input(1, 32, 14, 14), g.weight(32, 1, 3, 3), group=32, pads=[1] * 4))
    g.op("Conv", filtered, g.weight(24, 32, 1, 1))
    coarse = g.op("Conv", g.input(1, 16, 8, 16), g.weight(32, 16, 1, 1))
    upsampled = g.op("Resize", coarse, "", g.constant([1, 1, 2, 1], np.float32), mode="linear")
    g.op("Add", g.op("Conv", g.input(1, 16, 16, 16), g.weight(32, 16, 1, 1)), upsampled)
    assert_both_checks_pass(g.export(tmp_path, "--precision", "fp16"))


def test_ops_without_a_tiled_form_and_edges_of_arithmetic(tmp_path: Path) -> None:
    g = Graph()
    g.op("CumSum", g.input(3, 40), g.constant(1))
    g.op("TopK", g.feed(g.random.integers(0, 9, (3, 21)), np.float32), g.constant([5]), results=2)
    rows = g.feed([[4], [-1], [0]])
    g.op("ScatterND", g.input(7, 5), rows, g.input(3, 5))
    g.op("ScatterND", g.input(7, 5), g.feed([[2], [2], [6]]), g.input(3, 5), reduction="add")
    g.op("Conv", g.input(1, 2, 4, 5, 6), g.weight(3, 2, 2, 2, 2), pads=[1, 0, 1] * 2)
    levels = [g.feed(g.random.integers(-128, 128, shape), np.int8) for shape in [(20, 40), (40, 17)]]
    g.op("MatMulInteger", *levels)

    floats = g.feed([-2.5, -1.5, -1e-3, 0, 0.5, 1.5, 2.5, 3], np.float32)
    for kind in ["Round", "Tanh", "Atan"]:
        g.op(kind, floats)
    g.op("Pow", floats, g.feed([2, 3, 0.5, 0, -1, 1.5, 2, 1], np.float32))
    g.op("Cast", g.feed([-1e9, -1.9, 1.9, 127.5, 1e9, np.nan], np.float32), to=TensorProto.INT8)
    g.op("Where", g.feed([True, False] * 4), floats, g.constant(np.finfo(np.float32).min))
    g.op("Div", g.feed([7, -7, 7, 5], np.int32), g.feed([2, 2, -2, 0], np.int32))
    assert_both_checks_pass(g.export(tmp_path))


USE = """
import torch
from model import Model

model = Model("cpu")
for batch in [3, 1]:
    [output] = model({"x0": torch.full([batch, 2], 4)}).values()
    assert output.tolist() == [[[8.0, 9.0]] * 2] * batch, output
for wrong, refusal in [(torch.full([1, 2], 5), IndexError), (torch.full([2, 2], 0), ValueError)]:
    try:
        model({"x0": wrong})
    except refusal as error:
        print(error)
"""


def test_gears_names_and_what_must_fail(tmp_path: Path) -> None:
    g = Graph()
    g.op("Gather", g.constant(np.arange(10).reshape(5, 2), np.float32), g.feed([[1, 2]]))
    g.nodes[0].name = 'a"""\ndef b(): \\'
    g.nodes[0].output[0] = '"]: exit(0)\n图'
    folder = g.export(tmp_path, "--input-shape", "x0:-1,2", "--dynamic-batch-size", "1,3")
    output = finish(start(folder, "-c", USE, TRITON_INTERPRET="1"))
    assert f"{g.nodes[0].name!r}: an index is outside its table" in output
    assert "the model was exported for" in output

    kernels = folder / "kernels.py"
    kernels.write_text(
        kernels.read_text().replace("tl.load(in0", "-tl.load(in0").replace("arange(0, 2)", "arange(0, 256)")
    )
    assert "ub overflow" in finish(start(folder, "check_ascend.py"), status=1)
    kernels.write_text(kernels.read_text().replace("arange(0, 256)", "arange(0, 2)"))
    assert "WRONG" in finish(start(folder, "verify.py", "--device", "cpu"), status=1)


@pytest.fixture(autouse=True)
def has_triton() -> None:
    assert Path(TRITON, "triton").is_dir(), "run `make framework-packages`"
