"""Fusion on and off, on ascend310p in fp16."""

from bench.tools import FP16, Ge, mib, table
from bench.workloads import MODELS, pretrained


def row(ge: Ge, name: str) -> list[object]:
    reports = [ge.run(pretrained(name), *FP16, "--check", *off) for off in ([], ["--no-fuse"])]
    return [
        name,
        reports[0]["source_nodes"],
        *(len(report["tasks"]) for report in reports),
        *(mib(report["run"]["gm_bytes"]) for report in reports),
        *(f"{report['run']['time_us']:.0f}" for report in reports),
    ]


def measure(ge: Ge) -> None:
    headings = ["Model", "Nodes", "Kernels", "unfused", "GM traffic, MiB", "unfused", "Modelled µs", "unfused"]
    table(headings, (row(ge, name) for name in (*MODELS, "llama")))
