"""Writes layer.onnx, the model of the walkthrough: one Conv, BatchNormalization and Relu."""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def main() -> None:
    random = np.random.default_rng(0)
    weights = {
        "w": random.normal(0, 0.1, (32, 16, 3, 3)),
        "scale": random.uniform(0.5, 1.5, 32),
        "bias": random.normal(0, 0.1, 32),
        "mean": random.normal(0, 0.1, 32),
        "variance": random.uniform(0.5, 1.5, 32),
    }
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["sums"], "conv", pads=[1, 1, 1, 1]),
        helper.make_node("BatchNormalization", ["sums", "scale", "bias", "mean", "variance"], ["normal"], "norm"),
        helper.make_node("Relu", ["normal"], ["y"], "relu"),
    ]
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 16, 8, 8])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 32, 8, 8])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, Path(__file__).with_name("layer.onnx"))


if __name__ == "__main__":
    main()
