"""Checks that the `console` blocks of a page show what their commands print.

    python3 test/docs/listings.py [--update] docs/walkthrough.md

The commands run in order, in an empty folder that links to the repository's examples. The tools must
be on the PATH. With --update, the page is rewritten instead.
"""

import argparse
import difflib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)", re.MULTILINE)


def transcript(block: str, folder: Path) -> str:
    text = ""
    for command in COMMAND.findall(block):
        done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
        if done.returncode != 0 or "error" in done.stderr:
            sys.exit(f"`{command}` failed:\n{done.stderr}")
        text += f"$ {command}\n{done.stdout}"
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true")
    parser.add_argument("page", type=Path)
    arguments = parser.parse_args()
    written = arguments.page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "examples").symlink_to(Path(__file__).resolve().parents[2] / "examples")
        actual = BLOCK.sub(lambda block: transcript(block[0], folder), written)
    if arguments.update:
        arguments.page.write_text(actual, encoding="utf-8")
    elif actual != written:
        sys.stdout.writelines(difflib.unified_diff(written.splitlines(True), actual.splitlines(True)))
        sys.exit(f"{arguments.page} is out of date: run this script with --update, and reread the page")


if __name__ == "__main__":
    main()
