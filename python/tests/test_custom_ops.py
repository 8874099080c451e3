"""Ops from `register_op`, and from a `custom_ops` file."""

from pathlib import Path
from typing import Any

import ge_npu
import numpy as np
import pytest
from conftest import WriteModel
from onnx import helper

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)


def node(op_type: str, outputs: str = "y", **attributes: Any) -> Any:
    return helper.make_node(op_type, ["x"], outputs.split(), "mine", domain="test", **attributes)


@pytest.mark.parametrize("shape", [(4, 6), ("rows", "columns")])
def test_an_op_runs_on_the_host_between_kernels(write_model: WriteModel, shape: Any, tmp_path: Path) -> None:
    @ge_npu.register_op("RollAndTurn", domain="test")
    def roll_and_turn(x: Any, by: int) -> Any:
        return np.roll(x, by, -1).T, x.sum(keepdims=True)

    path = write_model([node("RollAndTurn", "a b", by=2), helper.make_node("Max", ["a", "b"], ["y"])], shape)
    ge_npu.compile(path).save(tmp_path / "model.gom")
    model = ge_npu.load(tmp_path / "model.gom")
    np.testing.assert_array_equal(model.run({"x": X}, check=True)["y"], np.maximum(*roll_and_turn(X, 2)))
    assert [task["engine"] for task in model.report["tasks"] if "mine" in task["nodes"]] == ["host"]


def test_infer_replaces_the_call_on_zeros(write_model: WriteModel) -> None:
    @ge_npu.register_op("Positive", domain="test", infer=lambda x: (x.shape[:1], np.int64))
    def positive(x: Any) -> Any:
        assert x.any()
        return (x > 0).sum(1)

    model = ge_npu.compile(write_model([node("Positive")], ["rows", 6]))
    assert model.run({"x": X})["y"].tolist() == [0, 0, 6, 6]


def test_an_inferred_size_may_be_a_formula(write_model: WriteModel) -> None:
    @ge_npu.register_op("Twice", domain="test", infer=lambda x: ((f"2*{x.shape[0]}", x.shape[1]), x.dtype))
    def twice(x: Any) -> Any:
        return np.concatenate([x, x])

    model = ge_npu.compile(write_model([node("Twice")], ["rows", 6]))
    assert model.outputs["y"].shape == ("2*rows", 6)
    np.testing.assert_array_equal(model.run({"x": X})["y"], twice(X))


def test_a_result_that_differs_from_its_inferred_type_is_an_error(write_model: WriteModel) -> None:
    ge_npu.register_op("Shrink", domain="test", infer=lambda x: x)(lambda x: x[:1])
    with pytest.raises(ge_npu.Error, match=r"mine.*f32\[1, 6\].*f32\[4, 6\]"):
        ge_npu.compile(write_model([node("Shrink")], X.shape)).run({"x": X})


def test_an_exception_is_the_cause_of_the_error(write_model: WriteModel) -> None:
    ge_npu.register_op("Broken", domain="test", infer=lambda x: x)(lambda x: x[99])
    with pytest.raises(ge_npu.Error, match="mine") as raised:
        ge_npu.compile(write_model([node("Broken")], X.shape)).run({"x": X})
    assert isinstance(raised.value.__cause__, IndexError)


@pytest.mark.parametrize("rows", [3, 7000])
def test_the_example_file_implements_both_of_its_ops(write_model: WriteModel, digits: Path, rows: int) -> None:
    nodes = [
        helper.make_node("ReduceMax", ["x", "axes"], ["gain"]),
        helper.make_node("GatedSwish", ["x", "gain"], ["swish"], domain="test"),
        helper.make_node("SquaredDistance", ["swish", "x"], ["y"], "distance", domain="test"),
    ]
    axes = helper.make_node("Constant", [], ["axes"], value_ints=[0])
    model = ge_npu.compile(write_model([axes, *nodes], ["rows", 6]), custom_ops=digits / "../custom-ops/ops.mlir")
    x = np.random.default_rng(0).normal(size=(rows, 6)).astype(np.float32)
    expected = (x / (1 + np.exp(-x)) * x.max(0) - x) ** 2
    np.testing.assert_allclose(model.run({"x": x}, check=True)["y"], expected, rtol=1e-4, atol=1e-5)
    assert [task["schedule"] for task in model.report["tasks"] if "distance" in task["nodes"]] == ["custom"]


def test_every_rank_calls_the_op(write_model: WriteModel) -> None:
    ge_npu.register_op("Double", domain="test")(lambda x: 2 * x)
    model = ge_npu.compile(write_model([node("Double")], (2, 6)), data_parallel=2, shard="x", gradients="y")
    np.testing.assert_allclose(model.run({"x": X})["y"], X[:2] + X[2:], atol=1e-6)
