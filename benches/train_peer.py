#!/usr/bin/env python3
"""Times `rawburn train` and the PyTorch recipe in turns on one GPU; prints docs/training.md's figures.

Both train the starter's shape on 32 crops of 96 cells, with noise synthesis and Muon. Then the shipped model is
fine-tuned on strong banding. Needs a release build of rawburn, PyTorch, Pillow and an NVIDIA GPU. The exit status is 1
if a target is missed.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

MOST_TIMES_THE_PEER = 2.0
MOST_SECONDS_TO_FIRST_STEP = 15.0
LEAST_GAIN_DB = 1.0
# Row noise as strong as the read noise or twice that, at high ISO. The shipped model has met a quarter of it at most.
BANDING = "[noise]\nfull_scale = [100, 2000]\nread = [1.5, 3]\nrow = [1, 2]\n"


def train(rawburn: str, photos: Path, output: Path, settings: str, steps: int) -> list[dict[str, str]]:
    """Runs the command with empty driver caches, and gives its log."""
    config = output.with_suffix(".toml")
    config.write_text(settings)
    command = [rawburn, "train", photos, "-o", output, "--config", config, "--steps", str(steps), "--backend", "wgpu"]
    cold = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    subprocess.run([str(part) for part in command], check=True, env=os.environ | cold)
    with open(f"{output}.csv", newline="") as log:
        return list(csv.DictReader(log))


def peer_step_ms(photos: Path, scratch: Path, seconds: float) -> float:
    """The recipe trains for as long as it is told to, after its compilation, and prints its steps."""
    recipe = [sys.executable, str(ROOT / "onnx/recipe/train.py"), str(photos), str(scratch / "peer.npz")]
    printed = subprocess.run([*recipe, "--seconds", str(seconds)], check=True, stdout=subprocess.PIPE, text=True).stdout
    return 1000 * seconds / int(printed.splitlines()[-1].split()[0])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path, help="JPEG files of at least 384 pixels a side, to train on")
    parser.add_argument("validation", type=Path, help="other pictures, to score the fine-tuned model on")
    parser.add_argument("--rawburn", default=str(ROOT / "target/release/rawburn"))
    parser.add_argument("--seconds", type=float, default=120, help="of fine-tuning")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        started = time.monotonic()
        train(args.rawburn, args.photos, scratch / "first.onnx", "", 1)
        first_step = time.monotonic() - started
        print(f"a whole run of one step, from launch to exit: {first_step:.1f} s", flush=True)

        # The first lines of the log include the kernels' compilation, which the peer's figure leaves out too.
        log = train(args.rawburn, args.photos, scratch / "timed.onnx", "report_every = 200", 2200)
        ours = 1000 * (float(log[-1]["seconds"]) - float(log[1]["seconds"])) / 2000
        peer = peer_step_ms(args.photos, scratch, 6)
        print(f"a step: rawburn {ours:.2f} ms, PyTorch {peer:.2f} ms, ratio {ours / peer:.2f}", flush=True)

        tuned = scratch / "banding.onnx"
        last = train(args.rawburn, args.photos, tuned, BANDING, int(1000 * args.seconds / ours))[-1]
        command = [args.rawburn, "eval", args.validation, "default", tuned, "--config", tuned.with_suffix(".toml")]
        scores = json.loads(subprocess.check_output([*map(str, command), "--json"]))["scores"]
        psnr = {(score["level"], score["model"]): score["psnr"] for score in scores}
        print(f"after {last['step']} steps in {float(last['seconds']):.0f} s on banding, in dB:")
        for level in dict.fromkeys(level for level, _ in psnr):
            print(f"  {level:8} {psnr[level, 0]:.2f} -> {psnr[level, 1]:.2f}")

    gain = psnr["custom", 1] - psnr["custom", 0]
    met = ours <= MOST_TIMES_THE_PEER * peer and first_step <= MOST_SECONDS_TO_FIRST_STEP and gain >= LEAST_GAIN_DB
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
