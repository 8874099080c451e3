"""Turns keyword options into JSON, which the extension checks as it does the command line."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ge_npu._native import Error


def encode_options(options: Mapping[str, Any]) -> str:
    return json.dumps({name: _plain(name, value) for name, value in options.items()})


def with_state(options: Mapping[str, Any], state: Mapping[str, str]) -> Mapping[str, Any]:
    """Adds to the state that `options` may name already."""
    if not state:
        return options
    return {**options, "state": np.ravel(_plain("state", options.get("state") or [])).tolist() + _plain("state", state)}


def _plain(name: str, value: Any) -> Any:
    # The extension takes either spelling, and a dict of options may have the flag's.
    keyword = name.lower().replace("-", "_")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    match value:
        case None | str() | int():
            return value
        case os.PathLike():
            return os.fspath(value)
        case Mapping() if keyword == "input_shape":
            return ";".join(f"{input_name}:{_with_commas(shape)}" for input_name, shape in value.items())
        case Mapping() if keyword == "state":
            return [f"{before}={after}" for before, after in value.items()]
        case Mapping() if keyword == "kernel_config":
            return [f"{glob}:{_settings(settings)}" for glob, settings in value.items()]
        case [*items]:
            return [_plain(name, item) for item in items]
    raise Error(f'option "{name}" takes text, a whole number, a bool or a list, not {value!r}')


def _with_commas(sizes: object) -> str:
    """A shape as the command line spells it. Text and a lone size stay as they are."""
    return ",".join(map(str, np.ravel(np.asarray(sizes, dtype=object))))


def _settings(settings: object) -> str:
    """A kernel's settings as the command line spells them. Text stays as it is."""
    if isinstance(settings, Mapping):
        return ",".join(f"{key}={value}" for key, value in settings.items())
    return str(settings)
