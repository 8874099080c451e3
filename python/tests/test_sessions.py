"""A session keeps the tensors that `state=` names from one run to the next."""

from pathlib import Path

import ge_npu
import numpy as np
import onnx
import pytest


@pytest.fixture
def summing(tmp_path: Path) -> ge_npu.Model:
    text = """<ir_version: 10, opset_import: ["": 18]>
    step (float[past, 8] past, float[new, 8] x) => (float[total, 8] present, float[1, 8] y) {
        present = Concat <axis = 0> (past, x)
        rows = Constant <value = int64[1] {0}> ()
        y = ReduceSum (present, rows)
    }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "step.onnx")
    ge_npu.compile(tmp_path / "step.onnx", state={"past": "present"}, state_length=5).save(tmp_path / "step.gom")
    return ge_npu.load(tmp_path / "step.gom")


def add(runner: ge_npu.Model | ge_npu.Session, rows: int) -> float:
    (y,) = runner.run({"x": np.ones((rows, 8), np.float32)}, check=True).values()
    return float(y[0, 0])


def test_sessions_are_apart(summing: ge_npu.Model) -> None:
    one, other = summing.session(), summing.session()
    assert [add(one, 2), add(other, 1), add(one, 3), add(other, 1)] == [2, 1, 5, 2]
    assert summing.report["run"]["specialised"] == 0


def test_a_run_outside_a_session_starts_afresh(summing: ge_npu.Model) -> None:
    assert [add(summing, 4), add(summing, 3)] == [4, 3]
    assert (list(summing.inputs), list(summing.outputs)) == (["x"], ["y"])


def test_a_full_session_refuses_until_it_is_reset(summing: ge_npu.Model) -> None:
    session = summing.session()
    add(session, 4)
    with pytest.raises(ge_npu.Error, match="room for 5"):
        add(session, 2)
    assert add(session, 1) == 5
    session.reset()
    assert add(session, 2) == 2
