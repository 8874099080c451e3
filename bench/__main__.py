"""Prints the figures of docs/performance.md and docs/validation.md as Markdown: `python -m bench [SECTION...]`."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from bench import sections
from bench.tools import Ge


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(sections.__path__)]
    chosen = sys.argv[1:] or known
    if unknown := [name for name in chosen if name not in known]:
        sys.exit(f"error: there is no section {', '.join(unknown)}\n  help: choose from {', '.join(known)}")
    for name in chosen:
        section = importlib.import_module(f"{sections.__name__}.{name}")
        print(f"\n## {name}: {section.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            section.measure(Ge(Path(folder)))


if __name__ == "__main__":
    main()
