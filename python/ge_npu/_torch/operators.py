"""Which of PyTorch's ops are broken up before they reach the importer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

# The importer has better forms for these. For flash attention it has the only right one: PyTorch's
# decomposition hands the backward op the attention weights in place of their log-sum-exp.
_KEPT_WHOLE = {
    "aten._safe_softmax",
    "aten._scaled_dot_product_flash_attention_for_cpu",
    "aten._upsample_nearest_exact1d",
    "aten._upsample_nearest_exact2d",
    "aten._upsample_nearest_exact3d",
    "aten.upsample_bicubic2d",
    "aten.upsample_bilinear2d",
    "aten.upsample_linear1d",
    "aten.upsample_nearest1d",
    "aten.upsample_nearest2d",
    "aten.upsample_nearest3d",
    "aten.upsample_trilinear3d",
}


def decompositions() -> dict[Any, Callable[..., Any]]:
    """The decompositions into core ATen, for `run_decompositions`, AOTAutograd or `make_fx`."""
    table = torch.export.default_decompositions().materialize()
    return {op: formula for op, formula in table.items() if str(op.overloadpacket) not in _KEPT_WHOLE}
