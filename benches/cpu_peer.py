#!/usr/bin/env python3
"""Times rawburn's CPU backend and ONNX Runtime in turns on the same cores; prints docs/performance-cpu.md's tables.

Needs a release build of rawburn, tools/requirements.txt, Linux or macOS, and for the 240 MP file about 4 GB each of
memory and temporary disk. It takes about three minutes. The exit status is 1 if a target is missed.
"""

import argparse
import json
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime
from common import SHIPPED, SMALL, Target, add_rawburn_flag, make_unet, report, table, write_photo

SIDE = 512
# As long as `rawburn bench` takes for its median.
PEER_SECONDS = 2.0
# The photo must take no longer than ONNX Runtime needs for this many tiles.
PEER_TILES = 30
LARGE = (12650, 18974)
# A photo's own pictures: its 16-bit mosaic, and the 16-bit RGB result.
PICTURE_BYTES_PER_PIXEL = 2 + 6
# All else is fixed: the default budget for tiles, and 0.1 GB for the program and its weights.
FIXED_GB = 0.64

T = TypeVar("T")


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Calls in a process of its own: no thread spins on afterwards, and rawburn inherits no peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_rawnind_graph(path: Path) -> None:
    onnx.save(make_unet.build(), path)


def peer_ms(model: Path, threads: int) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    feed = {session.get_inputs()[0].name: np.random.default_rng(0).random((1, 4, SIDE, SIDE), np.float32)}
    # The first run plans its memory, and the second allocates it.
    for _ in range(2):
        session.run(None, feed)
    times: list[float] = []
    while len(times) < 3 or sum(times) < PEER_SECONDS:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def bench(rawburn: Path, model: Path, threads: int) -> dict[str, Any]:
    flags = ["--backend", "cpu", "--threads", str(threads), "--model", str(model), "--side", str(SIDE), "--json"]
    result: dict[str, Any] = json.loads(subprocess.check_output([rawburn, "bench", *flags]))
    return result


def denoise(rawburn: Path, photo: Path) -> tuple[float, int]:
    """The seconds and peak resident bytes of the whole command."""
    result = photo.with_name("result.dng")
    command = [str(rawburn), "denoise", str(photo), "-o", str(result), "--backend", "cpu", "--threads", "2"]
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    result.unlink()
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def networks(rawburn: Path, scratch: Path, rounds: int) -> tuple[list[Target], float]:
    """Also gives ONNX Runtime's milliseconds for a tile of the shipped model."""
    models = {"RawNIND's graph": scratch / "rawnind.onnx", "Shipped model": SHIPPED}
    apart(write_rawnind_graph, scratch / "rawnind.onnx")
    rows, targets = [], []
    for name, model in models.items():
        turns = [(apart(peer_ms, model, 2), bench(rawburn, model, 2), bench(rawburn, model, 1)) for _ in range(rounds)]
        peer = statistics.median(turn[0] for turn in turns)
        two = statistics.median(turn[1]["ms_per_512_tile"] for turn in turns)
        one = statistics.median(turn[2]["ms_per_512_tile"] for turn in turns)
        rows.append([name, f"{peer:.1f}", f"{two:.1f}", f"{one:.1f}"])
        targets.append(Target(f"{name}: speed over ONNX Runtime's", peer / two, 1.5, at_least=True))
        targets.append(Target(f"{name}: two threads over one", one / two, 1.8, at_least=True))
    kernels = turns[0][1]["engine"]["kernels"]
    print(f"{platform.machine()}, {kernels} kernels, ONNX Runtime {onnxruntime.__version__}\n")
    table(["ms per 512 tile", "ONNX Runtime, 2 threads", "rawburn, 2 threads", "rawburn, 1 thread"], rows)
    return targets, peer


def photos(rawburn: Path, scratch: Path, rounds: int, peer_tile_ms: float) -> list[Target]:
    rows, results = [], []
    for (height, width), runs in (SMALL, rounds), (LARGE, 1):
        apart(write_photo, scratch / "photo.dng", height, width)
        turns = [denoise(rawburn, scratch / "photo.dng") for _ in range(runs)]
        pixels, seconds, peak = height * width, statistics.median(t[0] for t in turns), max(t[1] for t in turns)
        results.append((pixels, seconds, peak))
        rows.append([f"{pixels / 1e6:.0f} MP", f"{seconds:.2f}", f"{1e9 * seconds / pixels:.0f}", f"{peak / 1e9:.2f}"])
    table(["File to DNG, 2 threads", "Seconds", "ms per MP", "Peak memory, GB"], rows)
    (small, small_seconds, small_peak), (large, large_seconds, large_peak) = results
    limits = [
        (f"24 MP: time over ONNX Runtime's for {PEER_TILES} tiles", 1e3 * small_seconds / PEER_TILES / peer_tile_ms, 1),
        ("24 MP: peak memory, GB", small_peak / 1e9, 1.5),
        ("240 MP: time per pixel over 24 MP's", large_seconds / large / (small_seconds / small), 1.2),
        ("240 MP: memory besides the pictures, GB", (large_peak - large * PICTURE_BYTES_PER_PIXEL) / 1e9, FIXED_GB),
    ]
    return [Target(*limit, at_least=False) for limit in limits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_rawburn_flag(parser)
    parser.add_argument("--rounds", type=int, choices=range(1, 16), default=5, metavar="N", help="turns for each")
    parser.add_argument("--no-photos", action="store_true", help="time only the bare networks")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        targets, peer_tile_ms = networks(args.rawburn, Path(scratch), args.rounds)
        if not args.no_photos:
            targets += photos(args.rawburn, Path(scratch), args.rounds, peer_tile_ms)
    report(targets)


if __name__ == "__main__":
    main()
