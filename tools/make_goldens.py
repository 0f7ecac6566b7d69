#!/usr/bin/env python3
"""Writes tests/goldens: small networks, inputs, and ONNX Runtime's outputs for them.

Each NAME.onnx has one or more pairs NAME.CASE.in.npy and NAME.CASE.out.npy. The pairs named shipped belong to
onnx/bayer.onnx. Needs numpy, onnx and onnxruntime.
"""

import argparse
import zlib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from make_unet import build

ROOT = Path(__file__).resolve().parent.parent
# 13 stops under white, where 14-bit data has two counts left.
DARK = 2.0**-13

# A case's height and width in cells, and its white level.
Case = tuple[int, int, float]


def picture(seed: str, planes: int, height: int, width: int, white: float) -> NDArray[np.float32]:
    """A noisy ramp from black, with its negative values, and a clipped patch."""
    rng = np.random.default_rng(zlib.crc32(seed.encode()))
    ramp = np.linspace(0, 0.9, width) ** 2 * rng.uniform(0.4, 1, (1, planes, 1, 1))
    values = ramp + rng.normal(0, 0.03, (1, planes, height, width))
    values[..., height // 4 : height // 2, width // 4 : width // 2] = 1
    return np.asarray(values * white, np.float32)


def without_biases(model: onnx.ModelProto) -> onnx.ModelProto:
    """Biases would drown a dark input."""
    for node in model.graph.node:
        del node.input[2:]
    for tensor in [tensor for tensor in model.graph.initializer if tensor.name.endswith(".bias")]:
        model.graph.initializer.remove(tensor)
    return model


def in_another_dialect(model: onnx.ModelProto) -> onnx.ModelProto:
    """Another network of the family, with the other choice wherever exporters differ."""
    graph = model.graph
    for index, node in enumerate(graph.node):
        if node.op_type == "Concat":
            node.input.reverse()
        elif node.op_type == "DepthToSpace":
            del node.attribute[:]
            node.attribute.append(helper.make_attribute("blocksize", 2))  # DCR is the default
        elif node.op_type == "LeakyRelu" and index % 3:
            del node.attribute[:]  # the default slope, 0.01
            node.op_type = "Relu" if index % 3 == 1 else "LeakyRelu"
        elif node.op_type == "Conv":
            del node.attribute[:]
            node.attribute.append(helper.make_attribute("auto_pad", "SAME_UPPER"))

    tensors = [(tensor.name, numpy_helper.to_array(tensor)) for tensor in graph.initializer]
    del graph.initializer[:]
    for index, (name, values) in enumerate(tensors):
        stored, half, raw = f"{name}.stored", index % 3 == 0, index % 4 < 2
        values = values.astype(np.float16 if half else np.float32)
        kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
        tensor = helper.make_tensor(stored, kind, values.shape, values.tobytes() if raw else values.ravel(), raw)
        if index % 5:
            graph.initializer.append(tensor)
        else:
            graph.node.append(helper.make_node("Constant", [], [stored], value=tensor))
        cast = helper.make_node("Cast", [stored], [name], to=TensorProto.FLOAT)
        graph.node.append(cast if half else helper.make_node("Identity", [stored], [name]))
    graph.node.reverse()
    return model


def networks() -> dict[str, tuple[onnx.ModelProto, dict[str, Case]]]:
    return {
        "shipped": (
            onnx.load(ROOT / "onnx/bayer.onnx"),
            {"wide": (16, 48, 1), "tall": (32, 16, 1), "dark": (16, 16, DARK)},
        ),
        "depth0-width48": (build(48, 0, side=None, seed=1), {"odd": (9, 19, 1), "cell": (1, 1, 1)}),
        "depth2-width12": (build(12, 2, side=None, seed=2), {"wide": (12, 36, 1), "tall": (20, 4, 1)}),
        "linear-fixed": (build(4, 1, linear=True, side=18, seed=3), {"square": (18, 18, 1)}),
        "gain1e6": (build(4, 3, gain=1e6, side=24, seed=4), {"square": (24, 24, 1)}),
        "linear-gain3e9": (
            build(4, 2, linear=True, gain=3e9, side=None, seed=5),
            {"wide": (12, 28, 1), "dark": (12, 12, DARK)},
        ),
        "unbiased-gain1e6": (
            without_biases(build(4, 2, gain=1e6, side=None, seed=6)),
            {"bright": (8, 12, 1), "dark": (8, 12, DARK)},
        ),
        "dialect": (in_another_dialect(build(4, 2, side=None, seed=7)), {"wide": (12, 20, 1)}),
    }


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, (model, cases) in networks().items():
        if name != "shipped":
            onnx.save(model, folder / f"{name}.onnx")
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        planes = session.get_inputs()[0].shape[1]
        for case, (height, width, white) in cases.items():
            values = picture(f"{name}.{case}", planes, height, width, white)
            np.save(folder / f"{name}.{case}.in.npy", values)
            np.save(folder / f"{name}.{case}.out.npy", session.run(None, {"input": values})[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "tests/goldens")
    write(parser.parse_args().folder)
