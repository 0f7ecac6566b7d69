#!/usr/bin/env python3
"""Times rawburn's GPU backend beside PyTorch and cuDNN, checks that they agree; prints docs/performance.md's tables.

Needs a release build of rawburn, tools/requirements.txt, PyTorch with CUDA, nvidia-smi, Linux, and about 10 GB of
temporary disk. It takes about two minutes, a baseline aside.
The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
import onnxruntime
from common import (
    ARCHITECTURES,
    SHIPPED,
    SMALL,
    Array,
    Target,
    make_unet,
    parse_peer_flags,
    race_baseline,
    report,
    table,
    write_photo,
)
from onnx import numpy_helper

if TYPE_CHECKING:
    import torch

    Forward = Callable[[torch.Tensor], torch.Tensor]
    Loader = Callable[[onnx.ModelProto, torch.dtype], Forward]

# The error allowed against another implementation, as a share of the output's peak.
LIMITS = {"f16": 5e-3, "f32": 1e-4}
# The precision, the side, whether the peer is compiled, and the speed ratio to reach.
Race = tuple[str, int, bool, float]
RACES = [("f16", 2048, True, 1.45), ("f16", 512, True, 1.25), ("f32", 512, False, 1.0)]
STANDARD_RACE, GATED_RACE = ("f16", 2048, True, 2.2), ("f16", 2048, True, 1.7)
# An H100's measured limits: a large f16 matrix product, and a device-to-device copy.
PEAK_TFLOPS, PEAK_GBS = 798, 3000
FILES = 50


def run_json(rawburn: Path, *arguments: object, env: dict[str, str] | None = None) -> dict[str, Any]:
    command = [str(rawburn), *map(str, arguments), "--backend", "wgpu", "--json"]
    result: dict[str, Any] = json.loads(subprocess.check_output(command, env=env))
    return result


def infer(rawburn: Path, model: Path, precision: str, x: Array, *flags: str) -> Array:
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "in.npy"), Path(folder, "out.npy")
        np.save(source, x)
        choice = ["--model", str(model), "--backend", "wgpu", "--precision", precision, *flags]
        subprocess.check_call([rawburn, "infer", source, "-o", result, *choice])
        y: Array = np.load(result)
        return y


def error_share(actual: Array, expected: Array) -> float:
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def torch_weights(model: onnx.ModelProto, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    import torch

    def load(tensor: onnx.TensorProto) -> torch.Tensor:
        values = torch.tensor(numpy_helper.to_array(tensor), device="cuda", dtype=dtype)
        return values.contiguous(memory_format=torch.channels_last) if values.dim() == 4 else values

    stored = {it.name: load(it) for it in model.graph.initializer if it.data_type in (it.FLOAT, it.FLOAT16)}
    casts = [node for node in model.graph.node if node.op_type == "Cast" and node.input[0] in stored]
    return stored | {node.output[0]: stored[node.input[0]] for node in casts}


def torch_unet(model: onnx.ModelProto, dtype: torch.dtype) -> Forward:
    """RawNIND's graph in PyTorch, channels last, with the model's own weights."""
    import torch
    from torch.nn import functional

    weights = torch_weights(model, dtype)

    def of(name: str) -> tuple[torch.Tensor, torch.Tensor]:
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def block(name: str, x: torch.Tensor) -> torch.Tensor:
        for index in 0, 2:
            x = functional.leaky_relu(functional.conv2d(x, *of(f"{name}.{index}"), padding=1), 0.2, inplace=True)
        return x

    def forward(x: torch.Tensor) -> torch.Tensor:
        skips = []
        for level in range(1, 5):
            skips.append(block(f"convs{level}", x))
            x = functional.max_pool2d(skips[-1], 2)
        x = block("bottom", x)
        for level in range(1, 5):
            up = functional.conv_transpose2d(x, *of(f"up{level}"), stride=2)
            x = block(f"tconvs{level}", torch.cat([up, skips.pop()], 1))
        return functional.pixel_shuffle(functional.conv2d(x, *of("output_module.0")), 2)

    return forward


def torch_gated(model: onnx.ModelProto, dtype: torch.dtype) -> Forward:
    """A gated Bayer network in PyTorch. The order of the model's convolutions tells their places."""
    from torch.nn import functional

    weights = torch_weights(model, dtype)
    convolutions = [node for node in model.graph.node if node.op_type in ("Conv", "ConvTranspose")]
    (_, first), *body, (_, last) = [(node.op_type, weights[node.input[1]]) for node in convolutions]

    def forward(planes: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        x = functional.conv2d(planes.sign() * planes.abs().sqrt(), first, padding=1)
        for index, (kind, weight) in enumerate(body):
            if kind == "ConvTranspose":
                x = functional.conv_transpose2d(x, weight, stride=2) + skips.pop()
            elif weight.shape[2] == 2:
                skips.append(x)
                x = functional.conv2d(x, weight, stride=2)
            elif weight.shape[2] == 3:
                value, gate = functional.conv2d(x, weight, padding=1).chunk(2, 1)
                gate = gate.float()
                gate = gate / (gate.square().mean(1, keepdim=True) + 1e-8).sqrt()
                x = x + functional.conv2d(value * functional.silu(gate).to(value.dtype), body[index + 1][1])
        y = functional.pixel_shuffle(functional.conv2d(x, last), 2)
        return y * y.abs()

    return forward


def peer(load: Loader, model: onnx.ModelProto, precision: str, x: Array, compiled: bool) -> tuple[float, Array]:
    """The median device time of a CUDA graph's replay in ms, and the network's answer in true f32."""
    import torch

    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    dtype = torch.half if precision == "f16" else torch.float32
    net = load(model, dtype)
    net = torch.compile(net, dynamic=False) if compiled else net
    exact = torch.tensor(x, device="cuda").contiguous(memory_format=torch.channels_last)
    given, graph = exact.to(dtype), torch.cuda.CUDAGraph()
    times: list[float] = []
    with torch.no_grad():
        for _ in range(5):
            net(given)
        with torch.cuda.graph(graph):
            net(given)
        began = time.perf_counter()
        while len(times) < 50 or time.perf_counter() - began < 0.6:
            start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        torch.backends.cudnn.benchmark = False
        return statistics.median(times), load(model, torch.float32)(exact).cpu().numpy()


def race(rawburn: Path, path: Path, load: Loader, title: str, races: list[Race]) -> tuple[list[Target], list[Any]]:
    """Also gives rawburn's times by step, for each race."""
    model, rows, targets, layers = onnx.load(path), [], [], []
    for precision, side, compiled, ratio in races:
        x = np.random.default_rng(0).random((1, 4, side, side), np.float32)
        peer_ms, expected = peer(load, model, precision, x, compiled)
        peer_ms *= (512 / side) ** 2
        ours = run_json(rawburn, "bench", "--model", path, "--precision", precision, "--side", side)
        error = error_share(infer(rawburn, path, precision, x, "--tile", str(side)), expected)
        name, ms = f"{precision}, side {side}", ours["ms_per_512_tile"]
        rows.append([name, f"{peer_ms:.3f}", f"{ms:.3f}", f"{peer_ms / ms:.2f}", f"{error:.1e}"])
        targets.append(Target(f"{title}, {name}: speed over PyTorch's", peer_ms / ms, ratio, at_least=True))
        targets.append(Target(f"{title}, {name}: error over its limit", error / LIMITS[precision], 1, at_least=False))
        layers.append(ours["layers"])
    print(f"{title} on {ours['engine']['device']}, PyTorch {sys.modules['torch'].__version__}\n")
    table(["ms per 512 tile", "PyTorch", "rawburn", "Ratio", "Error"], rows)
    return targets, layers


def step_row(step: dict[str, Any]) -> list[str]:
    """Its name, its µs, and its shares of the GPU's arithmetic and bandwidth."""
    shares = step["gflop"] / step["ms"] / PEAK_TFLOPS, step["megabytes"] / step["ms"] / PEAK_GBS
    return [step["name"], f"{1e3 * step['ms']:.1f}", *(f"{share:.0%}" for share in shares)]


def networks(rawburn: Path, scratch: Path) -> list[Target]:
    onnx.save(make_unet.build(side=None), path := scratch / "rawnind.onnx")
    targets, layers = race(rawburn, path, torch_unet, "RawNIND's graph", RACES)
    rows = [[*step_row(large), *(step_row(step)[1] for step in others)] for large, *others in zip(*layers, strict=True)]
    table(["Layer", "f16 at 2048, µs", "Of arithmetic", "Of bandwidth", "f16 at 512, µs", "f32 at 512, µs"], rows)
    return targets


def race_gated(rawburn: Path, path: Path, title: str, goal: Race) -> list[Target]:
    targets, (steps,) = race(rawburn, path, torch_gated, title, [goal])
    table(["Step", "µs", "Of arithmetic", "Of bandwidth"], [step_row(step) for step in steps])
    return targets


def standard(rawburn: Path, scratch: Path) -> list[Target]:
    return race_gated(rawburn, SHIPPED, "The standard model", STANDARD_RACE)


def gated(path: Path | None, rawburn: Path, scratch: Path) -> list[Target]:
    if not path:
        onnx.save(ARCHITECTURES["gated_bayer"].model(), path := scratch / "gated.onnx")
    return race_gated(rawburn, path, "Gated Bayer", GATED_RACE)


def packed(rawburn: Path, scratch: Path) -> list[Target]:
    """With matrices off, f16 against f32."""
    onnx.save(make_unet.build(side=None), rawnind := scratch / "rawnind.onnx")
    x, rows, targets = np.random.default_rng(0).random((1, 4, 256, 256), np.float32), [], []
    for name, path in ("Shipped model", SHIPPED), ("RawNIND's graph", rawnind):
        flags = "--model", path, "--no-matrices", "--side", 1024
        half, single = (run_json(rawburn, "bench", *flags, "--precision", it)["ms_per_512_tile"] for it in LIMITS)
        error = error_share(*(infer(rawburn, path, precision, x, "--no-matrices") for precision in LIMITS))
        rows.append([name, f"{single:.3f}", f"{half:.3f}", f"{single / half:.2f}", f"{error:.1e}"])
        targets.append(Target(f"{name}: speed of packed f16 over f32", single / half, 1.5, at_least=True))
        targets.append(Target(f"{name}: error of packed f16 over its limit", error / LIMITS["f16"], 1, at_least=False))
    table(["ms per 512 tile, side 1024", "f32", "Packed f16", "Ratio", "Error"], rows)
    return targets


def baseline(other: Path, rawburn: Path, scratch: Path) -> list[Target]:
    onnx.save(make_unet.build(side=None), path := scratch / "rawnind.onnx")
    races = {f"{name}, side {side}": f"--backend wgpu --precision {name} --side {side}" for name, side, *_ in RACES}
    return race_baseline(rawburn, other, path, races, rounds=3)


def accuracy(rawburn: Path, scratch: Path) -> list[Target]:
    """Two inputs through one denoiser, on sides that fill no whole cube."""
    models = {
        "Shipped model": onnx.load(SHIPPED),
        "RawNIND's graph, gain 1e6": make_unet.build(gain=1e6, side=None),
        "Linear, gain 3e9": make_unet.build(linear=True, gain=3e9, side=None),
        "Width 12, depth 3": make_unet.build(width=12, depth=3, side=None),
        "Width 48, depth 0": make_unet.build(width=48, depth=0, side=None),
    }

    def errors(index: int, model: onnx.ModelProto) -> list[float]:
        onnx.save(model, path := scratch / f"{index}.onnx")
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        given = session.get_inputs()[0]
        x = np.random.default_rng(index).random((2, given.shape[1], 112, 176), np.float32)
        expected = np.concatenate([session.run(None, {given.name: one[None]})[0] for one in x])
        return [error_share(infer(rawburn, path, precision, x), expected) for precision in LIMITS]

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(errors, range(len(models)), models.values()))
    rows = [[name, *(f"{error:.1e}" for error in pair)] for name, pair in zip(models, results, strict=True)]
    table(["Error against ONNX Runtime", *LIMITS], rows)
    worst = zip(LIMITS, np.max(results, axis=0), strict=True)
    return [Target(f"{name}: worst error over its limit", e / LIMITS[name], 1, at_least=False) for name, e in worst]


def batch(rawburn: Path, folder: Path, results: Path) -> tuple[float, list[tuple[int, int]]]:
    """The seconds of the whole command, and samples of its host memory and of the GPU's, in MB."""
    # One watcher for the whole run, so that its starts take no time from the batch.
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0", "--loop-ms=100"]
    command = [str(rawburn), "denoise", str(folder), "-o", str(results), "--backend", "wgpu"]
    with ThreadPoolExecutor() as pool, subprocess.Popen(query, stdout=subprocess.PIPE) as watcher:
        readings = iter(watcher.stdout or ())
        next(readings)
        start, samples = time.perf_counter(), []
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        ended = pool.submit(lambda: (child.wait(), time.perf_counter()))
        for used in itertools.takewhile(lambda _: not ended.done(), readings):
            # The process may end between two looks.
            with contextlib.suppress(OSError, IndexError):
                pages = int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
                samples.append((pages * os.sysconf("SC_PAGESIZE") >> 20, int(used)))
        watcher.terminate()
    code, end = ended.result()
    if code or len(list(results.iterdir())) != FILES:
        raise SystemExit(f"{' '.join(command)} failed")
    return end - start, samples


def disk_alone(result: Path, folder: Path) -> float:
    """The seconds in which eight writers that do nothing else put a batch's bytes on the disk, as rawburn does."""
    folder.mkdir()
    blocks = mmap.mmap(-1, result.stat().st_size // mmap.PAGESIZE * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    blocks.madvise(mmap.MADV_HUGEPAGE)
    blocks.write(result.read_bytes()[: len(blocks)])

    def write(index: int) -> None:
        with open(os.open(folder / str(index), os.O_WRONLY | os.O_CREAT | os.O_DIRECT), "wb", buffering=0) as file:
            file.write(blocks)
            os.fsync(file)

    start = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(FILES)))
    return time.perf_counter() - start


def photos(rawburn: Path, scratch: Path) -> list[Target]:
    plain, folder = scratch / "plain.dng", scratch / "shoot"
    write_photo(plain, *SMALL)
    folder.mkdir()

    def one_file(caches: str) -> tuple[float, dict[str, Any]]:
        env = {**os.environ, "XDG_CACHE_HOME": caches, "__GL_SHADER_DISK_CACHE_PATH": caches}
        results, start = tempfile.mkdtemp(dir=scratch), time.perf_counter()
        stages = run_json(rawburn, "denoise", folder / "0.dng", "-o", results, env=env)
        return time.perf_counter() - start, stages

    def bare_device() -> float:
        return float(subprocess.check_output([sys.executable, Path(__file__).with_name("bare_vulkan.py")]))

    # Cameras compress their files. At no strength, this is the noisy mosaic as lossless JPEG.
    run_json(rawburn, "denoise", plain, "-o", folder / "0.dng", "--format", "cfa-dng", "--strength", 0)
    # A batch would pass over a file that names rawburn as its maker.
    compressed = (folder / "0.dng").read_bytes().replace(b"rawburn", b"testcam")
    for index in range(FILES):
        (folder / f"{index}.dng").write_bytes(compressed)
    os.sync()
    in_memory = run_json(rawburn, "bench", "--photo", 24)["ms_per_photo"]
    caches = [tempfile.mkdtemp(dir=scratch) for _ in range(3)]
    colds, warms, bares = zip(*((one_file(it), one_file(it), bare_device()) for it in caches), strict=True)
    (_, cold, _), (_, warm, _) = (sorted(turns, key=lambda turn: turn[0]) for turns in (colds, warms))
    bare, head, rows = statistics.median(bares), ["open", "decode", "denoise", "encode", "total"], []
    for name, (seconds, stages) in ("Cold caches", cold), ("Warm caches", warm):
        builds = sum(build["seconds"] for build in stages["devices"][0]["kernel_builds"])
        rows.append([name, *(f"{it:.2f}" for it in [builds, *(stages["seconds"][stage] for stage in head), seconds])])
    table(["One file, seconds", "kernel builds", *head, "process"], rows)
    total, samples = batch(rawburn, folder, scratch / "results")
    times = total, disk_alone(next((scratch / "results").iterdir()), scratch / "copies")
    table(["Files a second", "The disk alone"], [[f"{FILES / seconds:.1f}" for seconds in times]])
    early, late = (np.max(half, axis=0) for half in np.array_split(samples, 2))
    table(["Batch, peak MB", "Host", "GPU"], [["First half", *map(str, early)], ["Second half", *map(str, late)]])
    return [
        Target("24 MP in memory, ms", in_memory, 12, at_least=False),
        Target("One 24 MP file with cold caches, s", cold[0], 1.8, at_least=False),
        Target(f"With warm caches, beyond a bare device's {bare:.2f}, s", warm[0] - bare, 0.3, at_least=False),
        Target(f"A folder of {FILES}, files a second", FILES / total, 18, at_least=True),
        Target("Memory, second half of the batch over the first", max(late / early), 1.1, at_least=False),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    args = parse_peer_flags(parser, ["photos", "accuracy", "standard", "networks", "gated", "packed"], [])
    parts: dict[str, Callable[[Path, Path], list[Target]]] = {
        "photos": photos,
        "accuracy": accuracy,
        "standard": standard,
        "networks": networks,
        "gated": partial(gated, args.gated),
        "packed": packed,
        "baseline": partial(baseline, args.baseline),
    }
    # With backtraces on, CubeCL's compiler takes twice as long.
    os.environ.pop("RUST_BACKTRACE", None)
    with tempfile.TemporaryDirectory() as scratch:
        report([target for part in args.only for target in parts[part](args.rawburn, Path(scratch))])


if __name__ == "__main__":
    main()
