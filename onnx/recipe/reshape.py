#!/usr/bin/env python3
"""Makes a gated U-Net for `rawburn train` to start from, or stores a trained one as it ships.

    reshape.py OUT.onnx --widths 32 64 96 --blocks 2 2 4 2 2           from nothing
    reshape.py OUT.onnx --from SMALL.onnx --widths ... --blocks ...    larger, with about the same answers
    reshape.py OUT.onnx --from LARGE.onnx --widths ... --blocks ...    as wide, with fewer blocks
    reshape.py OUT.onnx --from BAYER.onnx --sensor xtrans              the same body, for another sensor
    reshape.py OUT.onnx --from TRAINED.onnx                            the same network, in f16
    reshape.py OUT.onnx --from TRAINED.onnx --average EARLIER.onnx     the mean of two stages of its training

Needs tools/requirements.txt.
"""

import argparse
import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from gated_unet import BAYER, LINEAR, XTRANS, Array, Block, UNet

from yardstick import PATTERNS, colours

RANDOM = np.random.default_rng(0)
# The colour, row and column of each Bayer plane.
SITES = [(0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1)]


def drawn(*shape: int, gain: float = 1) -> Array:
    return np.asarray(RANDOM.normal(0, gain / np.prod(shape[1:]) ** 0.5, shape), np.float32)


def new_block(width: int, gain: float) -> Block:
    return drawn(width, width, 3, 3), drawn(width, width // 2, 1, 1, gain=gain)


def from_nothing(widths: list[int], blocks: list[int]) -> UNet:
    along = widths + widths[-2::-1]
    stages = [[new_block(width, 0.2) for _ in range(count)] for width, count in zip(along, blocks, strict=True)]
    pairs = list(itertools.pairwise(widths))
    links = [drawn(low, high, 2, 2) for high, low in pairs] + [drawn(low, high, 2, 2) for high, low in pairs[::-1]]
    return UNet(drawn(widths[0], BAYER, 3, 3), stages, links, drawn(12, widths[0], 1, 1, gain=0.2))


def padded(weight: Array, outputs: int, inputs: int) -> Array:
    """New outputs are random, at half the size of the others. The others do not read the new inputs."""
    result = np.asarray(RANDOM.normal(0, weight.std() / 2, (outputs, inputs, *weight.shape[2:])), np.float32)
    result[: len(weight)] = 0
    result[: len(weight), : weight.shape[1]] = weight
    return result


def widened(block: Block, width: int) -> Block:
    """New gates repeat the others, which keeps their root mean square."""
    values, gates = np.split(block[0], 2)
    gates = padded(gates, len(gates), width)[np.arange(width // 2) % len(gates)]
    return np.concatenate([padded(values, width // 2, width), gates]), padded(block[1], width, width // 2)


def deepened(net: UNet) -> UNet:
    """A new level in the middle of the bottom stage, which adds nothing until it is trained."""
    depth, bottom, width = net.depth, net.stages[net.depth], len(net.links[net.depth - 1])
    stages = [*net.stages[:depth], bottom[: len(bottom) // 2], [], bottom[len(bottom) // 2 :], *net.stages[depth + 1 :]]
    links = [*net.links[:depth], drawn(width, width, 2, 2), drawn(width, width, 2, 2, gain=0), *net.links[depth:]]
    return replace(net, stages=stages, links=links)


def resized(net: UNet, widths: list[int], blocks: list[int]) -> UNet:
    """A stage gains or loses blocks at its end. New ones add nothing until they are trained."""
    while net.depth < len(widths) - 1:
        net = deepened(net)
    along, stages = widths + widths[-2::-1], []
    for stage, width, count in zip(net.stages, along, blocks, strict=True):
        kept = [widened(old, width) for old in stage[:count]]
        stages.append(kept + [new_block(width, 0) for _ in range(count - len(kept))])
    links = [
        padded(link, after, before) if at < net.depth else padded(link.swapaxes(0, 1), after, before).swapaxes(0, 1)
        for at, (link, before, after) in enumerate(zip(net.links, along[:-1], along[1:], strict=True))
    ]
    return UNet(padded(net.first, widths[0], BAYER), stages, links, padded(net.head, 12, widths[0]))


def averaged(one: UNet, other: UNet) -> UNet:
    def means(these: Iterable[Array], those: Iterable[Array]) -> list[Array]:
        return [(a + b) / 2 for a, b in zip(these, those, strict=True)]

    def stage(these: list[Block], those: list[Block]) -> list[Block]:
        return [(both, mix) for both, mix in itertools.starmap(means, zip(these, those, strict=True))]

    first, head = means([one.first, one.head], [other.first, other.head])
    stages = list(itertools.starmap(stage, zip(one.stages, other.stages, strict=True)))
    return UNet(first, stages, means(one.links, other.links), head)


def for_linear(net: UNet) -> UNet:
    """It begins by reading only the colour that a Bayer sensor has at each pixel."""
    first = np.zeros((len(net.first), LINEAR, 3, 3), np.float32)
    for plane, (colour, row, column) in enumerate(SITES):
        first[:, (2 * row + column) * 3 + colour] = net.first[:, plane]
    return replace(net, first=first)


def for_xtrans(net: UNet) -> UNet:
    """It begins by interpolating a Bayer mosaic. Each of the nine 2x2 cells of the pattern has ends of its own."""
    width, pattern, (rows, columns) = len(net.first), colours(PATTERNS["xtrans"], 18, 18), np.indices((18, 18))
    first, head = np.zeros((width, 3, 3, 18, 18)), np.zeros((3, 3, 2, 3, 2, width, 3, 3))
    for down, across in np.ndindex(3, 3):
        head[:, down, :, across, :, :, down, across] = net.head.reshape(3, 2, 2, width)
        for plane, dy, dx in np.ndindex(BAYER, 3, 3):
            colour, row, column = SITES[plane]
            y, x = 2 * (2 + down + dy) + row, 2 * (2 + across + dx) + column
            near = (pattern == colour) * np.exp(-2.0 * ((rows - y) ** 2 + (columns - x) ** 2))
            first[:, down, across] += net.first[:, plane, dy, dx, None, None] * near / near.sum()
    by_cell = first.reshape(9 * width, 3, 6, 3, 6).transpose(0, 2, 4, 1, 3).reshape(9 * width, XTRANS, 3, 3)
    return replace(net, first=by_cell.astype(np.float32), head=head.reshape(108, width, 3, 3).astype(np.float32))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--from", dest="source", type=Path)
    parser.add_argument("--widths", type=int, nargs="+", help="the channels of each level, from the top")
    parser.add_argument("--blocks", type=int, nargs="+", help="those of each stage, down and up again")
    parser.add_argument("--average", type=Path, help="a network of the same shape")
    parser.add_argument("--sensor", choices=["xtrans", "linear"])
    args = parser.parse_args()
    if bool(args.widths) != bool(args.blocks) or not (args.widths or args.source):
        parser.error("give --from, or --widths with --blocks, or all three")
    made = UNet.read(args.source) if args.source else from_nothing(args.widths, args.blocks)
    if args.average:
        made = averaged(made, UNet.read(args.average))
    if args.source and args.widths:
        made = resized(made, args.widths, args.blocks)
    if args.sensor:
        made = for_xtrans(made) if args.sensor == "xtrans" else for_linear(made)
    made.write(args.out)
    print(f"{args.out}: {made.kmac():.2f} kMAC a pixel, {args.out.stat().st_size:,} bytes")
