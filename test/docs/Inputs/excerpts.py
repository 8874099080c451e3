"""Checks that the docs' excerpts still stand in the files that they name."""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])
excerpts = [
    (page.name, path, text)
    for page in sorted((root / "docs").glob("*.md"))
    for path, text in re.findall(r"<!-- from (\S+) -->\n```\w*\n(.*?)```", page.read_text(), re.DOTALL)
]
assert excerpts, "the docs have no excerpts"
stale = [f"{page}: {path}" for page, path, text in excerpts if text not in (root / path).read_text()]
assert not stale, f"these excerpts differ from their files: {stale}"
