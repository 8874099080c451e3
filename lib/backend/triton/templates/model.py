"""A model exported by GE. It allocates memory and launches the kernels of kernels.py.

    outputs = Model("npu")({"x": tensor})    # or "cuda", or "cpu" with TRITON_INTERPRET=1

The launches are at the end of this file.
"""

import importlib.util
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

Tensors = dict[str, torch.Tensor]

FOLDER = Path(__file__).resolve().parent
# The input that random ops draw from, as two int32. It may be left out.
SEED = "ge.seed"


def load_kernels() -> Any:
    """By path, since another export or an installed package may have the name too."""
    spec: Any = importlib.util.spec_from_file_location("ge_kernels", FOLDER / "kernels.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


kernels = load_kernels()


@dataclass
class Gear:
    """The launches for one set of input shapes."""

    run: Callable[["Machine"], Tensors]
    inputs: dict[str, tuple[torch.dtype, list[int]]]
    arena_bytes: int
    output_bytes: int


GEARS: list[Gear] = []


def as_bytes(tensor: torch.Tensor) -> torch.Tensor:
    flat = tensor.contiguous().reshape(-1)
    return flat.as_strided(flat.shape, [1]).view(torch.uint8)


class Machine:
    """The device's memory, in GE's plan: each tensor lies at a fixed offset in bytes."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.inputs: list[torch.Tensor] = []
        self.faults: Tensors = {}
        self.views: dict[tuple[str, int, torch.dtype, int], torch.Tensor] = {}
        weights = load_file(FOLDER / "weights.safetensors")
        self.regions = {key: as_bytes(weight).to(device) for key, weight in weights.items()}
        self.regions["arena"] = torch.empty(max(gear.arena_bytes for gear in GEARS), dtype=torch.uint8, device=device)
        self.regions["output"] = torch.empty(max(gear.output_bytes for gear in GEARS), dtype=torch.uint8, device=device)
        # Two stages, and not the usual three, spare shared memory.
        self.options = {"num_warps": 8, "num_stages": 2} if device.type == "cuda" else {}

    def view(self, key: str, offset: int, dtype: torch.dtype, elements: int) -> torch.Tensor:
        place = (key, offset, dtype, elements)
        if place not in self.views:
            self.views[place] = self.regions[key][offset : offset + elements * dtype.itemsize].view(dtype)
        return self.views[place]

    def weight(self, key: str, offset: int, dtype: torch.dtype, elements: int) -> torch.Tensor:
        return self.view(key, offset, dtype, elements)

    def arena(self, offset: int, dtype: torch.dtype, elements: int) -> torch.Tensor:
        return self.view("arena", offset, dtype, elements)

    def output(self, offset: int, dtype: torch.dtype, elements: int) -> torch.Tensor:
        return self.view("output", offset, dtype, elements)

    def input(self, index: int, offset: int, dtype: torch.dtype, elements: int) -> torch.Tensor:
        return self.inputs[index][offset : offset + elements * dtype.itemsize].view(dtype)

    def fault(self, task: str) -> torch.Tensor:
        """Where a kernel reports an index outside its table."""
        if task not in self.faults:
            self.faults[task] = torch.zeros(1, dtype=torch.int32, device=self.device)
        return self.faults[task]

    def launch(self, task: str, kernel: Any, programs: int, *tensors: torch.Tensor) -> None:
        kernel[(programs,)](*tensors, **self.options)

    def copy(self, sources: list[torch.Tensor], targets: list[torch.Tensor]) -> None:
        # All are read first, since the values that a loop carries may change places.
        for value, target in zip([source.clone() for source in sources], targets, strict=True):
            target.copy_(value)

    def copy_row(self, row: torch.Tensor, index: torch.Tensor, table: torch.Tensor) -> None:
        table.narrow(0, int(index.item()) * len(row), len(row)).copy_(row)

    def result(self, view: torch.Tensor, dtype: torch.dtype, shape: list[int]) -> torch.Tensor:
        return view.clone().view(dtype).reshape(shape)

    def raise_faults(self) -> None:
        failed = [task for task, flag in self.faults.items() if flag.item()]
        if failed:
            self.faults.clear()
            raise IndexError(f"{failed[0]!r}: an index is outside its table")


class Model:
    """Takes a dict of tensors by the inputs' names, and returns one on `device`. Use it from one thread."""

    def __init__(self, device: str | torch.device) -> None:
        if str(device).startswith("npu"):
            importlib.import_module("torch_npu")
        if str(device) == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
            raise RuntimeError("on the CPU, Triton only interprets: set TRITON_INTERPRET=1 before importing it")
        self.machine = Machine(torch.device(device))

    def __call__(self, inputs: Mapping[str, torch.Tensor]) -> Tensors:
        given = dict(inputs)
        if SEED in GEARS[0].inputs:
            given.setdefault(SEED, torch.zeros(2, dtype=torch.int32))
        gear, machine = find_gear(given), self.machine
        machine.inputs = [as_bytes(given[name].detach().to(machine.device)) for name in gear.inputs]
        outputs = gear.run(machine)
        machine.raise_faults()
        return outputs


def find_gear(inputs: Tensors) -> Gear:
    types = {name: (tensor.dtype, list(tensor.shape)) for name, tensor in inputs.items()}
    for gear in GEARS:
        if gear.inputs == types:
            return gear
    allowed = "".join(f"\n  {gear.inputs}" for gear in GEARS)
    raise ValueError(f"the inputs are {types}, and the model was exported for:{allowed}")
