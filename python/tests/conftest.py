"""These tests run against the installed wheel: see `make test-wheel`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import onnx
import pytest
from onnx import helper

Shape = Sequence[int | str]
WriteModel = Callable[[Sequence[onnx.NodeProto], Shape], Path]


@pytest.fixture
def digits() -> Path:
    return Path(__file__).parents[2] / "examples/digits"


@pytest.fixture
def write_model(tmp_path: Path) -> WriteModel:
    """Saves nodes that lead from an f32 input "x" to an output "y"."""

    def write(nodes: Sequence[onnx.NodeProto], shape: Shape) -> Path:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape)
        graph = helper.make_graph(nodes, "test", [x], [helper.make_empty_tensor_value_info("y")])
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("test", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write
