"""Writes an npz whose array has a sound header, and a damaged last byte."""

import io
import sys
import zipfile
from pathlib import Path

header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (2000, 1, 8, 8)}\n"
data = bytes(2000 * 64 * 4 - 4) + b"last"
buffer = io.BytesIO()
with zipfile.ZipFile(buffer, "w") as archive:
    archive.writestr("image.npy", b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data)
Path(sys.argv[1]).write_bytes(buffer.getvalue().replace(b"last", b"lost"))
