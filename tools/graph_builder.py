"""Builds ONNX graphs with seeded random weights, each operator spelt as the chosen opset wants it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[np.float32]
Pair = int | Sequence[int]

# The end of a slice that has none.
END = 2**63 - 1
# For the operators whose lists were attributes once: the opset from which they are inputs.
INPUTS_SINCE = {"Slice": 10, "Pad": 11, "Clip": 11, "Split": 13, "Unsqueeze": 13, "ReduceSum": 13} | dict.fromkeys(
    ["ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2"], 18
)


def pair(value: Pair) -> list[int]:
    return [value, value] if isinstance(value, int) else list(value)


def answer(model: onnx.ModelProto, x: Array) -> Array:
    """ONNX Runtime's, node by node: its fusions are no part of the specification."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    y: Array = session.run(None, {session.get_inputs()[0].name: x})[0]
    return y


@dataclass(frozen=True)
class Map:
    """A tensor of a graph. Its methods and its arithmetic add nodes."""

    graph: Graph
    name: str
    channels: int

    def op(self, kind: str, *others: Operand, channels: int | None = None, **attributes: Any) -> Map:
        return self.graph.node(kind, [self, *others], channels, **attributes)

    def __add__(self, other: Operand) -> Map:
        return self.op("Add", other)

    def __sub__(self, other: Operand) -> Map:
        return self.op("Sub", other)

    def __mul__(self, other: Operand) -> Map:
        return self.op("Mul", other)

    def __truediv__(self, other: Operand) -> Map:
        return self.op("Div", other)

    def relu(self) -> Map:
        return self.op("Relu")

    def silu(self) -> Map:
        return self * self.op("Sigmoid")

    def signed_root(self) -> Map:
        return self.op("Sign") * self.op("Abs").op("Sqrt")

    def conv(
        self, channels: int, kernel: Pair = 3, stride: Pair = 1, gain: float = 1, group: int = 1, **attributes: Any
    ) -> Map:
        """Multiplies the RMS by about `gain`. Odd kernels are padded, unless `pads` or `auto_pad` say otherwise."""
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [(side - 1) // 2 for side in pair(kernel)] * 2)
        shape = (channels, self.channels // group, *pair(kernel))
        return self.weighted("Conv", channels, shape, gain / np.prod(shape[1:]) ** 0.5, stride, group, **attributes)

    def conv_transpose(
        self, channels: int, kernel: Pair = 2, stride: Pair = 2, gain: float = 1, group: int = 1, **attributes: Any
    ) -> Map:
        shape = (self.channels, channels // group, *pair(kernel))
        deviation = gain / (self.channels // group * max(1, np.prod(pair(kernel)) / np.prod(pair(stride)))) ** 0.5
        return self.weighted("ConvTranspose", channels, shape, deviation, stride, group, **attributes)

    def weighted(
        self, kind: str, channels: int, shape: Sequence[int], deviation: float, stride: Pair, group: int, **more: Any
    ) -> Map:
        rng = self.graph.rng
        biases = [rng.normal(0, 0.05, channels)] if more.pop("bias", self.graph.biases) else []
        more |= {"kernel_shape": shape[2:], "strides": pair(stride), "group": group}
        return self.op(kind, rng.normal(0, deviation, shape), *biases, channels=channels, **more)

    def batch_norm(self, **attributes: Any) -> Map:
        scale, variance = self.graph.rng.uniform(0.7, 1.3, (2, self.channels))
        shift, mean = self.graph.rng.normal(0, 0.1, (2, self.channels))
        return self.op("BatchNormalization", scale, shift, mean, variance, **attributes)

    def pool(self, kind: str, side: int = 2) -> Map:
        return self.op(kind, kernel_shape=[side, side], strides=[side, side])

    def depth_to_space(self, block: int, mode: str | None = "CRD") -> Map:
        return self.op("DepthToSpace", channels=self.channels // block**2, blocksize=block, mode=mode)

    def space_to_depth(self, block: int) -> Map:
        return self.op("SpaceToDepth", channels=self.channels * block**2, blocksize=block)

    def concat(self, *others: Map, axis: int = 1) -> Map:
        return self.op("Concat", *others, channels=sum(x.channels for x in (self, *others)), axis=axis)

    def with_lists(self, kind: str, lists: dict[str, Any], channels: int | None = None, **attributes: Any) -> Map:
        """`lists` are inputs, in their order, or in an older opset attributes."""
        if self.graph.opset < INPUTS_SINCE[kind]:
            return self.op(kind, channels=channels, **lists, **attributes)
        return self.op(kind, *lists.values(), channels=channels, **attributes)

    def slice(self, start: int, end: int, axis: int = 1) -> Map:
        """Over the channels."""
        lists = {"starts": [start], "ends": [end], "axes": [axis]}
        return self.with_lists("Slice", lists, len(range(self.channels)[start:end]))

    def crop(self, margin: int) -> Map:
        return self.with_lists("Slice", {"starts": [margin] * 2, "ends": [-margin] * 2, "axes": [2, 3]})

    def split(self, *sizes: int) -> list[Map]:
        """Over the channels; with no sizes, in halves."""
        if sizes:
            first = self.with_lists("Split", {"split": list(sizes)}, axis=1)
        else:
            first = self.op("Split", axis=1, num_outputs=2 if self.graph.opset >= 18 else None)
        parts = [Map(self.graph, f"{first.name}.{i}", size) for i, size in enumerate(sizes or pair(self.channels // 2))]
        self.graph.nodes[-1].output[:] = [part.name for part in parts]
        return parts

    def reduce(self, kind: str = "ReduceMean", axis: int = 1) -> Map:
        """Over the channels."""
        return self.with_lists(kind, {"axes": [axis]}, 1, keepdims=1)

    def layer_norm(self, epsilon: float = 1e-6) -> Map:
        """Over the channels, at each pixel."""
        centred = self - self.reduce()
        unit = centred / (centred.op("Pow", 2.0).reduce() + epsilon).op("Sqrt")
        return unit * self.per_channel(0.7, 1.3) + self.per_channel(-0.1, 0.1)

    def per_channel(self, low: float, high: float) -> NDArray[np.float64]:
        return self.graph.rng.uniform(low, high, (1, self.channels, 1, 1))


# None is an optional input that is left out.
Operand = Map | ArrayLike | None


class Graph:
    """One input with dynamic sides, and one output."""

    def __init__(self, planes: int, seed: int = 0, opset: int = 20, biases: bool = True) -> None:
        self.rng, self.opset, self.biases = np.random.default_rng(seed), opset, biases
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.input = Map(self, "input", planes)
        # Begins the names of new nodes.
        self.scope = ""

    def name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, Map):
            return operand.name if operand else ""
        values = np.asarray(operand)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(values, f"constant{len(self.weights)}"))
        return f"constant{len(self.weights) - 1}"

    def node(self, kind: str, inputs: Sequence[Operand], channels: int | None = None, **attributes: Any) -> Map:
        """By default the result has as many channels as the widest input. Attributes that are None are left out."""
        name = f"{self.scope}{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [self.name_of(x) for x in inputs], [name], name, **attributes))
        return Map(self, name, channels or max(x.channels for x in inputs if isinstance(x, Map)))

    def model(self, output: Map, name: str) -> onnx.ModelProto:
        given = helper.make_tensor_value_info("input", TensorProto.FLOAT, ["n", self.input.channels, "h", "w"])
        made = helper.make_tensor_value_info(output.name, TensorProto.FLOAT, ["n", output.channels, "rows", "columns"])
        opsets = [helper.make_opsetid("", self.opset)]
        graph = helper.make_graph(self.nodes, name, [given], [made], self.weights)
        return helper.make_model(graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets))
