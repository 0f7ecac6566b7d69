"""Seeded random graphs of every operator that rawburn reads, in the spellings of every opset.

Each step reads the newest map, and perhaps older ones, so every step reaches the output. A step's result is a whole
multiple or fraction of the input's size; only the last may add or lose a border.
"""

import random
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from architectures import gated_block
from graph_builder import END, Array, Graph, Map, Operand, answer

# The last is the newest that ONNX Runtime takes.
OPSETS = range(9, 29)
MAX_CHANNELS = 40
MAX_SIDE = 160
# A divisor's least RMS at any pixel, as a share of its RMS over the map.
DIVISOR_FLOOR = 0.1
# The share of its peak by which rounding to f16 may move a map: well under the error that is allowed.
MAX_ROUNDING = 1.5e-3

T = TypeVar("T")


class Unsuited(Exception):
    """The step does not suit this map or this opset."""


def need(condition: object) -> None:
    if not condition:
        raise Unsuited


def rms(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))


def rounded(values: Array) -> Array:
    return values.astype(np.float16).astype(np.float32)


def picture(rng: np.random.Generator, planes: int, height: int, width: int) -> Array:
    """Noise on a slope, so that both near and far pixels differ."""
    slope = np.add.outer(np.linspace(0, 0.15, height), np.linspace(0, 0.25, width))
    return np.asarray(rng.uniform(-0.05, 0.6, (1, planes, height, width)) + slope, np.float32)


class RandomGraph:
    def __init__(self, seed: int) -> None:
        self.random, self.opset = random.Random(seed), OPSETS[seed % len(OPSETS)]
        self.graph = Graph(self.pick(1, 3, 4, 36, self.width()), seed, self.opset)
        # The sides are multiples of this, and no map is coarser.
        self.grid = self.pick(1, 2, 4, 4, 6, 6, 8, 12)
        cells = self.random.sample(range(4, 6 + 24 // self.grid), 2)
        self.given = picture(self.graph.rng, self.graph.input.channels, *(self.grid * count for count in cells))
        self.maps, self.values = [self.graph.input], {self.graph.input: self.given}

    def build(self) -> onnx.ModelProto:
        count = self.random.randint(4, 14)
        while len(self.maps) <= count:
            last = len(self.maps) == count and self.chance(0.15)
            self.attempt(RandomGraph.border if last else self.random.choices(list(STEPS), list(STEPS.values()))[0])
        return self.graph.model(self.maps[-1], "random")

    def attempt(self, step: Callable[["RandomGraph", Map], Map]) -> None:
        """Keeps a step whose result has a sane size, varies across the picture and is well conditioned."""
        graph, known = self.graph, dict(self.values)
        nodes, weights, graph.scope = len(graph.nodes), len(graph.weights), f"{step.__name__}/"
        try:
            y = step(self, self.maps[-1])
            values = self.value(y)
            need(y.channels <= MAX_CHANNELS and max(values.shape[2:]) <= MAX_SIDE and np.abs(values).max() < 30)
            need(rms(values) > 0.1 and rms(values.std((2, 3))) > 0.1 * rms(values))
            need(np.abs(self.rounded_value(y) - values).max() < MAX_ROUNDING * np.abs(values).max())
            self.maps.append(y)
        except Unsuited:
            del graph.nodes[nodes:], graph.weights[weights:]
            self.values = known

    def pick(self, *options: T) -> T:
        return self.random.choice(options)

    def chance(self, share: float = 0.5) -> bool:
        return self.random.random() < share

    def width(self) -> int:
        return self.pick(8, 16, 24, 32) if self.chance(0.4) else self.random.randint(1, MAX_CHANNELS)

    def channel_axis(self) -> int:
        return self.pick(1, 1, -3) if self.opset >= 11 else 1

    def value(self, x: Map) -> Array:
        if x not in self.values:
            self.values[x] = answer(self.graph.model(x, "part"), self.given)
        return self.values[x]

    def rounded_value(self, x: Map) -> Array:
        """With the input, and the convolutions' weights and results, rounded to f16."""
        model = self.graph.model(x, "part")
        for tensor in model.graph.initializer:
            if len(tensor.dims) == 4:
                tensor.raw_data = rounded(numpy_helper.to_array(tensor)).tobytes()
        for index, node in reversed(list(enumerate(model.graph.node))):
            if node.op_type.startswith("Conv"):
                name, node.output[0] = node.output[0], f"exact{index}"
                down = helper.make_node("Cast", node.output, [f"half{index}"], to=TensorProto.FLOAT16)
                model.graph.node.insert(index + 1, helper.make_node("Cast", down.output, [name], to=TensorProto.FLOAT))
                model.graph.node.insert(index + 1, down)
        return answer(model, rounded(self.given))

    def gain(self, x: Map) -> float:
        return 1 / rms(self.value(x))

    def scale(self, x: Map) -> Fraction:
        return Fraction(self.value(x).shape[2], self.given.shape[2])

    def stride(self, x: Map, *options: int) -> int:
        stride = self.pick(*options)
        need(self.scale(x) * self.grid % stride == 0)
        return stride

    def older(self, x: Map, channels: int | None = None) -> Map:
        """A map of x's size; with other channels than those asked for, through a convolution."""
        y = self.pick(*([y for y in self.maps if y != x and self.scale(y) == self.scale(x)] or [x]))
        return y if y != x and channels in (None, y.channels) else self.project(y, channels or self.width())

    def project(self, x: Map, channels: int) -> Map:
        return x.conv(channels, self.pick(1, 3), gain=self.gain(x), bias=self.chance())

    def fitted(self, x: Map, channels: int) -> Map:
        return x if x.channels == channels else self.project(x, channels)

    def halvable(self, x: Map) -> Map:
        return self.fitted(x, max(16, x.channels + x.channels % 2))

    def divisor(self, x: Map) -> None:
        values = self.value(x)
        need(np.sqrt(np.square(values).mean(1)).min() > DIVISOR_FLOOR * rms(values))

    def pads(self, totals: list[int]) -> list[int]:
        starts = [total // 2 if self.chance(0.6) else self.random.randint(0, total) for total in totals]
        return starts + [total - start for total, start in zip(totals, starts, strict=True)]

    def window(self, *sides: int) -> tuple[list[int], list[int], list[int]]:
        """A kernel, its dilations, and the spans that they give."""
        kernel = [self.pick(*sides)] * 2 if self.chance(0.6) else [self.pick(*sides), self.pick(*sides)]
        dilations = [1, 1] if self.chance(0.75) else self.pick([2, 2], [3, 3], [1, 2], [3, 1])
        return kernel, dilations, [(side - 1) * gap + 1 for side, gap in zip(kernel, dilations, strict=True)]

    def grouped(self, x: Map) -> dict[str, Any]:
        group = self.pick(*(n for n in range(1, x.channels + 1) if x.channels % n == 0)) if self.chance(0.35) else 1
        channels = group * max(1, self.width() // group)
        return {"channels": channels, "group": group, "gain": self.gain(x), "bias": self.chance(0.7)}

    def sides(self, x: Map) -> list[Map]:
        """The height and width, each a list of one, read off the shape."""
        if self.opset >= 15 and self.chance():
            return [x.op("Shape", start=axis, end=axis + 1) for axis in (2, 3)]
        return [x.op("Shape").op("Gather", axis, axis=0).with_lists("Unsqueeze", {"axes": [0]}) for axis in (2, 3)]

    def reshape(self, x: Map, channels: int, *sides: Map | int) -> Map:
        parts: list[Operand] = [side if isinstance(side, Map) else [side] for side in (self.pick(0, -1), *sides)]
        return x.op("Reshape", self.graph.node("Concat", parts, axis=0), channels=channels)

    # The steps.

    def conv(self, x: Map) -> Map:
        stride, (kernel, dilations, spans) = self.stride(x, 1, 1, 1, 2, 2, 3, 4), self.window(1, 2, 3, 3, 4, 5, 7)
        padding: dict[str, Any] = {"dilations": dilations}
        if spans == kernel and min(kernel) >= stride and self.chance(0.3):
            padding = {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
        else:
            padding["pads"] = self.pads([max(0, span - self.random.randint(1, stride)) for span in spans])
        return x.conv(kernel=kernel, stride=stride, **self.grouped(x), **padding)

    def conv_activation(self, x: Map) -> Map:
        y = self.project(x, self.width())
        return self.activation(y.batch_norm() if self.chance(0.3) else y)

    def depthwise(self, x: Map) -> Map:
        channels, kernel, stride = x.channels * self.pick(1, 1, 1, 2), self.pick(3, 3, 5, 7), self.stride(x, 1, 1, 2)
        y = x.conv(channels, kernel, stride, self.gain(x), x.channels, bias=self.chance())
        return self.activation(y) if self.chance() else y

    def conv_transpose(self, x: Map) -> Map:
        stride, (kernel, dilations, spans) = self.pick(1, 2, 2, 2, 3), self.window(1, 2, 2, 3, 4, 5)
        padding: dict[str, Any]
        if spans == kernel and min(kernel) >= stride and self.chance(0.3):
            padding = {"auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
        else:
            extra = [self.random.randint(max(0, stride - span), stride - 1) for span in spans]
            pads = self.pads([span + more - stride for span, more in zip(spans, extra, strict=True)])
            padding = {"pads": pads, "output_padding": extra, "dilations": dilations}
        return x.conv_transpose(kernel=kernel, stride=stride, **self.grouped(x), **padding)

    def one_axis(self, x: Map) -> Map:
        """Down and up again along one axis alone."""
        strides = self.random.sample([1, self.stride(x, 2, 3)], 2)
        return x.conv(self.width(), 3, strides, self.gain(x)).conv_transpose(self.width(), strides, strides)

    def pool(self, x: Map) -> Map:
        stride, (kernel, dilations, spans) = self.stride(x, 1, 2, 2, 2, 3), self.window(2, 2, 3, 3, 4, 5)
        kind = self.pick("MaxPool", "AveragePool")
        need(min(kernel) >= stride and (spans == kernel or self.opset >= (10 if kind == "MaxPool" else 19)))
        more: dict[str, Any] = {"count_include_pad": self.pick(0, 1)} if kind == "AveragePool" else {}
        if spans == kernel and self.chance(0.2):
            more["auto_pad"] = self.pick("SAME_UPPER", "SAME_LOWER")
        else:
            ceil = self.opset >= 10 and self.chance(0.4)
            slack = [self.random.randrange(stride) * (-1 if ceil else 1) for _ in spans]
            pads = self.pads([max(0, span - stride + some) for span, some in zip(spans, slack, strict=True)])
            need(all(pad < side for pad, side in zip(pads, kernel * 2, strict=True)))
            need(all(span <= side for span, side in zip(spans, self.value(x).shape[2:], strict=True)))
            more |= {
                "pads": pads,
                "ceil_mode": 1 if ceil else None,
                "dilations": None if spans == kernel else dilations,
            }
        return x.op(kind, kernel_shape=kernel, strides=[stride] * 2, **more)

    def resize(self, x: Map) -> Map:
        mode, factor = self.pick("nearest", "linear"), self.pick(2, 2, 2, 3, 4)
        if self.opset < 11:
            return x.op("Upsample" if self.opset == 9 else "Resize", [1.0, 1, factor, factor], mode=mode)
        ratio = 1 / self.stride(x, 2, 4) if self.chance(0.25) else float(factor)
        coordinates = ["half_pixel", "pytorch_half_pixel", "asymmetric"] + ["half_pixel_symmetric"] * (self.opset >= 19)
        # With aligned corners, a last bit could decide which pixel is the nearest.
        coordinates += ["align_corners"] if mode == "linear" else ["tf_half_pixel_for_nn"] * (self.opset < 13)
        rounding = self.pick(None, "floor", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        chosen = self.pick(*coordinates)
        # TensorFlow's converter, the one writer of that mode, always rounds down.
        rounding = "floor" if chosen == "tf_half_pixel_for_nn" else rounding
        more = {"mode": mode, "nearest_mode": rounding, "coordinate_transformation_mode": chosen}
        absent = np.zeros(0) if self.opset < 13 else None
        axes = [2, 3] if self.opset >= 18 and self.chance(0.3) else None
        if self.chance():
            return x.op(
                "Resize", absent, [ratio] * 2 if axes else [1, 1, ratio, ratio], channels=x.channels, axes=axes, **more
            )
        sides = [side * factor if ratio > 1 else side / round(1 / ratio) for side in self.sides(x)]
        leading = [] if axes else [x.op("Shape").slice(0, 2, 0)]
        sizes = self.graph.node("Concat", [*leading, *sides], axis=0)
        return x.op("Resize", absent, absent, sizes, channels=x.channels, axes=axes, **more)

    def depth_to_space(self, x: Map) -> Map:
        block, mode = self.pick(2, 2, 3), self.pick("DCR", "CRD")
        channels = max(1, x.channels // block**2)
        x = self.fitted(x, channels * block**2)
        if self.chance(0.6) and (mode == "DCR" or self.opset >= 11):
            return x.depth_to_space(block, mode if self.opset >= 11 else None)
        height, width = self.sides(x)
        if mode == "CRD":
            x = self.reshape(x, channels, channels, block, block, height, width).op(
                "Transpose", perm=[0, 1, 4, 2, 5, 3]
            )
        else:
            x = self.reshape(x, channels, block, block, channels, height, width).op(
                "Transpose", perm=[0, 3, 4, 1, 5, 2]
            )
        return self.reshape(x, channels, channels, height * block, width * block)

    def space_to_depth(self, x: Map) -> Map:
        block = self.stride(x, 2, 2, 3)
        x = self.fitted(x, min(x.channels, MAX_CHANNELS // block**2))
        if self.chance():
            return x.space_to_depth(block)
        (height, width), channels = (side / block for side in self.sides(x)), x.channels * block**2
        # In ONNX's order, or in that of PyTorch's pixel_unshuffle.
        order = self.pick([0, 3, 5, 1, 2, 4], [0, 1, 3, 5, 2, 4])
        x = self.reshape(x, channels, x.channels, height, block, width, block).op("Transpose", perm=order)
        return self.reshape(x, channels, channels, height, width)

    def concat(self, x: Map) -> Map:
        parts = [x, *(self.older(x) for _ in range(self.pick(1, 1, 2)))]
        self.random.shuffle(parts)
        y = parts[0].concat(*parts[1:], axis=self.channel_axis())
        return y if y.channels <= MAX_CHANNELS else self.project(y, self.width())

    def slice(self, x: Map) -> Map:
        start, end = sorted(self.random.sample(range(x.channels + 1), 2))
        end = self.pick(end, end - x.channels or END)
        return x.slice(self.pick(start, start - x.channels), end, self.channel_axis())

    def split(self, x: Map) -> Map:
        if self.chance():
            first, second = self.halvable(x).split()
            return first * (second if self.chance() else second.op("Sigmoid"))
        need(x.channels >= 3)
        cuts = sorted(self.random.sample(range(1, x.channels), self.pick(1, 2)))
        parts = self.random.sample(x.split(*np.diff([0, *cuts, x.channels]).tolist()), 2)
        return self.activation(parts[0]).concat(parts[1])

    def padded(self, x: Map, pads: list[int]) -> Map:
        need(max(pads) < min(self.value(x).shape[2:]))
        mode = self.pick("constant", "reflect", "edge")
        value = self.pick(None, 0.25) if mode == "constant" else None
        if self.opset >= 18 and self.chance(0.3):
            return x.op("Pad", pads, value, [2, 3], mode=mode)
        lists = {"pads": [0, 0, *pads[:2], 0, 0, *pads[2:]]} | ({"value": value} if value else {})
        return x.with_lists("Pad", lists, mode=mode)

    def pad(self, x: Map) -> Map:
        """And an unpadded window that takes the border off again."""
        kernel = [self.pick(2, 3, 3, 5), self.pick(1, 3, 3, 4)]
        y = self.padded(x, self.pads([side - 1 for side in kernel]))
        if self.chance(0.25):
            return y.op(self.pick("MaxPool", "AveragePool"), kernel_shape=kernel)
        return y.conv(kernel=kernel, **self.grouped(x), auto_pad=self.pick("VALID", "NOTSET"))

    def border(self, x: Map) -> Map:
        if self.chance():
            return self.padded(x, [self.pick(1, 2)] * 4)
        return x.conv(self.width(), gain=self.gain(x), pads=[0] * 4)

    def arithmetic(self, x: Map) -> Map:
        kind = self.pick("Add", "Sub", "Mul", "Mul", "Div")
        other: Operand
        if self.chance(0.45):
            shape = self.pick((), (1,), (x.channels, 1, 1), (1, x.channels, 1, 1))
            other = self.graph.rng.uniform(0.5, 1.5, shape) * self.pick(1, 1, -1)
        else:
            y = self.older(x, self.pick(1, x.channels, x.channels))
            y = self.pooled(y) if self.chance(0.2) else y
            other = y.op("Abs") + 0.5 if kind == "Div" else y
        if kind == "Div" and not isinstance(other, Map) and self.chance():
            return self.graph.node(kind, [other, x * x + 0.5])
        return self.graph.node(kind, [other, x] if kind != "Div" and self.chance() else [x, other])

    def activation(self, x: Map) -> Map:
        def clip() -> Map:
            low, high = self.pick((0.0, None), (0.0, 6.0), (-0.3, 0.8), (None, 0.7))
            return x.with_lists("Clip", {"min": low, "max": high})

        def gelu() -> Map:
            if self.opset >= 20:
                return x.op("Gelu", approximate=self.pick(None, "tanh"))
            return x * ((x / 2**0.5).op("Erf") + 1.0) * 0.5

        kinds: list[Callable[[], Map]] = [
            x.relu,
            lambda: x.op("LeakyRelu", alpha=self.pick(None, 0.1, 0.2)),
            lambda: x.op("PRelu", self.graph.rng.uniform(-0.3, 1.2, self.pick((1,), (x.channels, 1, 1)))),
            lambda: x.op("Sigmoid"),
            x.silu,
            lambda: x.op("Tanh"),
            clip,
            gelu,
        ]
        return self.pick(*kinds)()

    def batch_norm(self, x: Map) -> Map:
        return x.batch_norm(epsilon=self.pick(None, 1e-3, 0.1))

    def reduction(self, x: Map) -> Map:
        y = x.reduce(self.pick("ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"), self.channel_axis())
        if self.chance(0.25):
            return y
        return x.concat(y) if self.chance(0.3) else x - y if self.chance() else x * y.op("Sigmoid")

    def normalisation(self, x: Map) -> Map:
        values, epsilon = self.value(x), self.pick(1e-6, 1e-5, 1e-2)
        need(values.std(1).min() > DIVISOR_FLOOR * rms(values))

        def channels_last(kind: str, *weights: Operand) -> Map:
            y = x.op("Transpose", perm=[0, 2, 3, 1]).op(kind, *weights, axis=-1, epsilon=epsilon)
            return y.op("Transpose", perm=[0, 3, 1, 2])

        scale, shift = x.per_channel(0.7, 1.3).ravel(), x.per_channel(-0.2, 0.2).ravel()
        spellings: list[Callable[[], Map]] = [
            lambda: x.layer_norm(epsilon),
            lambda: x * ((x * x).reduce() + epsilon).op("Sqrt").op("Reciprocal"),
            lambda: x / x.reduce("ReduceL2").with_lists("Clip", {"min": epsilon}),
            *[lambda: channels_last("LayerNormalization", scale, shift)] * 2 * (self.opset >= 17),
            *[lambda: channels_last("RMSNormalization", scale)] * 2 * (self.opset >= 23),
        ]
        return self.pick(*spellings)()

    def pooled(self, x: Map) -> Map:
        return x.op("GlobalAveragePool") if self.chance(0.7) else x.with_lists("ReduceMean", {"axes": [2, 3]})

    def channel_attention(self, x: Map) -> Map:
        y = self.pooled(x).conv(self.width(), 1, gain=self.gain(x)).relu()
        return x * y.conv(x.channels, 1).op("Sigmoid")

    def residual(self, x: Map) -> Map:
        y = self.activation(self.project(x, self.width())).conv(x.channels, self.pick(1, 3))
        y = self.graph.node("Add", self.random.sample([x, y], 2))
        return y.relu() if self.chance(0.3) else y

    def down_with_skip(self, x: Map) -> Map:
        stride, channels = self.stride(x, 2), self.width()
        skip = self.fitted(x, channels).pool(self.pick("MaxPool", "AveragePool"))
        return x.conv(channels, self.pick(2, 3), stride, self.gain(x)) + skip

    def up_with_skip(self, x: Map) -> Map:
        skips = [y for y in self.maps if self.scale(y) == 2 * self.scale(x)]
        if not skips:
            skips, x = [x], self.activation(x.conv(self.width(), 2, self.stride(x, 2), self.gain(x)))
        skip = self.pick(*skips)
        return self.graph.node(
            "Add", self.random.sample([x.conv_transpose(skip.channels, bias=self.chance()), skip], 2)
        )

    def gated(self, x: Map) -> Map:
        y = gated_block(x := self.halvable(x), self.gain(x))
        split = next(node for node in reversed(self.graph.nodes) if node.op_type == "Split")
        self.divisor(Map(self.graph, split.output[1], x.channels // 2))
        return y


# How often each is tried.
STEPS: dict[Callable[[RandomGraph, Map], Map], int] = {
    RandomGraph.conv: 7,
    RandomGraph.conv_activation: 3,
    RandomGraph.depthwise: 2,
    RandomGraph.conv_transpose: 4,
    RandomGraph.one_axis: 1,
    RandomGraph.pool: 8,
    RandomGraph.resize: 5,
    RandomGraph.depth_to_space: 2,
    RandomGraph.space_to_depth: 3,
    RandomGraph.concat: 2,
    RandomGraph.slice: 1,
    RandomGraph.split: 2,
    RandomGraph.pad: 2,
    RandomGraph.arithmetic: 5,
    RandomGraph.activation: 3,
    RandomGraph.batch_norm: 1,
    RandomGraph.reduction: 2,
    RandomGraph.normalisation: 4,
    RandomGraph.channel_attention: 1,
    RandomGraph.residual: 2,
    RandomGraph.down_with_skip: 2,
    RandomGraph.up_with_skip: 2,
    RandomGraph.gated: 2,
}
