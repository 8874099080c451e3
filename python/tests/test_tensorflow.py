"""Graphs that TensorFlow froze give TensorFlow's own results."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ge_npu
import numpy as np
import pytest

tf = pytest.importorskip("tensorflow")
layers = tf.keras.layers
RNG = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RNG.standard_normal(shape).astype(np.float32)


def agrees(
    folder: Path, function: Callable[[Any], Any], x: Any, *, open_batch: bool = False, lowered: bool = False
) -> ge_npu.Model:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    spec = tf.TensorSpec((None, *x.shape[1:]) if open_batch else x.shape, x.dtype, name="x")
    concrete = tf.function(function).get_concrete_function(spec)
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=lowered)
    tf.io.write_graph(frozen.graph, str(folder), "frozen.pb", as_text=False)
    model = ge_npu.compile(folder / "frozen.pb")
    results = model.run({"x": x}, check=True)
    assert len(results) == len(frozen.outputs)
    for output, want in zip(frozen.outputs, frozen(tf.constant(x)), strict=True):
        np.testing.assert_allclose(results[output.op.name], want.numpy(), 1e-4, 1e-4, err_msg=output.name, strict=True)
    return model


def keras(build: Callable[[Any], Any], x: Any) -> Callable[[Any], Any]:
    """Biases and statistics start as zeros and ones, which would hide mistakes."""
    tf.keras.utils.set_random_seed(0)
    source = tf.keras.Input(x.shape[1:], dtype=x.dtype)
    model = tf.keras.Model(source, build(source))
    for weight in model.weights:
        if len(weight.shape) == 1 and weight.dtype == "float32":
            weight.assign(RNG.uniform(0.5, 1.5, weight.shape))
    return lambda value: model(value, training=False)


def cnn(x: Any) -> Any:
    x = layers.Conv2D(8, 3, 2, "same")(layers.ZeroPadding2D(((0, 1), (1, 2)))(layers.Rescaling(0.5, 1)(x)))
    x = layers.ReLU(6)(layers.BatchNormalization()(x))
    branches = [
        layers.SeparableConv2D(8, 3, padding="same", dilation_rate=2, activation="swish"),
        layers.DepthwiseConv2D(3, padding="same", depth_multiplier=2, activation="hard_swish"),
        layers.Conv2D(8, 3, padding="same", groups=2, activation="elu"),
        layers.AveragePooling2D(3, 1, "same"),
    ]
    x = layers.MaxPooling2D(3, 2, "same")(layers.Concatenate()([branch(x) for branch in branches]))
    x = x * layers.Conv2D(40, 1, activation="sigmoid")(layers.GlobalAveragePooling2D(keepdims=True)(x))
    larger = [layers.Conv2DTranspose(4, 3, 2, "same"), layers.UpSampling2D(), layers.UpSampling2D(2, None, "bilinear")]
    x = layers.GroupNormalization(4)(layers.Cropping2D(1)(layers.Concatenate()([layer(x) for layer in larger])))
    return layers.Dense(5, activation="softmax")(layers.Dropout(0.2)(layers.Flatten()(layers.PReLU()(x))))


def encoder(tokens: Any) -> Any:
    x = layers.Embedding(50, 16, mask_zero=True)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(16)(layers.Dense(32, activation="gelu")(x)))
    return layers.Dense(3)(layers.GlobalAveragePooling1D()(x))


@pytest.mark.parametrize("open_batch", [False, True])
@pytest.mark.parametrize("build", [cnn, encoder])
def test_keras_model(tmp_path: Path, build: Callable[[Any], Any], open_batch: bool) -> None:
    x = normal(2, 20, 17, 3) if build is cnn else np.array([[4, 9, 30, 0, 0], [7, 1, 49, 3, 2]], np.int32)
    model = agrees(tmp_path, keras(build, x), x, open_batch=open_batch)
    assert {task["engine"] for task in model.report["tasks"]} == {"npu"}


PLACES = [[0, 1], [1, 2]]
FORMULAS: dict[str, Callable[[Any], Any]] = {
    "slices": lambda x: [x[:, 1:-1:2, ..., None, ::-1], x[-1, ..., 2], tf.slice(x, [0, 1, 0, 2], [-1, 2, 3, -1])],
    "splits": lambda x: [*tf.split(x, [1, -1], 1), *tf.unstack(x), tf.tile(x, [1, 2, 1, 2]), tf.reverse(x, [1, 3])],
    "padding": lambda x: [tf.pad(x, [[0, 0], [1, 2], [2, 1], [0, 0]], mode) for mode in ("REFLECT", "SYMMETRIC")],
    "gathers": lambda x: [tf.gather(x, PLACES, axis=2, batch_dims=1), tf.gather_nd(x, PLACES), x[x > 1]],
    "ranking": lambda x: [tf.one_hot(tf.argmin(x, 3), 4, axis=1), *tf.math.top_k(x, 2), tf.cumsum(x, 2, True, True)],
    "resizing": lambda x: [tf.image.resize(x, [7, 3], method) for method in ("bilinear", "nearest")],
    "nearest_on_boundaries": lambda x: [
        tf.compat.v1.image.resize_nearest_neighbor(x, [82, 41], align_corners=corners, half_pixel_centers=centres)
        for corners, centres in [(False, False), (True, False), (False, True)]
    ],
    "tails": lambda x: [tf.math.log(tf.math.erfc(x + 4)), tf.math.log(tf.cosh(x / 9 + 88.5))],
    "constant_output": lambda x: [x + 1, tf.shape(x)],
    "layers": lambda x: [tf.nn.lrn(x, 2), tf.nn.depth_to_space(x, 2), tf.linalg.band_part(x, 1, -1)],
    "batch_norm": lambda x: tf.compat.v1.nn.fused_batch_norm(x, *np.abs(normal(4, 8)), is_training=False)[0],
    "branch": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * 2, lambda: tf.tanh(x)),
    "loop": lambda x: tf.while_loop(lambda y: tf.reduce_max(y) < 100, lambda y: [y * 2], [x]),
}


RESIZES = ["bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"]
CORNERS = RNG.uniform(0, 0.5, (2, 12, 3, 2)).astype(np.float32)
BOXES = np.concatenate([CORNERS, CORNERS + 0.6], 3)


def suppressed(x: Any, **settings: Any) -> Any:
    scores = tf.sigmoid(tf.reshape(x, [-1])[:12])
    return tf.raw_ops.NonMaxSuppressionV5(
        boxes=BOXES[0, :, 0], scores=scores, max_output_size=9, iou_threshold=0.4, score_threshold=0.2, **settings
    )


def combined(x: Any, boxes: Any, **settings: Any) -> Any:
    scores = tf.reshape(tf.sigmoid(x), [2, -1, 4])[:, :12, :3]
    return list(tf.image.combined_non_max_suppression(boxes, scores, 3, 14, 0.4, 0.5, **settings))


FORMULAS |= {
    "more_resizing": lambda x: [tf.image.resize(x, [7, 3], method) for method in RESIZES],
    "antialiasing": lambda x: [tf.image.resize(x, [9, 2], method, antialias=True) for method in ["bilinear", *RESIZES]],
    "old_resizing": lambda x: [
        resize(x, size, align_corners=corners)
        for resize in (tf.compat.v1.image.resize_bicubic, tf.compat.v1.image.resize_area)
        for size, corners in [([7, 3], False), ([7, 3], True), ([1, 11], True)]
    ],
    "translating": lambda x: [
        tf.raw_ops.ScaleAndTranslate(images=x, size=[6, 6], scale=[1.3, 0.7], translation=[1.0, -0.4], kernel_type=kind)
        for kind in ("box", "lanczos1")
    ],
    "crops": lambda x: [
        tf.image.crop_and_resize(x, BOXES[0, :4, 0], [1, 0, 0, 1], size, method, extrapolation_value=3)
        for size, method in [([3, 4], "bilinear"), ([1, 3], "nearest")]
    ],
    "suppression": lambda x: [
        *suppressed(x, soft_nms_sigma=0.0),
        *suppressed(x, soft_nms_sigma=0.0, pad_to_max_output_size=True),
    ],
    "soft_suppression": lambda x: [
        *suppressed(x, soft_nms_sigma=0.2),
        *suppressed(x, soft_nms_sigma=0.2, pad_to_max_output_size=True),
    ],
    "combined_suppression": lambda x: [
        *combined(x, BOXES[:, :, :1]),
        *combined(x, BOXES, pad_per_class=True, clip_boxes=False),
    ],
    "fake_quantisation": lambda x: [
        tf.quantization.fake_quant_with_min_max_args(x, 0.3, 2, 4, narrow_range=True),
        tf.quantization.fake_quant_with_min_max_vars(x, tf.reduce_min(x), 1.0, 12),
        tf.quantization.fake_quant_with_min_max_vars(x, 0.0, 0.0),
        tf.quantization.fake_quant_with_min_max_vars(tf.round(x * 9) / 2, -128.0, 127.0),
        tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -np.abs(normal(8)), np.abs(normal(8))),
    ],
    "symmetric_quantisation": lambda x: [
        tf.quantization.quantize_and_dequantize_v2(x, -1.0, 2.0, range_given=True, narrow_range=True),
        tf.quantization.quantize_and_dequantize_v2(x, 0.0, 0.0, False, 5, round_mode="HALF_UP"),
        tf.quantization.quantize_and_dequantize_v2(x, tf.zeros(4), tf.zeros(4), axis=1),
    ],
}


@pytest.mark.parametrize("name", FORMULAS)
def test_formula(tmp_path: Path, name: str) -> None:
    agrees(tmp_path, FORMULAS[name], normal(2, 4, 5, 8))


def recurrent(x: Any) -> Any:
    x = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(layers.Masking()(x))
    return layers.SimpleRNN(3)(layers.GRU(5, return_sequences=True, go_backwards=True)(x))


@pytest.mark.parametrize(("open_batch", "lowered"), [(False, False), (True, False), (False, True)])
def test_recurrent_layers(tmp_path: Path, open_batch: bool, lowered: bool) -> None:
    x = normal(2, 6, 8)
    x[0, 4:] = 0
    agrees(tmp_path, keras(recurrent, x), x, open_batch=open_batch, lowered=lowered)


def some_rows(x: Any, **settings: Any) -> Any:
    def step(index: Any, rows: Any) -> Any:
        return index + 1, tf.cond(
            x[index, 0] > 0, lambda: rows.write(index, x[index] * 2), lambda: rows.write(index, -x[index])
        )

    return tf.while_loop(lambda index, _: index < tf.shape(x)[0], step, [0, tf.TensorArray(x.dtype, **settings)])[1]


def nested(x: Any) -> Any:
    def halved() -> Any:
        return tf.while_loop(lambda y: tf.reduce_max(y) > 0.1, lambda y: [y / 2], [x])[0], tf.constant(1.0)

    def signed() -> Any:
        return tf.cond(x[0, 0] > 0, lambda: x + 1, lambda: x - 1), tf.constant(2.0)

    return [*tf.cond(tf.reduce_max(x) > 0, halved, signed), *tf.cond(tf.reduce_max(x) < 0, halved, signed)]


CONTROL_FLOW: dict[str, Callable[[Any], Any]] = {
    "map": lambda x: tf.map_fn(lambda row: tf.map_fn(tf.tanh, row) * 2, x),
    "scan": lambda x: tf.scan(lambda total, row: total / 2 + row, x, reverse=True),
    "written_in_branches": lambda x: some_rows(x, size=tf.shape(x)[0]).concat(),
    "growing": lambda x: some_rows(x, size=0, dynamic_size=True).stack(),
    "gathered": lambda x: tf.TensorArray(x.dtype, 7).scatter([6, 0, 1, 2, 3, 4], x).gather([1, 6]),
    "nested": nested,
}


@pytest.mark.parametrize("lowered", [False, True])
@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow(tmp_path: Path, name: str, lowered: bool) -> None:
    agrees(tmp_path, CONTROL_FLOW[name], normal(6, 3), lowered=lowered)


@pytest.mark.parametrize("name", CONTROL_FLOW)
def test_control_flow_of_tensorflow_1(tmp_path: Path, name: str) -> None:
    x = normal(6, 3)
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
            results = tf.nest.flatten(CONTROL_FLOW[name](tf.compat.v1.placeholder(x.dtype, x.shape, "x")))
            outputs = {f"y{index}": tf.identity(result, f"y{index}") for index, result in enumerate(results)}
            expected = session.run(outputs, {"x:0": x})
    finally:
        tf.compat.v1.enable_control_flow_v2()
    tf.io.write_graph(graph, str(tmp_path), "frozen.pb", as_text=False)
    got = ge_npu.compile(tmp_path / "frozen.pb").run({"x": x}, check=True)
    assert got.keys() == expected.keys()
    for output, want in expected.items():
        np.testing.assert_allclose(got[output], want, 1e-4, 1e-4, strict=True)


def test_random_ops_have_their_distributions(tmp_path: Path) -> None:
    shape = [20000]
    with tf.Graph().as_default() as graph:
        key = tf.compat.v1.placeholder(tf.int32, [2], "key")
        tf.identity(tf.random.truncated_normal(shape), "truncated")
        tf.identity(tf.random.uniform(shape, -3, 4, tf.int32), "integers")
        tf.identity(tf.random.categorical(np.log([[0.2, 0.8]]), shape[0]), "classes")
        tf.identity(tf.random.shuffle(tf.range(50)), "shuffled")
        tf.identity(tf.random.stateless_normal(shape, key), "stateless")
    tf.io.write_graph(graph, str(tmp_path), "frozen.pb", as_text=False)
    model = ge_npu.compile(tmp_path / "frozen.pb")
    first, reseeded, rekeyed = (
        model.run({"key": np.array([3, k], np.int32)}, seed=s) for k, s in [(1, 0), (1, 1), (2, 0)]
    )
    assert np.abs(first["truncated"]).max() <= 2 and abs(first["truncated"].std() - 0.88) < 0.02
    np.testing.assert_allclose(np.bincount(first["integers"] + 3) / shape[0], [1 / 7] * 7, atol=0.01)
    assert abs(first["classes"].mean() - 0.8) < 0.01 and sorted(first["shuffled"]) == list(range(50))
    assert [np.array_equal(first[name], reseeded[name]) for name in ("stateless", "shuffled")] == [True, False]
    assert abs(np.corrcoef(first["stateless"], rekeyed["stateless"])[0, 1]) < 0.03


def test_a_saved_model_is_told_how_to_freeze(tmp_path: Path) -> None:
    module = tf.Module()
    module.double = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, str(tmp_path))
    for path in tmp_path, tmp_path / "saved_model.pb":
        with pytest.raises(ge_npu.Error, match="convert_variables_to_constants_v2"):
            ge_npu.compile(path)
