"""Makes results share memory as they do in PyTorch. A compiled model returns each as a copy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

import torch
from torch import fx
from torch.multiprocessing.reductions import StorageWeakRef

from ge_npu._torch.sizes import Sizes


def alias_groups(nodes: Iterable[fx.Node]) -> list[list[fx.Node]]:
    """Each set of two or more nodes that were traced as views of one storage."""
    by_storage = defaultdict(list)
    for node in nodes:
        by_storage[StorageWeakRef(node.meta["val"].untyped_storage())].append(node)
    return [group for group in by_storage.values() if len(group) > 1]


def in_one_storage(copies: Mapping[fx.Node, torch.Tensor], sizes: Sizes) -> dict[fx.Node, torch.Tensor]:
    """The values of one such set, at the offsets and strides that they were traced with."""
    traced_bytes = next(iter(copies)).meta["val"].untyped_storage().nbytes()
    storage = torch.UntypedStorage(sizes.resolve(traced_bytes))
    views = {}
    for node, copy in copies.items():
        traced = node.meta["val"]
        strides = [sizes.resolve(stride) for stride in traced.stride()]
        view = copy.new_empty(0).set_(storage, sizes.resolve(traced.storage_offset()), copy.shape, strides)
        # PyTorch refuses to write one element twice, as a broadcast axis would.
        once = tuple(slice(1 if stride == 0 else None) for stride in strides)
        view[once] = copy[once]
        views[node] = view
    return views
