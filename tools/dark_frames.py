#!/usr/bin/env python3
"""Scores what dark frames and masked margins gain, on the yardstick's sensor with faults and without.

The faulty sensor has a fixed pattern by site and by column, hot pixels, amplifier glow in a corner, and banding by
row and column that changes with every frame. Each picture is denoised as it is, with its margins, and with dark frames
as well. Prints the mean PSNR of each.

    dark_frames.py PICTURES... --run 'rawburn denoise {in} -o {out}' --keep pictures

Needs what yardstick.py needs.
"""

import argparse
import json
import shlex
import tempfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import yardstick
from yardstick import Array, Sensor

# The masked rows above the picture, and columns to its left.
TOP, LEFT = 24, 64
# Standard deviations, and the glow at its brightest, in units of the read noise.
SITES, COLUMNS, BANDING, GLOW = 0.5, 0.2, 0.3, 3.0
HOT_SHARE = 3e-4


def dark_signal(shape: tuple[int, int], sensor: Sensor) -> tuple[Array, Array]:
    """What a faulty sensor gathers in the dark, and its fixed offsets, in electrons."""
    rng = np.random.default_rng(1)
    rows, columns = np.indices(shape)
    glow = GLOW * np.exp(-((rows - shape[0]) ** 2 + (columns - shape[1]) ** 2) / (0.35 * shape[1]) ** 2)
    hot = (rng.random(shape) < HOT_SHARE) * np.exp(rng.uniform(2, 6, shape))
    offsets = rng.normal(0, SITES, shape) + rng.normal(0, COLUMNS, shape[1])
    return (glow + hot) * sensor.read, offsets * sensor.read


def expose(signal: Array, sensor: Sensor, faulty: bool, seed: str) -> NDArray[np.uint16]:
    """Counts with their margins, for a mosaic whose white level is 1."""
    rng = np.random.default_rng(zlib.crc32(seed.encode()))
    light = np.pad(signal * sensor.full_scale, ((TOP, 0), (LEFT, 0)))
    height, width = light.shape
    electrons = rng.normal(0, sensor.read, light.shape)
    if faulty:
        current, offsets = dark_signal((height, width), sensor)
        banding = rng.normal(0, BANDING, (height, 1)) + rng.normal(0, BANDING / 2, width)
        light, electrons = light + current, electrons + offsets + banding * sensor.read
    counts = (electrons + rng.poisson(light)) / sensor.full_scale * (yardstick.WHITE - yardstick.BLACK)
    return np.clip(np.rint(yardstick.BLACK + counts), 0, yardstick.WHITE).astype(np.uint16)


def score(path: Path, command: str, sensor: Sensor, faulty: bool, frames: int, keep: Path | None) -> dict[str, float]:
    picture, scores = yardstick.load(path), {}
    signal = yardstick.mosaic(yardstick.to_camera(picture))
    counts = expose(signal, sensor, faulty, path.stem)
    with tempfile.TemporaryDirectory() as scratch:
        darks = [Path(scratch, f"dark-{index}.dng") for index in range(frames)]
        for dark in darks:
            yardstick.write_dng(dark, expose(0 * signal, sensor, faulty, dark.stem), margins=(TOP, LEFT))
        for case, flags in [("plain", ""), ("margins", ""), ("dark", " --dark " + shlex.join(map(str, darks)))]:
            inputs = Path(scratch, case)
            inputs.mkdir()
            if case == "plain":
                yardstick.write_dng(inputs / "photo.dng", counts[TOP:, LEFT:])
            else:
                yardstick.write_dng(inputs / "photo.dng", counts, margins=(TOP, LEFT))
            result = yardstick.read_linear_dng(
                yardstick.run(command + flags, inputs, Path(scratch, f"{case}-out"))["photo"]
            )
            scores[case] = yardstick.psnr(result, picture)
            if keep:
                keep.mkdir(parents=True, exist_ok=True)
                name = f"{path.stem}-{'faulty' if faulty else 'sound'}-{case}.png"
                Image.fromarray(np.rint(yardstick.develop(result) * 255).astype(np.uint8)).save(keep / name)
    return scores


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--run", required=True, help="shell command; {in} and {out} stand for the two folders")
    parser.add_argument("--level", choices=yardstick.LEVELS, default="heavy")
    parser.add_argument("--frames", type=int, default=4, help="how many dark frames are taken")
    parser.add_argument("--keep", type=Path, help="a folder for the results, as PNG")
    args = parser.parse_args()
    for kind in ["faulty", "sound"]:
        level = yardstick.LEVELS[args.level]
        each = [score(path, args.run, level, kind == "faulty", args.frames, args.keep) for path in args.pictures]
        print(
            json.dumps({"sensor": kind} | {case: round(float(np.mean([s[case] for s in each])), 3) for case in each[0]})
        )
