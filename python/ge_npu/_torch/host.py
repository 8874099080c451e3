"""Runs in PyTorch the ops that the importer lacks."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from ge_npu._native import Error
from ge_npu._torch.arrays import DTYPES, to_array, to_tensor

# A compiled model is a file like any other, so it may not reach other files or processes.
_WITH_SIDE_EFFECTS = {"aten.from_file", "aten.save", "aten._print"}


def run_on_host(settings: Mapping[str, Any], operands: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """`settings` holds the op's `target` and its `arguments`, which refer to the operands by number."""
    target = settings["target"]
    op = functools.reduce(lambda scope, name: getattr(scope, name, None), target.split("."), torch.ops)
    if not isinstance(op, torch._ops.OpOverload) or str(op.overloadpacket) in _WITH_SIDE_EFFECTS:
        raise Error(f"PyTorch cannot run {target}\n  help: import the library that defines it")
    arguments = {name: _decode(argument, operands) for name, argument in settings["arguments"].items()}
    with torch.no_grad():
        results = op(**arguments)
    listed = results if isinstance(results, list | tuple) else [results]
    return [to_array(result) for result in listed if isinstance(result, torch.Tensor)]


def _decode(argument: Any, operands: Sequence[NDArray[Any]]) -> Any:
    match argument:
        case {"operand": number}:
            return to_tensor(operands[number])
        case {"operand_item": number}:
            return operands[number].item()
        case {"int": text}:
            return int(text)
        case {"float": text}:
            return float(text)
        case {"bool": value} | {"text": value}:
            return value
        case {"dtype": name}:
            return DTYPES[name]
        case {"list": items}:
            return [_decode(item, operands) for item in items]
    return None
