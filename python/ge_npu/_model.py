"""Compiling, loading and running models."""

import itertools
import json
import os
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from ge_npu import _arrays, _jax, _native
from ge_npu._arrays import Array, Spec
from ge_npu._native import Error
from ge_npu._ops import Host
from ge_npu._options import encode_options

StrPath: TypeAlias = str | os.PathLike[str]
Report: TypeAlias = dict[str, Any]

_MOST_THREADS = 1024
_latest_run: _native.Record | None = None


class Model:
    """A compiled model, from `compile` or `load`. Several threads may run it at once."""

    def __init__(self, native: _native.Model, unused_inputs: frozenset[str] = frozenset()) -> None:
        self._native = native
        self._unused_inputs = unused_inputs
        self._latest_run: _native.Record | None = None
        self._seeds = itertools.count()

    @property
    def inputs(self) -> dict[str, Spec]:
        """The shape and type of each input, by name."""
        return {name: _arrays.unpack_spec(spec) for name, spec in self._native.inputs()}

    @property
    def outputs(self) -> dict[str, Spec]:
        """The shape and type of each output, by name."""
        return {name: _arrays.unpack_spec(spec) for name, spec in self._native.outputs()}

    @property
    def is_random(self) -> bool:
        """Whether it has random ops, so that its outputs depend on a run's seed."""
        return self._native.is_random()

    @property
    def report(self) -> Report:
        """The tasks and the memory plan, as `--report` writes them. After a run, also its modelled times."""
        report: Report = json.loads((self._latest_run or self._native).report())
        return report

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        check: bool = False,
        threads: int | None = None,
        profile: StrPath | None = None,
        seed: int | None = None,
    ) -> dict[str, Array]:
        """Runs one inference on the emulator, without the GIL, and returns the outputs by name.

        `check` looks for hazards. `threads` is the number of host threads, by default all.
        `profile` is a folder for a trace and an HTML report, by default $GE_PROFILING_OUTPUT.
        `seed` decides what random ops draw. The runs without one take 0, 1, 2 and so on.
        An output that mixed precision made infinite or NaN gives a `RuntimeWarning`.
        A model with state starts each of these runs afresh: see `session`.
        """
        return self._run(inputs, check, threads, profile, seed, None)

    def session(self) -> "Session":
        """A new copy of the model's state, which its runs carry on from one to the next."""
        return Session(self)

    def _run(
        self,
        inputs: Mapping[str, ArrayLike],
        check: bool,
        threads: int | None,
        profile: StrPath | None,
        seed: int | None,
        state: _native.State | None,
    ) -> dict[str, Array]:
        global _latest_run
        if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
            raise Error(f"inputs must be a dict of arrays\n  help: its keys are {list(self.inputs)}")
        if threads is not None and not (isinstance(threads, int) and 1 <= threads <= _MOST_THREADS):
            raise Error(f"threads is {threads!r}\n  help: give a number from 1 to {_MOST_THREADS}")
        if seed is not None and not (isinstance(seed, int) and 0 <= seed < 2**64):
            raise Error(f"seed is {seed!r}\n  help: give a whole number from 0 to 2**64 - 1")
        profile = profile or os.environ.get("GE_PROFILING_OUTPUT")
        folder = _path(profile, "profile") if profile else None
        used = {name: value for name, value in inputs.items() if name not in self._unused_inputs}
        arrays = [(name, _arrays.pack(value, f'input "{name}"')) for name, value in used.items()]
        seed = next(self._seeds) if seed is None else seed
        outputs, record = self._native.run(arrays, bool(check), threads, folder, seed, state)
        _latest_run = self._latest_run = record
        if record.warning:
            warnings.warn(record.warning, RuntimeWarning, stacklevel=3)
        return {name: _arrays.unpack(array) for name, array in outputs}

    def save(self, path: StrPath) -> None:
        """Writes a .gom file, which `load` and `ge run` read. It cannot replace a file that `compile` read."""
        self._native.save(_path(path, "path"))

    def __repr__(self) -> str:
        return f"<ge_npu.Model from {list(self.inputs)} to {list(self.outputs)}>"


class Session:
    """One copy of the tensors that `state=` keeps on the device, such as a language model's cache."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._state = _native.State()

    def run(
        self,
        inputs: Mapping[str, ArrayLike],
        *,
        check: bool = False,
        threads: int | None = None,
        profile: StrPath | None = None,
        seed: int | None = None,
    ) -> dict[str, Array]:
        """As `Model.run`, with the state in neither the inputs nor the outputs.

        A run that would outgrow `state_length` is refused, and leaves the state as it was.
        """
        return self.model._run(inputs, check, threads, profile, seed, self._state)

    def reset(self) -> None:
        """Makes the state what it was before the first run."""
        self._state = _native.State()


def compile(model: Any, **options: Any) -> Model:
    """Compiles an .onnx, .pb, .pt2, .mlir or .mlirbc file, a `torch.export.ExportedProgram`, or what
    `jax.jit(f).lower(...)` gives.

    The options are those of `ge compile --help`, with `_` for `-`: `precision="fp16"`,
    `no_fuse=True`, `host_ops=["Erf"]`. `input_shape` may also be a dict: `{"x": [1, -1]}`.
    """
    if _jax.is_lowered(model):
        program = _jax.program_of(model)
        native = _native.compile_foreign(program.text, program.name, program.inputs, encode_options(options), Host())
        return Model(native, program.unused)
    torch = sys.modules.get("torch")
    is_program = torch is not None and isinstance(model, torch.export.ExportedProgram)
    if not is_program and not isinstance(model, str | os.PathLike):
        raise Error(
            f"the model must be a file's path or an exported program, not {type(model).__name__}\n"
            "  help: save it to a file, or give torch.export.export(module, args) or jax.jit(f).lower(*args)"
        )
    if is_program or Path(model).suffix.lower() == ".pt2":
        return _compile_with_torch(model, options)
    return Model(_native.compile(Path(model), encode_options(options), Host()))


def load(path: StrPath, *, cache_dir: StrPath | None = None) -> Model:
    """Reads a .gom file. `cache_dir` keeps the kernels that it compiles for open shapes."""
    folder = _path(cache_dir, "cache_dir") if cache_dir else None
    return Model(_native.load(_path(path, "path"), folder, Host()))


def last_report() -> Report:
    """The report of the latest run in this process, such as one that `torch.compile` made."""
    if _latest_run is None:
        raise Error("no model has run yet")
    report: Report = json.loads(_latest_run.report())
    return report


def _compile_with_torch(model: Any, options: dict[str, Any]) -> Model:
    try:
        from ge_npu._torch import compile_exported
    except ModuleNotFoundError as error:
        raise Error(f"{model}: reading it needs {error.name}\n  help: pip install 'ge-npu[torch]'") from error
    compiled = compile_exported(model, options)
    if isinstance(model, str | os.PathLike):
        compiled._native.add_source(Path(model))
    return compiled


def _path(value: object, what: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise Error(f"{what} must be the path of a file or folder, not {type(value).__name__}")
    return Path(value)
