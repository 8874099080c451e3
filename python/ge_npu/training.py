"""Trains a PyTorch module on several emulated devices. Importing this module imports torch."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch._functorch.aot_autograd import aot_export_module

from ge_npu._model import Model
from ge_npu._native import Error
from ge_npu._torch import compile_graph, decompositions, run_graph
from ge_npu._torch.arrays import to_tensor

__all__ = ["DataParallelStep"]


class DataParallelStep:
    """The forward and backward pass of a module that returns its loss, on `devices` devices.

        step = DataParallelStep(module, devices=4)
        loss = step(x, labels)  # and each parameter has its .grad
        optimiser.step()

    Every argument is split along axis 0. If the loss is a mean over the batch, the result and the
    gradients are those of one device on the whole batch. Further keywords are compile options,
    such as `rank_table` and `bucket_bytes`.
    """

    def __init__(self, module: torch.nn.Module, devices: int, **options: Any) -> None:
        if not isinstance(devices, int) or devices < 1:
            raise Error(f"devices must be a whole number from 1 up, not {devices!r}")
        self._module = module
        self._devices = devices
        self._options = options
        self._models: dict[tuple[Any, ...], Model] = {}

    def __call__(self, *batch: torch.Tensor) -> torch.Tensor:
        """Adds to each parameter's `.grad`, as `backward` does, and returns the ranks' mean loss."""
        self._check(batch)
        flat = _Flat(self._module)
        parameters, buffers = dict(flat.named_parameters()), dict(flat.named_buffers())
        key = (
            *((tensor.shape, tensor.dtype) for tensor in batch),
            *(part.training for part in self._module.modules()),
            *(parameter.requires_grad for parameter in parameters.values()),
        )
        if key not in self._models:
            self._models[key] = self._compile(flat, batch)
        tensors = parameters | buffers | {f"batch{index}": tensor for index, tensor in enumerate(batch)}
        results = run_graph(self._models[key], tensors)

        with torch.no_grad():
            for name, array in results.items():
                kind, _, owner = name.partition(" of ")
                value = to_tensor(array)
                if kind == "gradient":
                    parameter = parameters[owner]
                    parameter.grad = value.clone() if parameter.grad is None else parameter.grad + value
                elif kind == "update":
                    # Running statistics follow rank 0, as under DistributedDataParallel.
                    buffers[owner].copy_(value.reshape(self._devices, *buffers[owner].shape)[0])
        return to_tensor(results["loss"]).mean()

    def _check(self, batch: tuple[torch.Tensor, ...]) -> None:
        if not batch:
            raise Error("the step needs a batch\n  help: give it the arguments of the module's forward")
        for index, tensor in enumerate(batch):
            if not isinstance(tensor, torch.Tensor) or tensor.dim() == 0:
                raise Error(f"argument {index} must be a tensor whose axis 0 is the batch")
            if len(tensor) % self._devices:
                raise Error(
                    f"argument {index} has a batch of {len(tensor)}, which does not divide among "
                    f"{self._devices} devices\n  help: give the data loader drop_last=True"
                )

    def _compile(self, flat: _Flat, batch: tuple[torch.Tensor, ...]) -> Model:
        shard = [tensor[: len(tensor) // self._devices].detach().contiguous() for tensor in batch]
        try:
            with torch.enable_grad():
                joint, signature = aot_export_module(
                    flat, shard, trace_joint=True, output_loss_index=0, decompositions=decompositions()
                )
        except (RuntimeError, AssertionError) as error:
            raise Error(
                f"PyTorch cannot trace the training step: {error}\n"
                "  help: the module must return one scalar loss, which every trainable parameter affects"
            ) from error

        # The graph takes parameters, buffers and the batch. It gives the changed buffers, the loss,
        # and the gradient of each trainable parameter.
        sharded = [f"batch{index}" for index in range(len(batch))]
        trainable = [name for name in signature.parameters if flat.get_parameter(name).requires_grad]
        updates = [f"update of {name}" for name in signature.buffers_to_mutate.values()]
        names = [*updates, "loss", *(f"gradient of {name}" for name in trainable)]
        placeholders = joint.graph.find_nodes(op="placeholder")
        inputs = dict(zip([*signature.parameters, *signature.buffers, *sharded], placeholders, strict=True))
        outputs = dict(zip(names, joint.graph.output_node().args[0], strict=True))
        parallel = {"data_parallel": self._devices, "gradients": "gradient of *", "shard": ",".join(sharded)}
        return compile_graph(joint, inputs, outputs, self._options | parallel)


class _Flat(torch.nn.Module):
    """The form of module that AOTAutograd traces: it returns a tuple, and holds a tied weight only once."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        # As an attribute, the module would bring its own names for the tensors.
        self._call_with = functools.partial(torch.func.functional_call, module, tie_weights=False)
        own_names = {}
        for name, parameter in module.named_parameters():
            own_names[parameter] = _without_dots(name)
            self.register_parameter(own_names[parameter], parameter)
        for name, buffer in module.named_buffers():
            own_names[buffer] = _without_dots(name)
            self.register_buffer(own_names[buffer], buffer)
        self._own_names = {place: own_names[tensor] for place, tensor in _places(module)}

    def forward(self, *batch: torch.Tensor) -> tuple[torch.Tensor]:
        tensors = {place: getattr(self, name) for place, name in self._own_names.items()}
        return (self._call_with(tensors, batch),)


def _places(module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    """Each attribute that holds a tensor, once. `functional_call` does not restore one that it set twice."""
    for prefix, part in module.named_modules():
        yield from part.named_parameters(prefix, recurse=False, remove_duplicate=False)
        yield from part.named_buffers(prefix, recurse=False, remove_duplicate=False)


def _without_dots(name: str) -> str:
    """A dot in a tensor's name would stand for a submodule."""
    return "/" + name.replace(".", "/")
