#!/usr/bin/env python3
"""Runs `rawburn infer` on each NAME.onnx of the folders, and compares its answer to NAME.in.npy with NAME.out.npy.

make_graphs.py writes such a folder, and tests/goldens/exported is one. The exit status is 1 if a case fails.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

# The error allowed, as a share of the output's peak.
LIMITS = {"f16": 5e-3, "f32": 1e-4}


@dataclass
class Result:
    name: str
    # None if there was no answer to compare.
    error: float | None = None
    failure: str = ""
    moved_to_f32: bool = False


def engine(text: str) -> tuple[str, str]:
    backend, _, precision = text.partition(":")
    if (precision := precision or "f32") not in LIMITS:
        raise argparse.ArgumentTypeError(f"the precision is f16 or f32, not {precision}")
    return backend, precision


def check(rawburn: Path, backend: str, precision: str, seconds: float, model: Path) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.npy")
        command = [str(rawburn), "infer", str(model.with_suffix(".in.npy")), "-o", str(output), "--model", str(model)]
        command += ["--backend", backend, "--precision", precision]
        try:
            run = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=seconds)
        except subprocess.TimeoutExpired:
            return Result(model.stem, failure=f"no answer in {seconds:g} s")
        if run.returncode:
            return Result(model.stem, failure=f"exit status {run.returncode}: {' '.join(run.stderr.split())[:400]}")
        if "kernels are left out" in run.stderr:
            return Result(model.stem, failure=" ".join(run.stderr.split())[:400])
        actual, expected = np.load(output), np.load(model.with_suffix(".out.npy"))
    if actual.shape != expected.shape:
        return Result(model.stem, failure=f"the shape is {actual.shape}, not {expected.shape}")
    if not np.isfinite(actual).all():
        return Result(model.stem, failure="the answer is not finite")
    error = float(np.abs(actual - expected).max() / np.abs(expected).max())
    moved = precision == "f16" and any("warning" in line and "f32" in line for line in run.stderr.lower().splitlines())
    return Result(model.stem, error, "" if error <= LIMITS[precision] else f"the error is {error:.1e}", moved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="+", type=Path, help="folders, or single .onnx files")
    parser.add_argument("--rawburn", type=Path, required=True, help="the command to check")
    parser.add_argument("--on", nargs="+", type=engine, default=[engine("cpu")], metavar="BACKEND[:PRECISION]")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="cases to run at once")
    parser.add_argument("--timeout", type=float, default=300, metavar="SECONDS", help="for one case")
    args = parser.parse_args()
    models = []
    for path in args.cases:
        found = [path] if path.is_file() else sorted(path.glob("*.onnx"))
        models += found or parser.error(f"there is no ONNX file in {path}")
    failed = False
    for backend, precision in args.on:
        results = []
        with ThreadPoolExecutor(args.jobs) as pool:
            for result in pool.map(partial(check, args.rawburn, backend, precision, args.timeout), models):
                results.append(result)
                if result.failure:
                    failed = True
                    print(f"FAILED on {backend}:{precision}: {result.name}: {result.failure}", flush=True)
        summary = f"{backend}:{precision}: {sum(not r.failure for r in results)} of {len(results)} agree"
        if errors := [(r.error, r.name) for r in results if r.error is not None]:
            summary += "; the worst error is {:.1e} of the peak, in {}".format(*max(errors))
        if precision == "f16":
            summary += f"; {sum(r.moved_to_f32 for r in results)} moved to f32"
        print(summary, flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
