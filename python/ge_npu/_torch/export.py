"""Compiles ATen graphs and `torch.export` programs."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree

from ge_npu import _arrays, _native
from ge_npu._model import Model
from ge_npu._native import Error
from ge_npu._ops import Host
from ge_npu._options import encode_options, with_state
from ge_npu._torch.arrays import to_array
from ge_npu._torch.operators import decompositions
from ge_npu._torch.serialize import needed, serialize
from ge_npu._torch.sizes import Sizes


def compile_graph(
    module: fx.GraphModule,
    inputs: Mapping[str, fx.Node],
    outputs: Mapping[str, fx.Node],
    options: Mapping[str, Any],
    *,
    constants: Mapping[fx.Node, torch.Tensor] | None = None,
    sizes: Sizes | None = None,
) -> Model:
    """Compiles a graph of ATen ops whose nodes carry their `val`.

    `inputs` and `outputs` name its nodes. `constants` gives the other placeholders, and what a state starts as.
    """
    tensors = dict(constants or {})
    used = needed(module.graph, outputs.values())
    description = serialize(inputs, outputs, module.graph, sizes or Sizes())
    tensors.update((node, operator.attrgetter(str(node.target))(module)) for node in used if node.op == "get_attr")
    weights = [(node.name, _arrays.pack(to_array(tensors[node]), node.name)) for node in used if node in tensors]
    return Model(_native.compile_aten(description, weights, encode_options(options), Host()))


def run_graph(model: Model, tensors: Mapping[str, torch.Tensor]) -> dict[str, _arrays.Array]:
    """Takes the seed from PyTorch's generator, so that `torch.manual_seed` decides what random ops draw."""
    seed = int(torch.randint(2**62, (), device="cpu")) if model.is_random else None
    return model.run({name: to_array(tensor) for name, tensor in tensors.items()}, seed=seed)


def compile_exported(
    source: torch.export.ExportedProgram | str | os.PathLike[str], options: Mapping[str, Any]
) -> Model:
    """Compiles a program or a `.pt2` file. The buffers that it changes become state, and the rest weights."""
    program = source if isinstance(source, torch.export.ExportedProgram) else _load(source)
    program = program.run_decompositions(decompositions())
    signature, graph = program.graph_signature, program.graph
    outputs, changed = {}, {}
    for spec, node in zip(signature.output_specs, pytree.tree_leaves(graph.output_node().args), strict=True):
        if spec.kind == OutputKind.BUFFER_MUTATION:
            changed[spec.target] = node
        elif spec.kind != OutputKind.USER_OUTPUT:
            raise Error(
                f'the program changes "{spec.target}" in place, but only a buffer can be state\n'
                "  help: register it as a buffer, or return the new value; torch.compile can train"
            )
        elif isinstance(node, fx.Node) and isinstance(node.meta["val"], torch.Tensor):
            outputs[node.name] = node

    values = program.state_dict | program.constants
    inputs, constants, state = {}, {}, {}
    for spec, node in zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True):
        if not isinstance(node.meta.get("val"), torch.Tensor):
            continue
        if spec.kind != InputKind.USER_INPUT:
            constants[node] = values[spec.target]
        if spec.kind == InputKind.USER_INPUT or spec.target in changed:
            inputs[node.name] = node
        if spec.target in changed:
            state[node.name] = f"{node.name}.next"
            outputs[state[node.name]] = changed[spec.target]
    sizes = Sizes(ranges=program.range_constraints)
    options = with_state(options, state)
    return compile_graph(program.graph_module, inputs, outputs, options, constants=constants, sizes=sizes)


def _load(path: str | os.PathLike[str]) -> torch.export.ExportedProgram:
    try:
        return torch.export.load(os.fspath(path))
    except Exception as error:  # PyTorch's loaders share no narrower base class.
        raise Error(f"{path}: cannot load it: {error}\n  help: write it with torch.export.save") from error
