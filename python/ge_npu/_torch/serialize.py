"""Describes an ATen graph in the JSON that the importer reads."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import fx

from ge_npu._native import Error
from ge_npu._torch.arrays import dtype_name
from ge_npu._torch.sizes import SYMBOLIC, Sizes

# These say where a tensor lives, and never what it holds.
_PLACEMENT = {"device", "layout", "memory_format", "non_blocking", "pin_memory"}


def serialize(inputs: Mapping[str, fx.Node], outputs: Mapping[str, fx.Node], graph: fx.Graph, sizes: Sizes) -> str:
    """Any other placeholder, and any attribute, is a constant that goes by its node's name."""
    writer = _Writer({node: name for name, node in inputs.items()}, sizes)
    calls = [node for node in needed(graph, outputs.values()) if node.op == "call_function"]
    calls = [node for node in calls if node.target is not operator.getitem]
    _refuse_unsupported(calls)
    return json.dumps(
        {
            "inputs": [{"name": name, "ty": writer.type(node.meta["val"])} for name, node in inputs.items()],
            "nodes": [writer.node(node) for node in calls],
            "outputs": [[name, writer.reference(node)] for name, node in outputs.items()],
        }
    )


def needed(graph: fx.Graph, outputs: Iterable[fx.Node]) -> list[fx.Node]:
    """The nodes that the outputs need, in order. Sizes are formulas, so their nodes are not among them."""
    found = set(outputs)
    for node in reversed(graph.nodes):
        if node in found:
            found.update(source for source in node.all_input_nodes if not _is_number(source))
    return [node for node in graph.nodes if node in found]


def _is_number(node: fx.Node) -> bool:
    return isinstance(node.meta.get("val"), (*SYMBOLIC, int, float))


def _reads_strides(node: fx.Node) -> bool:
    """Whether the node depends on how its input lies in memory. Ours always lies in row-major order."""
    if not str(node.target).startswith("aten.as_strided"):
        return False
    source = node.all_input_nodes[0].meta["val"]
    return bool(not source.is_contiguous() or source.storage_offset() != 0)


def _refuse_unsupported(calls: list[fx.Node]) -> None:
    """These cannot even be left to PyTorch, as they are not plain functions of tensors."""
    first_of_each: dict[str, str] = {}
    for node in calls:
        if not isinstance(node.target, torch._ops.OpOverload) or _reads_strides(node):
            first_of_each.setdefault(str(node.target), node.name)
    if first_of_each:
        lines = "".join(f'\n  {target}, in node "{name}"' for target, name in sorted(first_of_each.items()))
        raise Error(f"these ops are not supported:{lines}\n  help: keep them outside the compiled module")


class _Writer:
    def __init__(self, input_names: Mapping[fx.Node, str], sizes: Sizes) -> None:
        self.input_names = input_names
        self.sizes = sizes

    def type(self, value: Any) -> dict[str, Any] | None:
        if not isinstance(value, torch.Tensor):
            return None
        return {"dtype": dtype_name(value.dtype), "shape": [self.sizes.text(size) for size in value.shape]}

    def reference(self, node: fx.Node) -> list[Any]:
        if node.target is operator.getitem:
            return [node.all_input_nodes[0].name, node.args[1]]
        return [self.input_names.get(node, node.name), 0]

    def node(self, node: fx.Node) -> dict[str, Any]:
        op: Any = node.target
        schema = op._schema.arguments
        arguments = {argument.name: argument.default_value for argument in schema}
        arguments.update(zip(list(arguments), node.args, strict=False))
        arguments.update(node.kwargs)
        # A schema holds a default element type as a bare number, so it is left to the op.
        types = {argument.name for argument in schema if "ScalarType" in str(argument.real_type)}
        omitted = _PLACEMENT | {name for name in types if not isinstance(arguments[name], torch.dtype)}
        results = node.meta["val"] if isinstance(node.meta["val"], list | tuple) else [node.meta["val"]]
        try:
            return {
                "name": node.name,
                "target": str(node.target),
                "arguments": {name: self.argument(value) for name, value in arguments.items() if name not in omitted},
                "results": [self.type(result) for result in results],
            }
        except Error as error:
            raise Error(f'node "{node.name}" ({node.target}): {error}') from None

    def argument(self, value: Any) -> Any:
        if isinstance(value, fx.Node):
            if not _is_number(value):
                return {"tensor": self.reference(value)}
            value = value.meta["val"]
        match self.sizes.resolve(value):
            case None:
                return "none"
            case bool(flag):
                return {"bool": flag}
            case float(number):
                return {"float": repr(number)}
            case str(text):
                return {"text": text}
            case torch.dtype() as dtype:
                return {"dtype": dtype_name(dtype)}
            case [*items]:
                return {"list": [self.argument(item) for item in items]}
            case _ if isinstance(value, int | torch.SymInt):
                return {"int": self.sizes.text(value)}
        raise Error(f"the argument {value!r} is not supported")
