"""Ops that the user implements in Python, and that run on the host."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ge_npu import _arrays
from ge_npu._arrays import Array, FromNative, NativeSpec, Spec, ToNative
from ge_npu._native import Error

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Op(NamedTuple):
    function: Callable[..., Any]
    infer: Callable[..., Any] | None = None


# The ATen importer leaves the ops that it lacks in this domain.
_TORCH_DOMAIN = "torch"
_REGISTERED: dict[tuple[str, str], _Op] = {}


def register_op(
    op_type: str, *, domain: str = "", infer: Callable[..., Any] | None = None
) -> Callable[[_Function], _Function]:
    """Makes the decorated function implement `op_type` of `domain`, on the host.

    The function takes a node's inputs as arrays and its attributes as keywords. It returns an
    array, or a tuple of them. It replaces any built-in op of that name.

    `infer` takes a `Spec` for each input and the same keywords, and returns a `(shape, dtype)`, or
    a list of them. Without it, the function is called on zeros when a model is compiled.
    """
    if not isinstance(op_type, str):
        raise Error('register_op needs the op\'s type\n  help: write @register_op("Name")')

    def register(function: _Function) -> _Function:
        _REGISTERED["" if domain == "ai.onnx" else domain, op_type] = _Op(function, infer)
        return function

    return register


class Host:
    """Answers the extension's questions about ops, keyed by domain and type."""

    def provides(self, domain: str, op_type: str) -> bool:
        return (domain, op_type) in _REGISTERED

    def infer(self, domain: str, op_type: str, settings: str, inputs: list[NativeSpec]) -> list[NativeSpec]:
        op, attributes = _REGISTERED[domain, op_type], json.loads(settings)
        specs = [_arrays.unpack_spec(spec) for spec in inputs]
        results = _declared(op.infer(*specs, **attributes)) if op.infer else _probed(op, specs, attributes)
        return [_arrays.pack_spec(spec, f"result {index}") for index, spec in enumerate(results)]

    def call(self, domain: str, op_type: str, settings: str, inputs: list[FromNative]) -> list[ToNative]:
        op = _Op(_run_in_pytorch) if domain == _TORCH_DOMAIN else _REGISTERED.get((domain, op_type))
        if op is None:
            raise Error(f"nothing implements it\n  help: use @ge_npu.register_op({op_type!r}, domain={domain!r})")
        results = _several(op.function(*map(_arrays.unpack, inputs), **json.loads(settings)))
        return [_arrays.pack(result, f"result {index}") for index, result in enumerate(results)]


def _run_in_pytorch(*operands: Array, **settings: Any) -> list[Array]:
    from ge_npu._torch import run_on_host

    return run_on_host(settings, operands)


def _several(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple | list) else [results]


def _declared(results: Any) -> list[Spec]:
    try:
        is_one = len(results) == 2 and all(isinstance(size, int | str | np.integer) for size in results[0])
        return [Spec(tuple(shape), np.dtype(dtype)) for shape, dtype in ([results] if is_one else results)]
    except (TypeError, ValueError) as error:
        raise Error(f"infer returned {results!r}\n  help: return (shape, dtype), or a list of those") from error


def _probed(op: _Op, inputs: list[Spec], attributes: dict[str, Any]) -> list[Spec]:
    """Calls the function on zeros. With open sizes it takes two calls to see what follows what."""
    names = sorted({size for spec in inputs for size in spec.shape if isinstance(size, str)})
    # All the trial sizes differ, and none is the 1 that would broadcast.
    small = {name: 3 + index for index, name in enumerate(names)}
    large = {name: size + len(names) + 1 for name, size in small.items()}
    small_results = _call_on_zeros(op, inputs, attributes, small)
    large_results = _call_on_zeros(op, inputs, attributes, large) if names else small_results
    followed = {(small[name], large[name]): name for name in names}

    def size(in_small: int, in_large: int) -> int | str:
        if in_small == in_large:
            return in_small
        if (in_small, in_large) not in followed:
            raise Error("a result's size is neither fixed nor an input's\n  help: give register_op an infer=")
        return followed[in_small, in_large]

    specs = []
    for first, second in zip(small_results, large_results, strict=True):
        shape = tuple(size(*pair) for pair in zip(first.shape, second.shape, strict=True))
        specs.append(Spec(shape, first.dtype))
    return specs


def _call_on_zeros(op: _Op, inputs: list[Spec], attributes: dict[str, Any], sizes: dict[str, int]) -> list[Array]:
    zeros = []
    for spec in inputs:
        shape = [sizes[size] if isinstance(size, str) else size for size in spec.shape]
        zeros.append(np.zeros(shape, spec.dtype))
    with np.errstate(all="ignore"):
        return [np.asarray(result) for result in _several(op.function(*zeros, **attributes))]
