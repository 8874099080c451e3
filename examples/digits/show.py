"""Draws the first digits above the NPU's predictions: `python show.py OUTPUTS.npz`."""

import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
SHADES = " .:*#"
SHOWN = 8


def main() -> int:
    logits = np.load(sys.argv[1])["logits"]
    images = np.load(HERE / "images.npz")["image"][:SHOWN, 0]
    expected = np.load(HERE / "expected.npz")
    predictions = logits.argmax(1)

    print()
    for rows in np.rint(images * (len(SHADES) - 1)).astype(int).transpose(1, 0, 2):
        print("  ".join("".join(SHADES[shade] for shade in row) for row in rows))
    print("  ".join(f"reads {digit}".center(8) for digit in predictions[:SHOWN]))

    right = int((predictions == expected["labels"]).sum())
    error = float(np.abs(logits - expected["logits"]).max() / np.abs(expected["logits"]).max())
    print(f"\n{right} of {len(logits)} held-out digits are right. The logits are within {error:.0e} of PyTorch's.")
    return int(not error < 1e-4)


if __name__ == "__main__":
    sys.exit(main())
