"""What --profile adds to the wall time of `ge run`, on a compiled ResNet-50."""

from bench.tools import Ge, table
from bench.workloads import pretrained


def measure(ge: Ge) -> None:
    compiled, _ = ge.compile(pretrained("resnet50"))

    def seconds(*options: object) -> float:
        return min(ge.call("run", compiled.model, "--inputs", compiled.inputs, *options).wall_seconds for _ in range(3))

    plain, profiled = seconds(), seconds("--profile", ge.folder / "profile")
    table(["Plain, s", "Profiled, s", "Ratio"], [[f"{plain:.2f}", f"{profiled:.2f}", f"{profiled / plain:.2f}"]])
