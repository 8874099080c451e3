"""Generates text with SmolLM2-135M-Instruct on the emulated NPU, one token at a time.

    make frameworks
    .venv-frameworks/bin/python -m examples.generate.generate "What is the capital of France?"

The model is one decode step, whose KV cache has an open length. It is compiled once, and each length
from zero on is specialised on first use. The first call downloads the weights and exports the step.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import ge_npu
import numpy as np
import transformers

from bench.workloads import SMOLLM, pretrained


class Decoder:
    """Feeds tokens to the compiled step, and carries its cache from one to the next."""

    def __init__(self, step: ge_npu.Model) -> None:
        self.step = step
        self.length = 0
        self.modelled_us = 0.0
        self.cache: dict[str, Any] = {
            name: np.zeros([size if isinstance(size, int) else 0 for size in spec.shape], spec.dtype)
            for name, spec in step.inputs.items()
            if name.startswith("past.")
        }

    def feed(self, token: int) -> int:
        """Returns the likeliest next token."""
        inputs = {
            "input_ids": np.array([[token]], np.int64),
            "attention_mask": np.ones((1, self.length + 1), np.int64),
            "position_ids": np.array([[self.length]], np.int64),
        }
        outputs = self.step.run(inputs | self.cache)
        self.cache = {name: outputs[name.replace("past", "present")] for name in self.cache}
        self.length += 1
        self.modelled_us += self.step.report["run"]["time_us"]
        return int(outputs["logits"].argmax())

    def continuation(self, prompt: list[int], end: int, most: int) -> Iterator[int]:
        for token in prompt[:-1]:
            self.feed(token)
        token = prompt[-1]
        for _ in range(most):
            token = self.feed(token)
            if token == end:
                return
            yield token


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=32, help="the most tokens to generate")
    parser.add_argument("--precision", default="fp16", choices=["origin", "fp16", "bf16"])
    arguments = parser.parse_args()

    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": arguments.question}]
    prompt = tokenizer(tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)).input_ids
    decoder = Decoder(ge_npu.compile(pretrained("llama_step").model, precision=arguments.precision))
    for token in decoder.continuation(prompt, tokenizer.eos_token_id, arguments.tokens):
        print(tokenizer.decode(token), end="", flush=True)
    print(f"\n\n{decoder.length} steps, of {decoder.modelled_us / decoder.length:.0f} modelled µs each")


if __name__ == "__main__":
    main()
