from os import PathLike
from typing import TypeAlias, final

from ge_npu._ops import Host

_Path: TypeAlias = str | PathLike[str]
_Spec: TypeAlias = tuple[str, list[str]]
_Incoming: TypeAlias = tuple[str, list[int], bytes]
_Outgoing: TypeAlias = tuple[str, list[int], bytearray]

VERSION: str

class Error(Exception):
    """A model could not be compiled, loaded or run."""

@final
class Record:
    def report(self) -> str: ...

@final
class Model:
    def inputs(self) -> list[tuple[str, _Spec]]: ...
    def outputs(self) -> list[tuple[str, _Spec]]: ...
    def report(self) -> str: ...
    def save(self, path: _Path) -> None: ...
    def run(
        self, inputs: list[tuple[str, _Incoming]], check: bool, threads: int | None, profile: _Path | None
    ) -> tuple[list[tuple[str, _Outgoing]], Record]: ...

def compile(path: _Path, options: str, host: Host) -> Model: ...
def compile_aten(
    graph: str, constants: list[tuple[str, tuple[str, list[int], bytes]]], options: str, host: Host
) -> Model: ...
def load(path: _Path, cache_dir: _Path | None, host: Host) -> Model: ...
def run_tool(name: str, arguments: list[str]) -> int: ...
