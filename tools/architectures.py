#!/usr/bin/env python3
"""Writes a well-known denoising architecture as ONNX, with seeded random weights. Needs numpy, onnx and onnxruntime."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx

from graph_builder import Graph, Map

# Makes up for what a ReLU takes of the RMS.
RELU_GAIN = 2**0.5


def conv_relu(x: Map, *widths: int, **attributes: Any) -> Map:
    for width in widths:
        x = x.conv(width, gain=RELU_GAIN, **attributes).relu()
    return x


def plain_stack(x: Map, width: int, depth: int, outputs: int) -> Map:
    x = conv_relu(x, width)
    for _ in range(depth - 2):
        x = x.conv(width, gain=RELU_GAIN, bias=False).batch_norm().relu()
    return x.conv(outputs, gain=0.5)


def dncnn(width: int = 64, depth: int = 20) -> Map:
    """The colour network, which predicts the noise."""
    x = Graph(3).input
    return x - plain_stack(x, width, depth, 3)


def ffdnet(width: int = 96, depth: int = 12) -> Map:
    """The colour network. Its map of the noise level is the input's fourth plane."""
    rgb, level = Graph(4).input.split(3, 1)
    return plain_stack(rgb.space_to_depth(2).concat(level.pool("AveragePool")), width, depth, 12).depth_to_space(2)


def oidn(width: int = 32) -> Map:
    """Open Image Denoise's U-Net, for colour alone."""
    unit, skips = width // 2, [Graph(3).input]
    x = conv_relu(skips[0], width)
    for units in 2, 3, 4, 5:
        skips.append(x := conv_relu(x, units * unit).pool("MaxPool"))
    x = conv_relu(skips.pop(), 6 * unit, 6 * unit)
    for first, second in (7, 7), (6, 6), (4, 4), (4, 2):
        x = x.op("Resize", None, [1.0, 1, 2, 2], coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        x = conv_relu(x.concat(skips.pop()), first * unit, second * unit)
    return x.conv(3)


def pmrid(width: int = 16, blocks: Sequence[int] = (2, 2, 4, 4)) -> Map:
    def separable(x: Map, channels: int, kernel: int = 3, stride: int = 1, gain: float = 1) -> Map:
        return x.conv(x.channels, kernel, stride, group=x.channels, bias=False).conv(channels, 1, gain=gain)

    def encode(x: Map, channels: int, stride: int) -> Map:
        y = separable(separable(x, channels // 4, 5, stride).relu(), channels, 5, gain=0.7)
        return (y + (x if stride == 1 else separable(x, channels, 3, stride))).relu()

    def decode(x: Map) -> Map:
        return separable(separable(x, x.channels).relu(), x.channels) + x

    planes, skips = Graph(4).input, []
    x = conv_relu(planes, width)
    for level, count in enumerate(blocks):
        skips.append(x)
        for index in range(count):
            x = encode(x, 4 * width << level, 1 if index else 2)
    x = separable(x, 4 * width).relu()
    for channels in 4 * width, 2 * width, 2 * width, width:
        x = decode(x).conv_transpose(channels) + separable(skips.pop(), channels).relu()
    return planes + decode(x).conv(4, gain=0.5)


def demosaicnet(width: int = 64, depth: int = 15) -> Map:
    """For a Bayer mosaic spread over three planes. Unpadded: it loses 2 * depth + 1 pixels at each edge."""
    mosaic = Graph(3).input
    x = conv_relu(mosaic.conv(4, 2, 2), *[width] * (depth - 1), 2 * width, pads=[0] * 4)
    x = (x.slice(0, width) * x.slice(width, 2 * width)).conv(12, 1).conv_transpose(3, group=3)
    return conv_relu(mosaic.crop(2 * depth).concat(x), width, pads=[0] * 4).conv(3, 1)


def nafnet(width: int = 32, levels: int = 4, blocks: int = 1) -> Map:
    """The published one has 2, 2, 4 and 8 blocks going down, 12 at the bottom, and 2 at each level going up."""

    def gate(x: Map) -> Map:
        first, second = x.split()
        return first * second

    def stage(x: Map) -> Map:
        channels = x.channels
        for _ in range(blocks):
            y = gate(x.layer_norm().conv(2 * channels, 1).conv(2 * channels, group=2 * channels))
            x += (y * y.op("GlobalAveragePool").conv(channels, 1)).conv(channels, 1) * x.per_channel(0.1, 0.4)
            x += gate(x.layer_norm().conv(2 * channels, 1)).conv(channels, 1) * x.per_channel(0.1, 0.4)
        return x

    rgb, skips = Graph(3).input, []
    x = rgb.conv(width)
    for _ in range(levels):
        skips.append(x := stage(x))
        x = x.conv(2 * x.channels, 2, 2)
    x = stage(x)
    for skip in reversed(skips):
        x = stage(x.conv(2 * x.channels, 1, gain=0.5, bias=False).depth_to_space(2) + skip)
    return rgb + x.conv(3, gain=0.3)


def gated_block(x: Map, gain: float = 1) -> Map:
    """Half of a 3x3's channels, over their own RMS at each pixel, gate the other half. A 1x1 adds that to the input."""
    value, gate = x.conv(x.channels, gain=gain, bias=False).split()
    gate /= ((gate * gate).reduce() + 1e-8).op("Sqrt")
    return x + (value * gate.silu()).conv(x.channels, 1, gain=0.5 / gain, bias=False)


def gated(
    period: int = 2, widths: Sequence[int] = (32, 64, 96, 128), blocks: Sequence[int] = (2, 2, 2, 4, 2, 2, 2)
) -> Map:
    """A U-Net of gated blocks. `period` is 2 for Bayer, and 6 for X-Trans, whose body works on 2x2 cells too.

    `blocks` counts those of each stage, down and up again.
    """
    counts = iter(blocks)

    def stage(x: Map) -> Map:
        for _ in range(next(counts)):
            x = gated_block(x)
        return x

    spread, skips = period // 2, []
    x = Graph(period**2, biases=False).input.signed_root().conv(spread**2 * widths[0])
    x = x.depth_to_space(spread) if spread > 1 else x
    for width in widths[1:]:
        skips.append(x := stage(x))
        x = x.conv(width, 2, 2)
    x = stage(x)
    for skip in reversed(skips):
        x = stage(x.conv_transpose(skip.channels, gain=0.5) + skip)
    x = x.conv(3 * period**2, spread, spread, gain=0.4, pads=[0] * 4).depth_to_space(period)
    return x * x.op("Abs")


@dataclass
class Architecture:
    title: str
    build: Callable[..., Map]
    # The arguments of a version for quick tests.
    small: dict[str, Any]
    # A small height and width that suit both versions.
    sides: tuple[int, int]

    def model(self, small: bool = False) -> onnx.ModelProto:
        output = self.build(**(self.small if small else {}))
        return output.graph.model(output, self.title)


ARCHITECTURES = {
    "dncnn": Architecture("DnCNN", dncnn, {"width": 12, "depth": 5}, (19, 27)),
    "ffdnet": Architecture("FFDNet", ffdnet, {"width": 20, "depth": 4}, (22, 38)),
    "oidn": Architecture("Open Image Denoise", oidn, {"width": 8}, (32, 48)),
    "pmrid": Architecture("PMRID", pmrid, {"width": 4, "blocks": (2, 1, 1, 1)}, (48, 32)),
    "demosaicnet": Architecture("demosaicnet", demosaicnet, {"width": 10, "depth": 3}, (72, 84)),
    "nafnet": Architecture("NAFNet", nafnet, {"width": 8, "levels": 2}, (32, 48)),
    "gated_bayer": Architecture("Gated Bayer", gated, {"widths": (16, 24, 32), "blocks": (1, 1, 2, 1, 1)}, (24, 40)),
    "gated_xtrans": Architecture(
        "Gated X-Trans", partial(gated, 6), {"widths": (16, 24, 32), "blocks": (1, 1, 2, 1, 1)}, (16, 8)
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=ARCHITECTURES)
    parser.add_argument("out")
    parser.add_argument("--small", action="store_true", help="narrower and shallower than the published one")
    args = parser.parse_args()
    onnx.save(ARCHITECTURES[args.name].model(args.small), args.out)
