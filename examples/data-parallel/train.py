"""Trains a digit classifier on four emulated devices: `python train.py`. It needs ge_npu and torch."""

from collections.abc import Callable, Iterator
from pathlib import Path

import ge_npu
import numpy as np
import torch
from ge_npu.training import DataParallelStep
from torch import nn

DIGITS = Path(__file__).parents[1] / "digits"
DEVICES = 4


class Classifier(nn.Module):
    """It returns its loss, so that the whole step is one graph."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10))

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return nn.functional.cross_entropy(self.layers(images.flatten(1)), labels)


def losses(module: nn.Module, step: Callable[..., torch.Tensor], steps: int = 20) -> Iterator[float]:
    """`step` takes the whole batch, leaves the gradients in the module, and returns the loss."""
    images = torch.from_numpy(np.load(DIGITS / "images.npz")["image"])
    labels = torch.from_numpy(np.load(DIGITS / "expected.npz")["labels"]).long()
    optimiser = torch.optim.SGD(module.parameters(), lr=0.3, momentum=0.9)
    for _ in range(steps):
        optimiser.zero_grad()
        yield step(images, labels).item()
        optimiser.step()


def main() -> None:
    torch.manual_seed(0)
    module = Classifier()
    for index, loss in enumerate(losses(module, DataParallelStep(module, DEVICES))):
        print(f"step {index:2}  loss {loss:.4f}")
    report = ge_npu.last_report()
    step_us, talk = report["run"]["time_us"], report["communication"]
    print(f"A step takes {step_us:.0f} µs, modelled. Collectives take {talk['total_us']:.0f} µs, ", end="")
    print(f"of which {talk['hidden_us']:.0f} µs are hidden.")


if __name__ == "__main__":
    main()
