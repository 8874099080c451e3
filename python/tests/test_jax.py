"""Programs that JAX lowers must give JAX's own numbers."""

from typing import Any

import ge_npu
import numpy as np
import pytest

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

NHWC = ("NHWC", "HWIO", "NHWC")


def floats(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32) * 0.3


def agrees(function: Any, *arguments: Any) -> ge_npu.Model:
    lowered = jax.jit(function).lower(*arguments)
    model = ge_npu.compile(lowered)
    outputs = model.run({f"input_{i}": leaf for i, leaf in enumerate(jax.tree.leaves(arguments))}, check=True)
    for index, expected in enumerate(jax.tree.leaves(lowered.compile()(*arguments))):
        np.testing.assert_allclose(outputs[f"output_{index}"], expected, rtol=1e-4, atol=1e-5, strict=True)
    return model


def test_attention_is_one_kernel() -> None:
    def attend(x: Any) -> Any:
        return jax.nn.dot_product_attention(x, jax.nn.standardize(x), x, is_causal=True)

    tasks = agrees(attend, floats(2, 24, 2, 16)).report["tasks"]
    assert [task["schedule"] for task in tasks].count("attention") == 1


def test_gradient_of_a_cnn() -> None:
    def loss(weights: Any, x: Any, labels: Any) -> Any:
        x = jax.nn.relu(lax.conv_general_dilated(x, weights["stem"], (2, 2), "SAME", dimension_numbers=NHWC))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = lax.conv_general_dilated(x, weights["groups"], (2, 1), "SAME", None, None, NHWC, feature_group_count=2)
        scores = jax.nn.log_softmax(x.mean((1, 2)) @ weights["head"])
        return -jnp.take_along_axis(scores, labels[:, None], 1).mean()

    weights = {"stem": floats(3, 3, 3, 4), "groups": floats(3, 3, 2, 6), "head": floats(6, 5)}
    agrees(jax.value_and_grad(loss), weights, floats(2, 12, 12, 3), np.array([4, 1], np.int32))


def test_indices_outside_are_clamped_or_dropped() -> None:
    def index(x: Any, i: Any) -> Any:
        return (
            x[i],
            x[i, i],
            x.at[i].add(1.0),
            x.at[:, i].max(0.1),
            lax.dynamic_slice(x, (i[0], i[1]), (3, 4)),
            lax.dynamic_update_slice(x, -x[:2, :3], (i[1], i[0])),
            lax.pad(x, 1.5, ((1, -1, 1), (-2, 0, 2))),
        )

    agrees(index, floats(6, 8), np.array([7, 2, -1, 2], np.int32))


def test_orders() -> None:
    def order(x: Any, keys: Any) -> Any:
        return jnp.lexsort((x[0], keys)), lax.top_k(x, 3), x.argmin(0), lax.cummax(x, 0, reverse=True)

    agrees(order, floats(6, 8), np.arange(8, dtype=np.int32) % 3)


def test_bits_and_random_numbers() -> None:
    def draw(key: Any, numbers: Any) -> Any:
        return jax.random.normal(key, (9,)), lax.population_count(numbers), lax.clz(numbers)

    agrees(draw, np.array([1, 2], np.uint32), np.array([0, 1, -1, 77, 1 << 20], np.int32))


def test_control_flow() -> None:
    def steer(xs: Any, choice: Any) -> Any:
        last, every = lax.scan(lambda h, x: (jnp.tanh(h + x), h), xs[0], xs)
        grown = lax.while_loop(lambda x: jnp.abs(x).sum() < 9, lambda x: x * 2, last)
        return every, lax.switch(choice, [jnp.sin, jnp.cos, jnp.exp], grown)

    agrees(steer, floats(6, 4), np.int32(1))


def test_inputs_keep_their_numbers_when_one_is_unused() -> None:
    model = agrees(lambda unused, x: x, floats(2), floats(3))
    assert list(model.inputs) == ["input_1"]


def test_an_error_names_the_line_of_python() -> None:
    lowered = jax.jit(lambda x: jnp.fft.rfft(x).real).lower(floats(8))
    with pytest.raises(ge_npu.Error, match=r"(?s)test_jax\.py:\d+.*stablehlo\.fft"):
        ge_npu.compile(lowered)
