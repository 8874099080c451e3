"""The console scripts."""

import signal
import sys

from ge_npu import _native


def _run(tool: str) -> int:
    # Python's own handler would not run until the tool had finished.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_tool(tool, sys.argv[1:])


def ge() -> int:
    return _run("ge")


def opt() -> int:
    return _run("ge-opt")


def translate() -> int:
    return _run("ge-translate")


def lsp_server() -> int:
    return _run("ge-lsp-server")
