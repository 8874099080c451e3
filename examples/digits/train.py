"""Trains the demo's model, and writes it beside this file with the digits that it never saw.

The data is UCI's "Optical Recognition of Handwritten Digits", as scikit-learn ships it.
Run it with the packages of third_party/requirements-frameworks.txt.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).parent
HELD_OUT = 200
EPOCHS = 30


class Digits(nn.Module):
    """A ResNet in small: a stem, one residual block, pooling and a linear head."""

    def __init__(self, width: int = 16) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
        self.block = nn.Sequential(nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width))
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Linear(width * 4 * 4, 10)

    def forward(self, image: Tensor) -> Tensor:
        features = self.stem(image)
        features = torch.relu(features + self.block(features))
        logits: Tensor = self.head(self.pool(features).flatten(1))
        return logits


def train(images: Tensor, labels: Tensor) -> Digits:
    model = Digits()
    optimiser = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(64):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimiser.step()
    model.eval()
    return model


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    order = torch.randperm(len(data.target))
    images = torch.from_numpy(data.images / 16).float()[order, None]
    labels = torch.from_numpy(data.target)[order]
    model = train(images[HELD_OUT:], labels[HELD_OUT:])

    images, labels = images[:HELD_OUT], labels[:HELD_OUT]
    torch.onnx.export(
        model,
        (images,),
        HERE / "digits.onnx",
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        do_constant_folding=False,  # Leaves BatchNorm for GE to fold.
        dynamo=False,
    )
    logits = model(images).detach()
    np.savez_compressed(HERE / "images.npz", image=images.numpy())
    np.savez_compressed(HERE / "expected.npz", logits=logits.numpy(), labels=labels.numpy())
    print(f"{int((logits.argmax(1) == labels).sum())} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
