"""`write_onnx.py TEST PREFIX OUTPUT` writes the model that the lines of a test with that prefix describe.

PREFIX: input x f32 2,3
PREFIX: weight w u8 3,4
PREFIX: y = com.microsoft/Op x _ w axis=1 alpha=0.5 shape=2,3,
PREFIX: output y
"""

import math
import random
import struct
import sys
from pathlib import Path

OPSET = 21
TYPES = {"f32": 1, "u8": 2, "i32": 6}


def varint(number: int) -> bytes:
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def field(number: int, *values: int | float | str | bytes) -> bytes:
    def encode(value: int | float | str | bytes) -> bytes:
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        if isinstance(value, float):
            return varint(number << 3 | 5) + struct.pack("<f", value)
        content = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(content)) + content

    return b"".join(map(encode, values))


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",") if word]


def attribute(text: str) -> bytes:
    name, value = text.split("=")
    if "," in value:
        return field(1, name) + field(20, 7) + field(8, *numbers(value))
    if "." in value:
        return field(1, name) + field(20, 1) + field(2, float(value))
    return field(1, name) + field(20, 2) + field(3, int(value))


def part_of_graph(words: list[str]) -> bytes:
    match words:
        case ["input", name, dtype, shape]:
            sizes = field(1, *(field(1, size) for size in numbers(shape)))
            return field(11, field(1, name) + field(2, field(1, field(1, TYPES[dtype]) + field(2, sizes))))
        case ["weight", name, dtype, shape]:
            count = math.prod(numbers(shape))
            floats = struct.pack(f"<{count}f", *(random.uniform(-0.2, 0.2) for _ in range(count)))
            data = floats if dtype == "f32" else random.randbytes(count)
            return field(5, field(1, *numbers(shape)) + field(2, TYPES[dtype]) + field(8, name) + field(9, data))
        case ["output", *names]:
            return field(12, *(field(1, name) for name in names))
    outputs, (op, *rest) = words[: words.index("=")], words[words.index("=") + 1 :]
    domain, _, op_type = op.rpartition("/")
    wiring = field(1, *(word.strip("_") for word in rest if "=" not in word))
    wiring += field(2, *(word.strip("_") for word in outputs))
    attributes = field(5, *(attribute(word) for word in rest if "=" in word))
    return field(1, wiring + field(4, op_type) + attributes + field(7, domain))


def main(test: str, prefix: str, output: str) -> None:
    random.seed(0)
    lines = [line.split() for line in Path(test).read_text().splitlines()]
    graph = b"".join(part_of_graph(words[1:]) for words in lines if words[:1] == [f"{prefix}:"])
    Path(output).write_bytes(field(1, 10) + field(7, graph) + field(8, field(2, OPSET)))


if __name__ == "__main__":
    main(*sys.argv[1:])
