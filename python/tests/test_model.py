"""Compiling, running, saving and loading."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ge_npu
import ml_dtypes
import numpy as np
import pytest
from conftest import WriteModel
from onnx import TensorProto, helper

X = np.linspace(-2, 2, 24, dtype=np.float32).reshape(4, 6)


@pytest.fixture
def relu(write_model: WriteModel) -> Path:
    return write_model([helper.make_node("Relu", ["x"], ["y"], "act")], ["rows", 6])


def test_a_saved_model_gives_the_same_results(digits: Path, tmp_path: Path) -> None:
    images = dict(np.load(digits / "images.npz"))
    model = ge_npu.compile(digits / "digits.onnx", target="ascend310", input_shape={"image": [200, 1, 8, 8]})
    assert "run" not in model.report or model.report["run"] is None
    outputs = model.run(images, check=True)
    model.save(tmp_path / "digits.gom")

    loaded = ge_npu.load(tmp_path / "digits.gom")
    np.testing.assert_equal(loaded.run(images, threads=1), outputs)
    assert loaded.report["target"] == "ascend310"
    assert loaded.report["run"]["cycles"] == model.report["run"]["cycles"] > 0
    assert ge_npu.last_report() == loaded.report


def test_a_model_is_not_saved_over_its_source(relu: Path, tmp_path: Path) -> None:
    before, link = relu.read_bytes(), tmp_path / "link.gom"
    link.symlink_to(relu)
    with pytest.raises(ge_npu.Error, match="is an input too"):
        ge_npu.compile(relu).save(link)
    assert relu.read_bytes() == before


def test_open_sizes_are_named_and_follow_the_inputs(relu: Path) -> None:
    model = ge_npu.compile(relu)
    assert model.inputs == {"x": ge_npu.Spec(("rows", 6), np.dtype(np.float32))}
    for rows in (4, 1, 0):
        np.testing.assert_array_equal(model.run({"x": X[:rows]})["y"], X[:rows].clip(0))


@pytest.mark.parametrize("x", [X.astype(">f4"), np.asfortranarray(X), X.astype(np.float64), X.tolist(), X[::-1]])
def test_arrays_may_lie_in_memory_in_any_way(relu: Path, x: Any) -> None:
    y = ge_npu.compile(relu).run({"x": x})["y"]
    np.testing.assert_array_equal(y, np.asarray(x, np.float32).clip(0))
    assert y.flags.writeable


def test_bfloat16_is_returned_as_such(write_model: WriteModel) -> None:
    path = write_model([helper.make_node("Cast", ["x"], ["y"], to=TensorProto.BFLOAT16)], X.shape)
    assert ge_npu.compile(path).run({"x": X})["y"].tobytes() == X.astype(ml_dtypes.bfloat16).tobytes()


def test_threads_share_a_model(relu: Path) -> None:
    model, start = ge_npu.compile(relu), threading.Barrier(4)

    def run(rows: int) -> Any:
        start.wait()
        return model.run({"x": X[:rows]})["y"]

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(run, range(1, 5))), [X[:rows].clip(0) for rows in range(1, 5)])


def test_the_environment_asks_for_a_profile(relu: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GE_PROFILING_OUTPUT", str(tmp_path / "profile"))
    ge_npu.compile(relu).run({"x": X})
    assert "act" in (tmp_path / "profile/op_summary.csv").read_text()


@pytest.mark.parametrize("gears", ["2,3;4,6", ["2,3", "4,6"], [(2, 3), (4, 6)], np.array([[2, 3], [4, 6]])])
def test_gears_may_be_text_or_lists(relu: Path, gears: Any) -> None:
    model = ge_npu.compile(relu, input_shape={"x": [-1, -1]}, dynamic_dims=gears)
    for x in X, X[:2, :3]:
        np.testing.assert_array_equal(model.run({"x": x})["y"], x.clip(0))


def test_each_node_of_a_list_keeps_its_precision(digits: Path) -> None:
    images = {"image": np.load(digits / "images.npz")["image"][:2]}
    kept = ge_npu.compile(digits / "digits.onnx", precision="fp16", keep_nodes=["OpType::Conv", "/head/Gemm"])
    np.testing.assert_allclose(kept.run(images)["logits"], np.load(digits / "expected.npz")["logits"][:2], atol=1e-4)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"precison": "fp16"}, "precision"),
        ({"precision": "fp8"}, "fp8"),
        ({"no_fuse": "yes"}, "no_fuse"),
        ({"streams": 1.5}, "streams"),
        ({"input_shape": {"z": [1]}}, '"z"'),
    ],
)
def test_a_wrong_option_is_named(relu: Path, options: dict[str, Any], message: str) -> None:
    with pytest.raises(ge_npu.Error, match=message):
        ge_npu.compile(relu, **options)


@pytest.mark.parametrize(
    "inputs", [{}, {"x": X, "z": X}, {"x": X.T}, {"x": X.astype(int)}, {"x": "text"}, {"x": [[1], [1, 2]]}, X]
)
def test_a_wrong_input_is_named(relu: Path, inputs: Any) -> None:
    with pytest.raises(ge_npu.Error, match=r"['\"][xz]['\"]"):
        ge_npu.compile(relu).run(inputs)


def test_a_wrong_file_is_named(tmp_path: Path) -> None:
    (tmp_path / "broken.onnx").write_text("not a model")
    with pytest.raises(ge_npu.Error, match=r"broken\.onnx"):
        ge_npu.compile(tmp_path / "broken.onnx")
    with pytest.raises(ge_npu.Error, match=r"broken\.onnx"):
        ge_npu.load(tmp_path / "broken.onnx")
    with pytest.raises(ge_npu.Error, match="not bytes"):
        ge_npu.compile(b"\x08\x07")


def test_an_overflow_in_mixed_precision_warns(write_model: WriteModel) -> None:
    path = write_model([helper.make_node("MatMul", ["x", "x"], ["y"], "square")], [4, 4])
    model = ge_npu.compile(path, precision="fp16")
    with pytest.warns(RuntimeWarning, match='overflow.*"square"'):
        assert np.isinf(model.run({"x": np.full((4, 4), 1e5, np.float32)})["y"]).all()


def test_kernel_settings_may_be_a_dict(relu: Path) -> None:
    model = ge_npu.compile(relu, input_shape={"x": [4096, 6]}, kernel_config={"a*": {"cores": 2, "stages": 3}})
    [task] = model.report["tasks"]
    assert (task["cores"], task["config"]["stages"]) == (2, 3)
