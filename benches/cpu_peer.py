#!/usr/bin/env python3
"""Times rawburn's CPU backend and ONNX Runtime in turns on the same cores; prints docs/performance-cpu.md's tables.

Needs a release build of rawburn, tools/requirements.txt, Linux or macOS, and for the 240 MP file about 4 GB each of
memory and temporary disk. It takes about three minutes, and as long again for the other architectures. The exit
status is 1 if a target is missed.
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
from common import (
    ARCHITECTURES,
    SHIPPED,
    SMALL,
    Target,
    make_unet,
    parse_peer_flags,
    race_baseline,
    report,
    table,
    write_photo,
)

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
# For each architecture, a side that keeps the run short, and the speed over ONNX Runtime's to reach.
RACES = {
    "gated_bayer": (512, 2.5),
    "dncnn": (256, 1.0),
    "ffdnet": (384, 1.0),
    "oidn": (384, 1.0),
    "pmrid": (512, 1.0),
    "demosaicnet": (384, 1.0),
    "nafnet": (256, 1.0),
}

T = TypeVar("T")


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Calls in a process of its own: no thread spins on afterwards, and rawburn inherits no peak of memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write_rawnind_graph(path: Path) -> None:
    onnx.save(make_unet.build(), path)


def write_architecture(name: str, path: Path) -> None:
    onnx.save(ARCHITECTURES[name].model(), path)


def peer_ms(model: Path, threads: int, side: int = SIDE) -> float:
    """For a 512 tile, as `rawburn bench` counts."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    given = session.get_inputs()[0]
    feed = {given.name: np.random.default_rng(0).random((1, given.shape[1], side, side), np.float32)}
    # The first run plans its memory, and the second allocates it.
    for _ in range(2):
        session.run(None, feed)
    times: list[float] = []
    while len(times) < 3 or sum(times) < PEER_SECONDS:
        start = time.perf_counter()
        session.run(None, feed)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times) * (512 / side) ** 2


def bench(rawburn: Path, model: Path, threads: int, side: int = SIDE) -> dict[str, Any]:
    flags = ["--backend", "cpu", "--threads", str(threads), "--model", str(model), "--side", str(side), "--json"]
    result: dict[str, Any] = json.loads(subprocess.check_output([rawburn, "bench", *flags]))
    return result


def denoise(rawburn: Path, photo: Path, *flags: str) -> tuple[float, int]:
    """The seconds and peak resident bytes of the whole command."""
    result = photo.with_name("result.dng")
    command = [str(rawburn), "denoise", str(photo), "-o", str(result), "--backend", "cpu", "--threads", "2", *flags]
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
    models = {"RawNIND's graph": (scratch / "rawnind.onnx", 1.5), "Shipped model": (SHIPPED, 3.0)}
    apart(write_rawnind_graph, scratch / "rawnind.onnx")
    rows, targets = [], []
    for name, (model, ratio) in models.items():
        turns = [(apart(peer_ms, model, 2), bench(rawburn, model, 2), bench(rawburn, model, 1)) for _ in range(rounds)]
        peer = statistics.median(turn[0] for turn in turns)
        two = statistics.median(turn[1]["ms_per_512_tile"] for turn in turns)
        one = statistics.median(turn[2]["ms_per_512_tile"] for turn in turns)
        rows.append([name, f"{peer:.1f}", f"{two:.1f}", f"{one:.1f}"])
        targets.append(Target(f"{name}: speed over ONNX Runtime's", peer / two, ratio, at_least=True))
        targets.append(Target(f"{name}: two threads over one", one / two, 1.8, at_least=True))
    kernels = turns[0][1]["engine"]["kernels"]
    print(f"{platform.machine()}, {kernels} kernels, ONNX Runtime {onnxruntime.__version__}\n")
    table(["ms per 512 tile", "ONNX Runtime, 2 threads", "rawburn, 2 threads", "rawburn, 1 thread"], rows)
    return targets, peer


def architectures(rawburn: Path, scratch: Path, rounds: int, names: list[str], gated: Path | None) -> list[Target]:
    rows, targets = [], []
    for name in names:
        title, (side, ratio), model = ARCHITECTURES[name].title, RACES[name], scratch / f"{name}.onnx"
        if gated and name == "gated_bayer":
            model = gated
        else:
            apart(write_architecture, name, model)
        turns = [(apart(peer_ms, model, 2, side), bench(rawburn, model, 2, side)) for _ in range(rounds)]
        peer = statistics.median(turn[0] for turn in turns)
        ours = statistics.median(turn[1]["ms_per_512_tile"] for turn in turns)
        rows.append([title, str(side), f"{peer:.1f}", f"{ours:.1f}", f"{peer / ours:.2f}"])
        targets.append(Target(f"{title}: speed over ONNX Runtime's", peer / ours, ratio, at_least=True))
    table(["ms per 512 tile, 2 threads", "Side", "ONNX Runtime", "rawburn", "Ratio"], rows)
    return targets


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


def fast_model(rawburn: Path, baseline: Path, scratch: Path, rounds: int) -> list[Target]:
    apart(write_photo, photo := scratch / "photo.dng", *SMALL)
    turns = [(denoise(baseline, photo)[0], denoise(rawburn, photo, "--model", "fast")[0]) for _ in range(rounds)]
    old, new = map(statistics.median, zip(*turns, strict=True))
    table(["24 MP to a DNG, seconds", "Baseline", "--model fast"], [["2 threads", f"{old:.2f}", f"{new:.2f}"]])
    return [Target("24 MP: the fast model's time over the baseline's default", new / old, 0.5, at_least=False)]


def size(rawburn: Path, scratch: Path) -> list[Target]:
    subprocess.check_call(["strip", "-o", stripped := scratch / "stripped", rawburn])
    return [Target("The stripped command, MB", stripped.stat().st_size / 1e6, 80, at_least=False)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, choices=range(1, 16), default=5, metavar="N", help="turns for each")
    parser.add_argument("--no-photos", action="store_true", help="time only the bare networks")
    args = parse_peer_flags(parser, ["networks", "architectures", "size"], list(RACES))
    targets: list[Target] = []
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if "networks" in args.only:
            targets, peer_tile_ms = networks(args.rawburn, scratch, args.rounds)
            if not args.no_photos:
                targets += photos(args.rawburn, scratch, args.rounds, peer_tile_ms)
        if names := [name for name in RACES if name in args.only or "architectures" in args.only]:
            targets += architectures(args.rawburn, scratch, args.rounds, names, args.gated)
        if "size" in args.only:
            targets += size(args.rawburn, scratch)
        if "baseline" in args.only:
            apart(write_rawnind_graph, model := scratch / "rawnind.onnx")
            races = {"2 threads": f"--backend cpu --threads 2 --side {SIDE}"}
            targets += race_baseline(args.rawburn, args.baseline, model, races, args.rounds)
            targets += [] if args.no_photos else fast_model(args.rawburn, args.baseline, scratch, args.rounds)
    report(targets)


if __name__ == "__main__":
    main()
