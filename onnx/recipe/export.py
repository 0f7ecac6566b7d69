#!/usr/bin/env python3
"""Turns the weights that train.py saves into ONNX. Needs numpy and onnx."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

DEPTH = 4


def export(weights: Mapping[str, NDArray[np.float16]]) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    initializers: list[onnx.TensorProto] = []

    def node(op: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [output], name=output, **attributes))
        return output

    def weight(layer: str) -> str:
        name = f"{layer}.weight"
        initializers.append(numpy_helper.from_array(weights[name].astype("f"), name))
        return name

    def conv(layer: str, x: str, k: int = 3) -> str:
        window = {"kernel_shape": [k, k], "pads": [k // 2] * 4, "strides": [1, 1], "dilations": [1, 1]}
        return node("Conv", [x, weight(layer)], layer, group=1, **window)

    def block(name: str, x: str) -> str:
        for i in (0, 2):
            x = node("LeakyRelu", [conv(f"{name}.{i}", x)], f"{name}.{i + 1}", alpha=0.2)
        return x

    sign = node("Sign", ["input"], "sign")
    x = node("Mul", [sign, node("Sqrt", [node("Abs", ["input"], "magnitude")], "sqrt")], "root")
    skips = []
    for level in range(DEPTH):
        skips.append(block(f"down.{level}", x))
        x = node("MaxPool", [skips[-1]], f"pool.{level}", kernel_shape=[2, 2], strides=[2, 2])
    x = block(f"down.{DEPTH}", x)
    for level in range(DEPTH):
        up = node("ConvTranspose", [x, weight(f"up.{level}")], f"up.{level}", kernel_shape=[2, 2], strides=[2, 2])
        x = block(f"merge.{level}", node("Concat", [up, skips.pop()], f"concat.{level}", axis=1))
    x = node("DepthToSpace", [conv("head", x, 1)], "shuffle", blocksize=2, mode="CRD")
    node("Mul", [x, node("Abs", [x], "shuffle_magnitude")], "output")

    inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", 4, "h", "w"])]
    outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["n", 3, "h2", "w2"])]
    graph = helper.make_graph(nodes, "starter", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help="an .npz from train.py")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    onnx.save(export(np.load(args.weights)), args.out)
