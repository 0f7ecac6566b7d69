#!/usr/bin/env python3
"""Turns a shipped model's weights into ONNX that stores them in f16 and computes in f32. Needs numpy and onnx."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

DEPTH = 4
LICENCE = "MIT OR Apache-2.0"

Weights = Mapping[str, NDArray[np.floating[Any]]]


def read(path: Path) -> Weights:
    """An .npz file, or the f32 safetensors that `rawburn train` writes."""
    if path.suffix == ".npz":
        return dict(np.load(path))
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    metadata = header.pop("__metadata__", {})
    if metadata.get("rawburn.root") != "true" or json.loads(metadata["rawburn"])["licence"] != LICENCE:
        raise SystemExit(f"{path} was not trained from a shipped model, whose graph and licence this would give it")
    return {
        name: np.frombuffer(content[start:][slice(*entry["data_offsets"])], "<f4").reshape(entry["shape"])
        for name, entry in header.items()
    }


def export(weights: Weights, name: str) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    initializers: list[onnx.TensorProto] = []

    def node(op: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [output], name=output, **attributes))
        return output

    def weight(layer: str) -> str:
        stored = f"{layer}.weight"
        initializers.append(numpy_helper.from_array(weights[stored].astype(np.float16), stored))
        return node("Cast", [stored], f"{stored}.f32", to=TensorProto.FLOAT)

    def conv(layer: str, x: str, k: int = 3) -> str:
        window = {"kernel_shape": [k, k], "pads": [k // 2] * 4, "strides": [1, 1], "dilations": [1, 1]}
        return node("Conv", [x, weight(layer)], layer, group=1, **window)

    def block(stage: str, x: str) -> str:
        for i in (0, 2):
            x = node("LeakyRelu", [conv(f"{stage}.{i}", x)], f"{stage}.{i + 1}", alpha=0.2)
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
    x, planes, sides = conv("head", x, 1), weights["down.0.0.weight"].shape[1], ["h", "w"]
    if planes == 4:
        x, sides = node("DepthToSpace", [x], "shuffle", blocksize=2, mode="CRD"), ["h2", "w2"]
    node("Mul", [x, node("Abs", [x], "shuffle_magnitude")], "output")

    if unused := weights.keys() - {tensor.name for tensor in initializers}:
        raise SystemExit(f"the shipped graph has no place for {min(unused)}")

    inputs = [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", planes, "h", "w"])]
    outputs = [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["n", 3, *sides])]
    graph = helper.make_graph(nodes, name, inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    manifest = {"version": 1, "name": name, "licence": LICENCE, "colour_space": "camera", "scale": 1}
    model.metadata_props.add(key="rawburn", value=json.dumps(manifest))
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path, help=".safetensors from `rawburn train`, or .npz from starter.py")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    onnx.save(export(read(args.weights), f"rawburn-{args.out.stem}"), args.out)
