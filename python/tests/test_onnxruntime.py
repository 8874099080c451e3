"""ONNX Runtime's own ops, and types of a few bits, give ONNX Runtime's results."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import ge_npu
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

runtime = pytest.importorskip("onnxruntime")
RNG = np.random.default_rng(0)


def normal(*shape: int) -> Any:
    return RNG.standard_normal(shape).astype(np.float32)


def scales(*shape: int) -> Any:
    return RNG.uniform(0.01, 0.05, shape).astype(np.float32)


def levels(*shape: int, dtype: Any = np.uint8) -> Any:
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def i32(values: Any) -> Any:
    return np.array(values, np.int32)


def weight(array: Any) -> TensorProto:
    return numpy_helper.from_array(np.asarray(array))


def narrow(kind: int, low: int, high: int, *shape: int) -> TensorProto:
    return helper.make_tensor("", kind, shape, RNG.integers(low, high, shape, endpoint=True).ravel().tolist())


class Case:
    """One node. Arrays become inputs of the model, tensors become weights, and None is left out."""

    def __init__(
        self, op: str, *operands: Any, results: str = "y", domain: str = "com.microsoft", **attributes: Any
    ) -> None:
        names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
        self.operands = {name: operand for name, operand in zip(names, operands, strict=True) if name}
        outputs = [name.strip("_") for name in results.split()]
        self.nodes = [helper.make_node(op, names, outputs, domain=domain, **attributes)]

    def then(self, op: str, *operands: str, **attributes: Any) -> Case:
        self.nodes.append(helper.make_node(op, operands, ["z"], **attributes))
        return self

    def check(self, path: Path) -> None:
        feeds = {name: np.asarray(x) for name, x in self.operands.items() if not isinstance(x, TensorProto)}
        graph = helper.make_graph(self.nodes, "case", [], [])
        for name, operand in self.operands.items():
            if name in feeds:
                kind = helper.np_dtype_to_tensor_dtype(feeds[name].dtype)
                graph.input.append(helper.make_tensor_value_info(name, kind, feeds[name].shape))
            else:
                graph.initializer.append(operand)
                graph.initializer[-1].name = name
        names = [name for name in self.nodes[-1].output if name]
        graph.output.extend(map(helper.make_empty_tensor_value_info, names))
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        save(helper.make_model(graph, opset_imports=opsets, ir_version=11), path)
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.x64quantprecision", "1")  # Or its int8 sums saturate on AVX2.
        expected = runtime.InferenceSession(path, options).run(None, feeds)
        results = ge_npu.compile(path).run(feeds, check=True)
        for name, want in zip(names, expected, strict=True):
            assert (results[name].shape, results[name].dtype) == (want.shape, want.dtype), name
            tolerance = {"float32": 2e-4, "float16": 2e-2, "uint8": 1, "int8": 1}.get(want.dtype.name, 0)
            np.testing.assert_allclose(
                results[name].astype(float), want.astype(float), min(tolerance, 2e-4), tolerance, err_msg=name
            )


def attention(*optional: Any, width: int = 48, **attributes: Any) -> Case:
    weights = weight(normal(12, width) / 3), weight(normal(width))
    return Case("Attention", normal(2, 5, 12), *weights, *optional, num_heads=2, **attributes)


def multi_head(*optional: Any, queries: int = 5, keys: int = 5, **attributes: Any) -> Case:
    tensors = normal(2, queries, 16), normal(2, keys, 16), normal(2, keys, 16)
    return Case("MultiHeadAttention", *tensors, *optional, num_heads=2, **attributes)


def grouped(
    tokens: int,
    past: int,
    lengths: list[int],
    *optional: Any,
    packed: bool = False,
    dtype: Any = "f",
    **attributes: Any,
) -> Case:
    """`lengths` counts the new tokens too."""
    batch = len(lengths)
    new = [normal(batch, tokens, width).astype(dtype) for width in ([128] if packed else [64, 32, 32])]
    cache = [normal(batch, 2, past, 16).astype(dtype) for _ in "kv"]
    operands = *new, *[None] * (3 - len(new)), *cache, i32(lengths) - 1, weight(i32(max(*lengths, tokens))), *optional
    attributes.setdefault("results", "y keys values")
    return Case("GroupQueryAttention", *operands, num_heads=4, kv_num_heads=2, **attributes)


def angles(pairs: int) -> list[TensorProto]:
    turns = normal(20, pairs)
    return [weight(np.cos(turns)), weight(np.sin(turns))]


def few_bits(depth: int, bits: int, *optional: Any, dtype: Any = "f", **attributes: Any) -> Case:
    blocks = -(-depth // 16)
    weights = weight(levels(6, blocks, 2 * bits)), weight(scales(6, blocks).astype(dtype) / 2**bits * 16)
    x = normal(2, 3, depth).astype(dtype)
    return Case("MatMulNBits", x, *weights, *optional, K=depth, N=6, bits=bits, block_size=16, **attributes)


def embedding(*optional: Any, segments: bool = True, results: str) -> Case:
    ids = i32(RNG.integers(0, 9, (2, 5))), i32(RNG.integers(0, 2, (2, 5))) if segments else None
    tables = weight(normal(9, 8)), weight(normal(7, 8)), weight(normal(2, 8)) if segments else None
    return Case("EmbedLayerNormalization", *ids, *tables, normal(8), normal(8), *optional, results=results)


def quantised(*shape: int) -> list[Any]:
    return [levels(*shape), weight(scales()), weight(levels())]


PADDING = i32([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
PLACES = np.array([[3, -1, 0], [2, 9, 3]])
WITH_CACHE = "y keys values"
IN_BLOCKS: dict[str, Any] = {"axis": 0, "block_size": 4}
CASES = {
    "attention": attention(),
    "attention_lengths": attention(i32([3, 0])),
    "attention_ends_and_starts": attention(i32([5, 4, 2, 1])),
    "attention_padding": attention(PADDING, mask_filter_value=-3.0, scale=0.2),
    "attention_causal_padding": attention(PADDING, unidirectional=1),
    "attention_causal_soft_filter": attention(PADDING, unidirectional=1, mask_filter_value=-3.0),
    "attention_full_mask": attention(i32(RNG.integers(0, 2, (2, 5, 5))), None, normal(1, 2, 5, 5)),
    "attention_causal_full_mask": attention(
        i32(RNG.integers(0, 2, (2, 5, 5))), unidirectional=1, mask_filter_value=-3.0
    ),
    "attention_past": attention(None, normal(2, 2, 2, 3, 8), unidirectional=1, results="y present"),
    "attention_widths": attention(width=40, qkv_hidden_sizes=[16, 16, 8]),
    "multi_head": multi_head(weight(normal(48)), PADDING, normal(2, 1, 5, 5), results=WITH_CACHE),
    "multi_head_cross": multi_head(None, i32([7, 2]), keys=7, scale=0.5),
    "multi_head_causal": multi_head(unidirectional=1),
    "multi_head_past": multi_head(*[None] * 3, *normal(2, 2, 2, 3, 8), unidirectional=1, results=WITH_CACHE),
    "multi_head_step": multi_head(*[None] * 3, *normal(2, 2, 2, 3, 8), queries=1, keys=1, results=WITH_CACHE),
    "multi_head_cached_cross": Case(
        "MultiHeadAttention", normal(2, 3, 16), *normal(2, 2, 2, 6, 8), weight(normal(48)), num_heads=2
    ),
    "grouped_prompt": grouped(6, 0, [6, 6]),
    "grouped_padded_prompt": grouped(6, 0, [6, 3], *angles(8), do_rotary=1),
    "grouped_prompt_into_buffer": grouped(6, 10, [6, 6], *angles(8), do_rotary=1, packed=True),
    "grouped_step": grouped(1, 7, [8, 5], *angles(8), do_rotary=1, rotary_interleaved=1),
    "grouped_step_into_buffer": grouped(1, 12, [8, 5], scale=0.1),
    "grouped_second_prompt": grouped(3, 4, [7], *angles(8), do_rotary=1),
    "grouped_window": grouped(6, 0, [6], local_window_size=3, softcap=1.5),
    "grouped_window_step": grouped(1, 7, [8, 2], local_window_size=3),
    "grouped_positions": grouped(1, 7, [8, 8], *angles(8), np.array([[11], [2]]), do_rotary=1),
    "grouped_prompt_positions": grouped(3, 0, [3, 3], *angles(8), np.array([[4, 9, 2], [1, 1, 7]]), do_rotary=1),
    "grouped_bias": grouped(3, 4, [7], None, None, None, normal(1, 4, 3, 7), softcap=2.0),
    "grouped_sink": grouped(6, 0, [6], None, None, None, None, weight(normal(4))),
    "grouped_smooth": grouped(1, 5, [6], smooth_softmax=1),
    "grouped_both_ways": grouped(6, 0, [6, 6], causal=0),
    "grouped_scores": grouped(3, 4, [7], qk_output=1, softcap=2.0, results="y keys values scores"),
    "grouped_weights": grouped(3, 4, [7], qk_output=2, results="y keys values scores"),
    "grouped_chunks": grouped(3, 9, [7, 4], *[None] * 9, i32([3, 1])).then("Concat", "keys", "values", axis=0),
    "grouped_half": grouped(4, 3, [7], dtype=np.float16),
    "rotary": Case("RotaryEmbedding", normal(2, 3, 32), np.array([[4, 5, 9], [0, 2, 1]]), *angles(4)),
    "rotary_offset": Case("RotaryEmbedding", normal(2, 2, 3, 8), np.array([5]), *angles(4), interleaved=1),
    "rotary_partial": Case(
        "RotaryEmbedding", normal(1, 3, 32), np.array([2]), *angles(2), num_heads=2, rotary_embedding_dim=4
    ),
    **{
        f"rotary_streams_{layout}": Case(
            "MRotaryEmbedding",
            *[normal(2, 3, 32), RNG.integers(0, 20, (3, 2, 3)), *angles(8)],
            mrope_section=[4, 2, 2],
            mrope_layout=layout,
            num_heads=2,
            scale=1.5,
        )
        for layout in (0, 1)
    },
    "skip_norm": Case("SkipLayerNormalization", normal(2, 3, 8), normal(3, 8), *normal(3, 8), results="y _ _ sum"),
    "skip_rms": Case("SkipSimplifiedLayerNormalization", *normal(2, 2, 3, 8), *normal(2, 8), results="y _ _ sum"),
    "rms": Case("SimplifiedLayerNormalization", normal(2, 3, 8), normal(3, 8), axis=1, domain="", results="y inverse"),
    "embedding": embedding(i32([[1, 1, 1, 0, 0], [1] * 5]), results="y lengths sum"),
    "embedding_positions": embedding(None, i32([[6, 0, 2, 2, 1]]), segments=False, results="y lengths"),
    "fused_matmul": Case("FusedMatMul", normal(2, 4, 3), normal(2, 5, 4), transA=1, transB=1, alpha=0.5),
    "fused_matmul_batches": Case(
        "FusedMatMul", normal(4, 2, 3, 5), normal(6, 2, 3, 4), transBatchA=1, transBatchB=1, transA=1, transB=1
    ),
    "fused_gemm": Case(
        "FusedGemm", normal(3, 4), normal(5, 4), normal(5), transB=1, activation="LeakyRelu", activation_alpha=0.2
    ),
    "fused_conv": Case(
        "FusedConv",
        *[normal(1, 4, 5, 5), weight(normal(4, 4, 3, 3)), weight(normal(4)), normal(1, 4, 5, 5)],
        pads=[1] * 4,
        activation="Clip",
        activation_params=[-1.0, 6.0],
    ),
    "gated_norm": Case("GatedRMSNorm", normal(2, 3, 8), normal(4), normal(2, 3, 8)),
    "gated_add": Case("GatedAdd", *normal(2, 3, 8), normal(3, 1)),
    "quick_gelu": Case("QuickGelu", normal(3, 8), alpha=1.3),
    "crops": Case("CropAndResize", normal(2, 3, 6, 7), normal(4, 4) / 3 + 0.5, i32([0, 1, 1, 0]), weight(i32([3, 1]))),
    "range": Case("Range", weight(i32(2)), weight(i32(6))),
    "gate": Case("LinearAttentionGate", normal(2, 3, 4), *normal(2, 4), normal(2, 3, 4), results="decay beta"),
    "linear_attention": Case(
        "LinearAttention",
        *[*normal(3, 1, 3, 8) / 2, normal(1, 2, 4, 4), -scales(1, 3, 2), scales(1, 3, 2)],
        q_num_heads=2,
        kv_num_heads=2,
        results="y state",
    ),
    "causal_conv": Case(
        "CausalConvWithState", normal(2, 4, 5), normal(4, 1, 3), None, normal(2, 4, 2), ndim=1, results="y state"
    ),
    "bits_4": few_bits(64, 4),
    "bits_4_ragged": few_bits(40, 4, weight(levels(6, 2)), None, weight(normal(6))),
    "bits_4_float_zeros": few_bits(32, 4, weight(normal(6, 2) + 8)),
    "bits_4_groups": few_bits(32, 4, None, weight(i32(RNG.permutation(32) // 16))),
    "bits_4_half": few_bits(32, 4, dtype=np.float16),
    "bits_2": few_bits(48, 2, weight(levels(6, 1))),
    "bits_8": few_bits(32, 8, weight(levels(6, 2))),
    **{
        f"bitsandbytes_{kind}": Case(
            "MatMulBnb4", normal(3, 9), weight(levels(23)), weight(normal(3)), K=9, N=5, block_size=16, quant_type=kind
        )
        for kind in (0, 1)
    },
    "gather_bytes": Case("GatherBlockQuantized", weight(levels(5, 16)), PLACES, weight(scales(5, 2)), block_size=16),
    "gather_bytes_zeros": Case(
        "GatherBlockQuantized", weight(levels(5, 24)), PLACES, weight(scales(5, 3)), weight(levels(5, 2)), block_size=16
    ),
    "gather_int4": Case(
        "GatherBlockQuantized",
        *[narrow(TensorProto.INT4, -8, 7, 5, 20), PLACES, weight(scales(5, 2)), narrow(TensorProto.INT4, -8, 7, 5, 2)],
        block_size=16,
    ),
    "gather_along_blocks": Case(
        "GatherBlockQuantized",
        *[narrow(TensorProto.UINT4, 0, 15, 3, 20), PLACES * 2, weight(scales(3, 2))],
        gather_axis=1,
        block_size=16,
    ),
    "dequantize_uint4": Case(
        "DequantizeLinear",
        *[narrow(TensorProto.UINT4, 0, 15, 5, 7), scales(5, 3), narrow(TensorProto.UINT4, 0, 15, 5, 3)],
        domain="",
        block_size=3,
    ),
    "quantize_int4": Case(
        "QuantizeLinear", normal(5, 7) / 3, scales(7), narrow(TensorProto.INT4, -8, 7, 7), domain=""
    ).then("DequantizeLinear", "y", "x1", "x2"),
    "quantize_in_blocks": Case(
        "QuantizeLinear", normal(8, 3) / 3, scales(2, 3), narrow(TensorProto.UINT4, 0, 15, 2, 3), **IN_BLOCKS, domain=""
    ).then("DequantizeLinear", "y", "x1", "x2", **IN_BLOCKS),
    "quantize_to_named_type": Case(
        "QuantizeLinear", normal(5, 7) / 3, scales(), domain="", output_dtype=TensorProto.UINT4
    ).then("DequantizeLinear", "y", "x1"),
    **{
        f"float8_{kind}": Case(
            "Cast", TensorProto(data_type=kind, dims=[256], raw_data=bytes(range(256))), domain="", to=1
        )
        for kind in range(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E5M2FNUZ + 1)
    },
    "quantised_attention": Case(
        "QAttention",
        *[
            levels(2, 5, 12),
            weight(levels(12, 48)),
            normal(48),
            scales(),
            scales(48) / 9,
            PADDING,
            levels(),
            levels(48),
        ],
        num_heads=2,
    ),
    "quantised_embedding": Case(
        "QEmbedLayerNormalization",
        *[
            PADDING * 3,
            PADDING,
            levels(4, 8),
            levels(6, 8),
            levels(2, 8),
            *levels(2, 8),
            PADDING,
            *scales(5),
            *levels(5),
        ],
        results="y lengths",
    ),
    "quantised_lstm": Case(
        "DynamicQuantizeLSTM",
        *[normal(6, 1, 5), weight(levels(2, 5, 16)), weight(levels(2, 4, 16)), normal(2, 32), *[None] * 4],
        *[weight(scales(2, 16) / 4), weight(np.full((2, 16), 120, np.uint8)), weight(scales(2) / 4), weight(levels(2))],
        hidden_size=4,
        direction="bidirectional",
        results="y hidden memory",
    ),
    "quantised_conv_channels_last": Case(
        "QLinearConv",
        *[*quantised(1, 5, 6, 3), weight(levels(4, 3, 3, 3)), weight(scales(4) / 20), weight(levels())],
        *[weight(scales()), weight(levels()), weight(i32([900, -40, 0, 7]))],
        channels_last=1,
    ),
    "pool_channels_last": Case("NhwcMaxPool", levels(1, 5, 6, 3), kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    "words": Case("MatMulInteger16", levels(3, 2, dtype=np.int16), levels(2, 4, dtype=np.int16)),
}


@pytest.mark.parametrize("name", CASES)
def test_op(tmp_path: Path, name: str) -> None:
    CASES[name].check(tmp_path / "case.onnx")
