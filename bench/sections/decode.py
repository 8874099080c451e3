"""A decode step of SmolLM2-135M in fp16, whose KV cache has an open length."""

from bench.tools import FP16, Ge, Workload, table
from bench.workloads import pretrained


def shortened(ge: Ge, step: Workload, length: int) -> Workload:
    arrays = {name: array[:, :, :length] if array.ndim == 4 else array for name, array in step.arrays().items()}
    arrays["attention_mask"] = arrays["attention_mask"][:, : length + 1]
    return Workload(step.model, ge.save(arrays))


def measure(ge: Ge) -> None:
    step, compiling = ge.compile(pretrained("llama_step"), *FP16)
    print(f"\n`ge compile` takes {compiling.wall_seconds:.2f} s. Each length then runs twice in one process.")

    def row(length: int) -> list[object]:
        run = ge.run(shortened(ge, step, length), "--repeat", 2, "--check", "--cache-dir", ge.folder / "cache")["run"]
        share = run["specialise_ms"] / 1000 / compiling.wall_seconds
        return [length, run["specialised"], f"{run['specialise_ms']:.0f}", f"{share:.2f}", f"{run['time_us']:.0f}"]

    headings = ["Length", "Times compiled", "Specialising, ms", "Share of the first compile", "Modelled µs"]
    table(headings, map(row, (0, 1, 2, 17, 48)))
