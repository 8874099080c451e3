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


def agrees(folder: Path, function: Callable[[Any], Any], x: Any, *, open_batch: bool = False) -> ge_npu.Model:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    spec = tf.TensorSpec((None, *x.shape[1:]) if open_batch else x.shape, x.dtype, name="x")
    concrete = tf.function(function).get_concrete_function(spec)
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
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


@pytest.mark.parametrize("name", FORMULAS)
def test_formula(tmp_path: Path, name: str) -> None:
    agrees(tmp_path, FORMULAS[name], normal(2, 4, 5, 8))


def test_a_saved_model_is_told_how_to_freeze(tmp_path: Path) -> None:
    module = tf.Module()
    module.double = tf.function(lambda x: x * 2, input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, str(tmp_path))
    for path in tmp_path, tmp_path / "saved_model.pb":
        with pytest.raises(ge_npu.Error, match="convert_variables_to_constants_v2"):
            ge_npu.compile(path)
