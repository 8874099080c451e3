"""Runs the tools, times commands and prints tables."""

import itertools
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Report = dict[str, Any]
Arrays = dict[str, Any]

ROOT = Path(__file__).parent.parent
UPDATE_DOCS = "GE_UPDATE_DOCS" in os.environ
BIN = Path(os.environ.get("GE_BIN", "target/release")).resolve()
FP16 = ("--precision", "fp16")


@dataclass
class Workload:
    model: Path
    inputs: Path

    def arrays(self) -> Arrays:
        with np.load(self.inputs) as arrays:
            return dict(arrays)


@dataclass
class Cost:
    wall_seconds: float
    cpu_seconds: float


def timed(*command: object) -> Cost:
    """Runs a command that must succeed."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"error: this failed: {' '.join(words)}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime)


def peak_bytes(*command: object) -> int:
    """A command's peak memory. A child inherits its parent's peak, so a small process starts it."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script, *map(str, command)]))


class Ge:
    """The `ge` tool, with a scratch folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.serial = itertools.count()

    def path(self, suffix: str) -> Path:
        return self.folder / f"{next(self.serial)}{suffix}"

    def save(self, arrays: Arrays) -> Path:
        path = self.path(".npz")
        np.savez(path, **arrays)
        return path

    def call(self, *words: object) -> Cost:
        return timed(BIN / "ge", *words)

    def compile(self, workload: Workload, *options: object) -> tuple[Workload, Cost]:
        compiled = self.path(".gom")
        return Workload(compiled, workload.inputs), self.call("compile", workload.model, "-o", compiled, *options)

    def run(self, workload: Workload, *options: object) -> Report:
        path = self.path(".json")
        self.call("run", workload.model, "--inputs", workload.inputs, "--report", path, *options)
        report: Report = json.loads(path.read_text())
        return report


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Prints each row as soon as it is measured, and returns all the text."""
    print()
    text = ""
    for row in itertools.chain([headings, ["---"] * len(headings)], rows):
        line = f"| {' | '.join(map(str, row))} |"
        print(line, flush=True)
        text += line + "\n"
    return text


def update_validation(name: str, text: str) -> None:
    """With GE_UPDATE_DOCS set, replaces the table that follows `<!-- bench: NAME -->` in docs/validation.md."""
    if UPDATE_DOCS:
        page, mark = ROOT / "docs/validation.md", f"<!-- bench: {name} -->\n"
        before, after = page.read_text().split(mark)
        page.write_text(before + mark + text + re.sub(r"\A(\|.*\n)*", "", after))


def mib(count: float) -> str:
    return f"{count / (1 << 20):.2f}"
