"""SmolLM2-135M from ONNX Runtime's model builder, with a cache of 1,024 tokens on the device."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from bench.limit import decode_limit_us
from bench.tools import Ge, mib, table
from examples.generate.builder import SMOLLM, WEIGHTS, built
from examples.generate.generate import Conversation, LanguageModel, step_inputs

TARGETS = ("ascend310p", "ascend910b4")
CACHE = 1024
PROMPTS = (128, 1000)
STEPS = 9


def median_ms(step: Callable[[], object]) -> float:
    def elapsed() -> float:
        start = time.perf_counter()
        step()
        return 1000 * (time.perf_counter() - start)

    return statistics.median(elapsed() for _ in range(STEPS))


def peer_ms(path: Path, seen: int) -> float:
    """What ONNX Runtime takes for one token, on all threads as the emulator."""
    session = onnxruntime.InferenceSession(path)
    given = step_inputs([7], seen)

    def array(port: Any) -> Any:
        return given[port.name] if port.name in given else np.zeros((1, port.shape[1], seen, 64), np.float32)

    inputs = {port.name: array(port) for port in session.get_inputs()}
    return median_ms(lambda: session.run(None, inputs))


def row(model: LanguageModel, target: str, prompt: int) -> list[object]:
    conversation = Conversation(model)
    conversation.feed(range(100, 100 + prompt))
    host_ms = median_ms(lambda: conversation.feed([7]))
    first_us, step_us = conversation.times_us[:2]
    memory = model.memory
    limit_us = decode_limit_us(model.path, memory["state_bytes"] * prompt / CACHE, target)
    times = [f"{first_us / 1000:.2f}", f"{1e6 / step_us:.0f}", f"{1e6 / limit_us:.0f}"]
    sizes = [mib(memory[f"{part}_bytes"]) for part in ("weights", "state")]
    return [prompt, *times, *sizes, f"{host_ms:.0f}", f"{host_ms / peer_ms(model.path, prompt):.1f}"]


def rows() -> Iterator[list[object]]:
    for target in TARGETS:
        for weights in WEIGHTS:
            model = LanguageModel(built(SMOLLM, weights), CACHE, target)
            yield from ([target, weights, *row(model, target, prompt)] for prompt in PROMPTS)


def measure(ge: Ge) -> None:
    modelled = ["First token, ms", "Tokens a second", "Their limit"]
    host = ["Host ms a token", "Times ONNX Runtime's"]
    table(["Target", "Weights", "Prompt", *modelled, "Weights, MiB", "Cache, MiB", *host], rows())
