"""What `ge tune` gains in half a minute, in fp16 on ascend310p."""

from bench.tools import FP16, Ge, table
from bench.workloads import ARCHITECTURES, pretrained

MODELS = ("resnet18", "untrained_mobilenet_v3", "untrained_shufflenet_v2")
BUDGET_SECONDS = 30


def row(ge: Ge, name: str) -> list[object]:
    workload, bank = pretrained(name), ge.path(".json")
    ge.call("tune", workload.model, *FP16, "--inputs", workload.inputs, "--budget", BUDGET_SECONDS, "-o", bank)
    default, tuned = (ge.run(workload, *FP16, *more)["run"]["time_us"] for more in ([], ["--tuning", bank]))
    return [ARCHITECTURES[name], f"{default:.1f}", f"{tuned:.1f}", f"{1 - tuned / default:.1%}"]


def measure(ge: Ge) -> None:
    table(["Model", "Modelled, µs", "Tuned", "Gain"], (row(ge, name) for name in MODELS))
