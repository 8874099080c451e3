"""Whole models in fp16 on the modelled ascend310p, beside the vendor's compiler on a real 310P3."""

from bench.tools import FP16, Ge, table, update_validation
from bench.workloads import ARCHITECTURES, pretrained

# Each model's µs at batch 1 according to the READMEs of Ascend/ModelZoo-PyTorch.
REAL_CHIP = {
    "resnet18": 349,
    "untrained_mobilenet_v3": 445,
    "untrained_shufflenet_v2": 491,
    "untrained_resnext50": 671,
    "untrained_efficientnet_b0": 803,
    "untrained_inception_v3": 910,
    "untrained_densenet121": 920,
    "untrained_xception": 1251,
    "bert": 2066,
    "vit": 2924,
    "untrained_swin_t": 2944,
}


def row(ge: Ge, name: str) -> list[object]:
    title, real = ARCHITECTURES[name], REAL_CHIP[name]
    report = ge.run(pretrained(name), *FP16, "--check")
    ours = report["run"]["time_us"]
    return [title, len(report["tasks"]), f"{ours:.0f}", real, f"{ours / real:.2f}"]


def measure(ge: Ge) -> None:
    headings = ["Model", "Tasks", "Modelled, µs", "Real 310P3, µs", "Ratio"]
    update_validation("models", table(headings, (row(ge, name) for name in REAL_CHIP)))
