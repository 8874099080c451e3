"""Converts arrays and their types to and from the plain data that the extension takes."""

from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ge_npu._native import Error

Array: TypeAlias = NDArray[Any]
# Each starts with the name of the element type and the shape. Data is row-major.
NativeSpec: TypeAlias = tuple[str, list[str]]
ToNative: TypeAlias = tuple[str, list[int], bytes]
FromNative: TypeAlias = tuple[str, list[int], bytearray]

_DTYPES: dict[str, np.dtype[Any]] = {
    "bool": np.dtype(np.bool_),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


class Spec(NamedTuple):
    """A tensor's shape and element type. A size that is still open is a string, such as "batch"."""

    shape: tuple[int | str, ...]
    dtype: np.dtype[Any]


def _name_of(dtype: np.dtype[Any], what: str) -> str:
    name = _NAMES.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if name is None:
        raise Error(f"{what} holds {dtype}\n  help: use bool, an integer type or a float type")
    return name


def pack(value: object, what: str) -> ToNative:
    """Copies anything that NumPy can read as an array. `what` names it in an error."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"{what} is not an array: {error}") from error
    name = _name_of(array.dtype, what)
    return name, list(array.shape), array.astype(_DTYPES[name], copy=False).tobytes()


def unpack(packed: FromNative) -> Array:
    name, shape, data = packed
    return np.frombuffer(data, _DTYPES[name]).reshape(shape)


def pack_spec(spec: Spec, what: str) -> NativeSpec:
    return _name_of(spec.dtype, what), [str(size) for size in spec.shape]


def unpack_spec(spec: NativeSpec) -> Spec:
    name, shape = spec
    return Spec(tuple(int(size) if size.isdecimal() else size for size in shape), _DTYPES[name])
