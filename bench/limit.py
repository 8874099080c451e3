"""Floors under a model's time, which no code can get below."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from bench.tools import Workload

# From docs/npu.md.
DISPATCH_AND_LAUNCH_US = 14
DRAM_BYTES_PER_US = {"ascend310p": 136 * 1060, "ascend910b4": 642 * 1650}
CUBE_MACS_PER_US = 8 * 16**3 * 1060

Shapes = dict[str, tuple[int, ...]]


def recurrent_macs(node: Any, shapes: Shapes) -> int:
    steps, batch, _ = shapes[node.input[0]]
    return steps * batch * sum(math.prod(shapes[weights]) for weights in node.input[1:3])


def macs(node: Any, shapes: Shapes) -> int:
    """The multiply-adds of a node that the Cube could do, without padding."""

    def size(name: str, axes: slice = slice(None)) -> int:
        return math.prod(shapes[name][axes])

    match node.op_type:
        case "MatMul":
            return size(node.output[0]) * size(node.input[0], slice(-1, None))
        case "Gemm":
            return size(node.input[0]) * size(node.output[0], slice(1, None))
        case "Conv":
            return size(node.output[0]) * size(node.input[1], slice(1, None))
        case "ConvTranspose":
            return size(node.input[0]) * size(node.input[1], slice(1, None))
        case "RNN" | "GRU" | "LSTM":
            return recurrent_macs(node, shapes)
    return 0


def every_value(model: Any, workload: Workload) -> dict[str, Any]:
    """Runs the model, since shape inference gives up on computed shapes. Adds to the model's outputs."""
    graph = model.graph
    results = {output.name for output in graph.output}
    inner = [name for node in graph.node for name in node.output if name and name not in results]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    arrays = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, workload.arrays())
    return {output.name: array for output, array in zip(graph.output, arrays, strict=True)}


def limit_us(workload: Workload) -> float:
    """On ascend310p: a launch, and the slower of the Cube and of DRAM moving weights (in 16 bits) and data once."""
    model = onnx.load(workload.model)
    graph, inputs = model.graph, workload.arrays()
    results = [output.name for output in graph.output]
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    values = every_value(model, workload) | inputs | weights

    # A Gather reads only the rows that it returns.
    touched: Counter[str] = Counter()
    for node in graph.node:
        for position, name in enumerate(filter(None, node.input)):
            touched[name] += values[node.output[0] if (node.op_type, position) == ("Gather", 0) else name].size
    widths = {name: min(2, array.itemsize) for name, array in weights.items()}
    widths |= {name: array.itemsize for name, array in inputs.items()}
    traffic = sum(min(touched[name], values[name].size) * width for name, width in widths.items())
    traffic += sum(values[name].nbytes for name in results)

    shapes = {name: array.shape for name, array in values.items()}
    work = sum(macs(node, shapes) for node in graph.node)
    return float(DISPATCH_AND_LAUNCH_US + max(traffic / DRAM_BYTES_PER_US["ascend310p"], work / CUBE_MACS_PER_US))


def decode_limit_us(path: Path, cache_bytes: float, target: str) -> float:
    """One launch, and then DRAM moving the cache and each matmul's weights (in at most 16 bits) once."""
    graph = onnx.load(path, load_external_data=False).graph
    read = {name for node in graph.node if node.op_type.startswith("MatMul") for name in node.input}
    # An embedding that is also the last layer's weights reaches it through a reshape or a transpose.
    read |= {
        node.input[0] for node in graph.node if node.op_type in ("Reshape", "Transpose") and node.output[0] in read
    }
    weights = [tensor for tensor in graph.initializer if tensor.name in read]
    widths = [min(2, onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize) for tensor in weights]
    traffic = sum(math.prod(tensor.dims) * width for tensor, width in zip(weights, widths, strict=True))
    return float(DISPATCH_AND_LAUNCH_US + (traffic + cache_bytes) / DRAM_BYTES_PER_US[target])
