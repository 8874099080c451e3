"""Varies keys of a target, one at a time, and plots a model's modelled time against each.

    python examples/sweep/sweep.py --plot sweep.svg --vary dram_rate=34,68,136,272 --vary cores=2,4,8,16 \\
        -- resnet18.onnx --precision fp16

What follows `--` goes to `ge run`, which must be on the PATH. The model is compiled anew for each chip,
so the tile search adapts to it. The times are printed as CSV, and `--plot` needs matplotlib.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

USUAL = ["dram_rate=34,68,136,272,544", "cores=2,4,8,16", "gm_miss_latency=150,300,600,1200", "launch_us=0,1,2,4"]

# For each key, the time in microseconds at each of its values.
Curves = dict[str, dict[float, float]]


def key_and_values(text: str) -> tuple[str, list[float]]:
    key, _, values = text.partition("=")
    try:
        return key.strip(), sorted({float(value) for value in values.split(",")})
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like dram_rate=68,136") from None


def modelled_us(base: str, key: str, value: float, run_arguments: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        target, report = Path(folder, "target.toml"), Path(folder, "report.json")
        target.write_text(f"version = 2\nbase = {json.dumps(base)}\n{json.dumps(key)} = {value:.15g}\n")
        command = ["ge", "run", *run_arguments, "--check", "--target", str(target), "--report", str(report)]
        try:
            ran = subprocess.run(command, capture_output=True, text=True, check=False)
        except FileNotFoundError:
            sys.exit("error: `ge` is not on the PATH\n  help: run `make build`, and add target/release to it")
        if ran.returncode:
            sys.exit(f"with {key} = {value:g}:\n{ran.stderr.rstrip()}")
        return float(json.loads(report.read_text())["run"]["time_us"])


def plot(curves: Curves, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(1 + 3 * len(curves), 3), layout="constrained")
    (panels,) = figure.subplots(1, len(curves), sharey=True, squeeze=False)
    for panel, (key, curve) in zip(panels, curves.items(), strict=True):
        panel.plot(list(curve), list(curve.values()), marker="o")
        panel.set_xlabel(key)
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("modelled time, µs")
    panels[0].set_ylim(0, 1.1 * max(max(curve.values()) for curve in curves.values()))
    figure.suptitle(title)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--base", default="ascend310p", help="the built-in target to start from")
    parser.add_argument("--vary", action="append", type=key_and_values, metavar="KEY=A,B,...", help="may be repeated")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="an .svg, .png or .pdf to write")
    parser.add_argument("run_arguments", nargs="+", metavar="MODEL", help="and any options for `ge run`")
    options = parser.parse_args()

    curves: Curves = {}
    print("key,value,time_us")
    for key, values in options.vary or map(key_and_values, USUAL):
        for value in values:
            time_us = modelled_us(options.base, key, value, options.run_arguments)
            curves.setdefault(key, {})[value] = time_us
            print(f"{key},{value:.15g},{time_us:.3f}", flush=True)
    if options.plot:
        plot(curves, f"{Path(options.run_arguments[0]).name} on {options.base}", options.plot)


if __name__ == "__main__":
    main()
