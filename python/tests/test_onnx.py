"""ONNX's own operator tests, and the models that ONNX Runtime's quantiser writes.

Every 20th operator test runs, or every Nth if $GE_ONNX_EVERY is N.
"""

from __future__ import annotations

import os
import warnings
from pathlib import Path
from typing import Any

import ge_npu
import numpy as np
import pytest

onnx = pytest.importorskip("onnx")


def numeric_cases() -> list[Any]:
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")

    def is_numeric(case: Any) -> bool:
        values = [value for side in case.data_sets[0] for value in side]
        return all(isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" for value in values)

    return sorted(filter(is_numeric, cases), key=lambda case: case.name)


def run_case(case: Any, path: Path) -> list[Any]:
    """Inputs that the compiler must know, such as axes, become initializers."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    feeds = {
        value.name: np.asarray(array) for value, array in zip(model.graph.input, case.data_sets[0][0], strict=True)
    }
    try:
        onnx.save(model, path)
        compiled = ge_npu.compile(path)
    except ge_npu.Error:
        model.graph.initializer.extend(onnx.numpy_helper.from_array(feeds.pop(name), name) for name in list(feeds)[1:])
        onnx.save(model, path)
        compiled = ge_npu.compile(path)
    return list(compiled.run(feeds, check=True).values())


def test_operator_cases(tmp_path: Path) -> None:
    cases, refused = numeric_cases()[:: int(os.environ.get("GE_ONNX_EVERY", "20"))], []
    for case in cases:
        try:
            results = run_case(case, tmp_path / "case.onnx")
        except ge_npu.Error as error:
            assert not any(word in str(error) for word in ("hazard", "trap", "internal")), case.name
            refused.append(case.name)
            continue
        for got, want in zip(results, map(np.asarray, case.data_sets[0][1]), strict=True):
            scale = float(np.abs(want[np.isfinite(want)].astype(np.float64)).max(initial=1))
            tolerance = {np.float16: 2e-3, np.float32: 1e-5, np.float64: 1e-5}.get(want.dtype.type, 0)
            np.testing.assert_allclose(got, want, tolerance and 1e-3, tolerance * scale, err_msg=case.name, strict=True)
    assert len(refused) <= 0.1 * len(cases), refused


def classifier(rng: np.random.Generator) -> Any:
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[2, 8, 10, 10] x) => (float[2, 5] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, filters, bias)
            b = LeakyRelu <alpha = 0.1> (a)
            gate = Sigmoid (a)
            c = Mul (b, gate)
            d = Add (c, x)
            e = Concat <axis = 1> (d, b)
            f = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (e)
            g = MaxPool <kernel_shape = [2, 2]> (f)
            h = GlobalAveragePool (g)
            i = Flatten (h)
            j = MatMul (i, square)
            k = Gemm <transB = 1> (j, head, offsets)
            y = Softmax (k)
        }""")
    shapes = {"filters": (8, 8, 3, 3), "bias": (8,), "square": (16, 16), "head": (5, 16), "offsets": (5,)}
    for name, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(rng.normal(0, 0.2, shape).astype("f"), name))
    return model


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantised_model(tmp_path: Path, form: str) -> None:
    runtime, quantization = pytest.importorskip("onnxruntime"), pytest.importorskip("onnxruntime.quantization")
    rng = np.random.default_rng(0)
    source, quantised = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    onnx.save(classifier(rng), source)
    feeds = {"x": rng.standard_normal((2, 8, 10, 10)).astype(np.float32)}
    samples = iter([feeds])

    class Reader:
        def get_next(self) -> Any:
            return next(samples, None)

    unsigned = quantization.QuantType.QUInt8
    if form == "dynamic":
        quantization.quantize_dynamic(source, quantised, weight_type=unsigned)
    else:
        chosen = quantization.QuantFormat[form]
        quantization.quantize_static(source, quantised, Reader(), chosen, per_channel=True, activation_type=unsigned)
    options = runtime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")  # Or its int8 sums saturate on AVX2.
    (want,) = runtime.InferenceSession(quantised, options).run(None, feeds)
    got = ge_npu.compile(quantised, no_host_fallback=True).run(feeds, check=True)["y"]
    np.testing.assert_allclose(got, want, atol=0.01)
