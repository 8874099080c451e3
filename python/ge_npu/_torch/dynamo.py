"""The `torch.compile` backend. AOTAutograd hands it the forward and the backward graph."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from ge_npu._model import Model
from ge_npu._native import Error
from ge_npu._torch.aliasing import alias_groups, in_one_storage
from ge_npu._torch.arrays import to_tensor
from ge_npu._torch.export import compile_graph, run_graph
from ge_npu._torch.operators import decompositions
from ge_npu._torch.serialize import needed
from ge_npu._torch.sizes import SYMBOLIC, Sizes

# The least recently used shapes of a graph are compiled again after this many others.
_SHAPES_KEPT = 32


def backend(
    module: fx.GraphModule, example_inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Use as `torch.compile(module, backend="ge", options={"precision": "fp16"})`."""

    def compiler(graph: fx.GraphModule, _: Sequence[Any], *, restores_aliases: bool = False) -> Any:
        return make_boxed_func(_CompiledGraph(graph, dict(options or {}), restores_aliases))

    lower = aot_autograd(
        fw_compiler=compiler,
        bw_compiler=compiler,
        # Where there are gradients, AOTAutograd rebuilds the views among the results itself.
        inference_compiler=functools.partial(compiler, restores_aliases=True),
        decompositions=decompositions(),
    )
    compiled: Callable[..., Any] = lower(module, example_inputs)
    return compiled


def _is_tensor(node: Any) -> bool:
    return isinstance(node, fx.Node) and isinstance(node.meta.get("val"), torch.Tensor)


class _CompiledGraph:
    """Compiles a graph for each set of sizes that it is called with.

    Parameters arrive as inputs like any other, so an optimiser's step changes nothing here.
    """

    def __init__(self, module: fx.GraphModule, options: Mapping[str, Any], restores_aliases: bool) -> None:
        self.module = module
        self.options = options
        self.placeholders = module.graph.find_nodes(op="placeholder")
        self.results = module.graph.output_node().args[0]
        self.outputs = {node.name: node for node in self.results if _is_tensor(node) and node.op != "placeholder"}
        used = needed(module.graph, self.outputs.values())
        self.inputs = {node.name: node for node in used if node.op == "placeholder"}
        self.aliases = alias_groups(self.outputs.values()) if restores_aliases else []
        self.model_for = functools.lru_cache(_SHAPES_KEPT)(self._compile)

    def _compile(self, values: frozenset[tuple[Any, Any]]) -> Model:
        return compile_graph(self.module, self.inputs, self.outputs, self.options, sizes=Sizes(dict(values)))

    def __call__(self, *arguments: Any) -> list[Any]:
        values = dict(zip(self.placeholders, arguments, strict=True))
        sizes = _symbol_values(values)
        if self.outputs:
            model = self.model_for(frozenset(sizes.items()))
            arrays = run_graph(model, {name: values[node] for name, node in self.inputs.items()})
            values.update((node, to_tensor(arrays[name])) for name, node in self.outputs.items())
        for group in self.aliases:
            # A size that depends on data is known only from the results.
            known = Sizes(_symbol_values(values))
            values.update(in_one_storage({node: values[node] for node in group}, known))

        def result(node: Any) -> Any:
            if not isinstance(node, fx.Node):
                return node
            if node in values:
                return values[node]
            number = Sizes(sizes).resolve(node.meta["val"])
            if not isinstance(number, int | float):
                raise Error(f'the value of node "{node.name}" depends on data, which is not supported')
            return number

        return [result(node) for node in self.results]


def _symbol_values(values: Mapping[fx.Node, Any]) -> dict[Any, Any]:
    """What the symbolic sizes of these nodes are in one call."""
    pairs: list[tuple[Any, Any]] = []
    for node, actual in values.items():
        traced = node.meta.get("val")
        pairs += zip(traced.shape, actual.shape, strict=True) if _is_tensor(node) else [(traced, actual)]
    return {traced.node.expr: actual for traced, actual in pairs if isinstance(traced, SYMBOLIC)}
