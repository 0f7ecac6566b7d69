#!/usr/bin/env python3
"""Times `rawburn train` and the PyTorch recipe in turns on one GPU; prints docs/training.md's figures.

Both train the shipped Bayer shape on 32 crops of 96 cells, with noise synthesis and Muon. rawburn's run is a fine-tune
on strong banding, whose gain is then scored. Needs a release build of rawburn, PyTorch, Pillow and an NVIDIA GPU. The
exit status is 1 if a target is missed.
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

from common import ROOT, Target, add_rawburn_flag, report, table

FIRST_REPORT = 250
# Row noise as strong as the read noise or twice that, at high ISO. The shipped model has met a quarter of it at most.
BANDING = f"report_every = {FIRST_REPORT}\n[noise]\nfull_scale = [100, 2000]\nread = [1.5, 3]\nrow = [1, 2]\n"
PEER_SECONDS = 4


def train(command: list[str]) -> tuple[float, float]:
    """Runs with empty driver caches. Gives the seconds from the launch to the first report of steps, and to the end."""
    cold = {"__GL_SHADER_DISK_CACHE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    started, reported = time.monotonic(), []
    with subprocess.Popen(command, env=os.environ | cold, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or []:
            print(line, end="", file=sys.stderr)
            if " loss " in line:
                reported.append(time.monotonic() - started)
    if process.returncode:
        sys.exit("rawburn train failed")
    return reported[0], time.monotonic() - started


def step_ms(log: Path) -> float:
    """The steps before the first report include the kernels' compilation, which the peer's figure leaves out too."""
    _, first, *_, last = csv.DictReader(log.read_text().splitlines())
    return 1000 * (float(last["seconds"]) - float(first["seconds"])) / (int(last["step"]) - int(first["step"]))


def peer_step_ms(photos: str, scratch: Path) -> float:
    """The recipe trains for as long as it is told to, after its compilation, and prints its steps."""
    recipe = [sys.executable, str(ROOT / "onnx/recipe/starter.py"), photos, str(scratch / "peer.npz")]
    printed = subprocess.check_output([*recipe, "--seconds", str(PEER_SECONDS)], text=True)
    return 1000 * PEER_SECONDS / int(printed.splitlines()[-1].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", help="a folder of JPEG files of at least 384 pixels a side, to train on")
    parser.add_argument("validation", help="a folder of other pictures, to score the fine-tuned model on")
    parser.add_argument("--model", default="default", help="the model to start from")
    parser.add_argument("--steps", type=int, default=2000, help=f"of fine-tuning; more than {FIRST_REPORT}")
    add_rawburn_flag(parser)
    args = parser.parse_args()
    if args.steps <= FIRST_REPORT:
        parser.error(f"--steps must be more than {FIRST_REPORT}")

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tuned, config = str(scratch / "banding.onnx"), scratch / "banding.toml"
        config.write_text(BANDING)
        flags = ["--config", str(config), "--backend", "wgpu"]
        run = [args.rawburn, "train", args.photos, "--from", args.model, "-o", tuned, "--steps", str(args.steps)]
        first, whole = train([*run, *flags])
        ours = step_ms(Path(f"{tuned}.csv"))
        table(["Step, ms", f"Launch to step {FIRST_REPORT}, s"], [[f"{ours:.2f}", f"{first:.1f}"]])
        printed = subprocess.check_output([args.rawburn, "eval", args.validation, args.model, tuned, *flags, "--json"])
        psnr = {(score["level"], score["model"]): score["psnr"] for score in json.loads(printed)["scores"]}
        levels = dict.fromkeys(level for level, _ in psnr)
        table(["Level", "Before, dB", "After, dB"], [[at, f"{psnr[at, 0]:.2f}", f"{psnr[at, 1]:.2f}"] for at in levels])
        peer = peer_step_ms(args.photos, scratch)
        table(["PyTorch's step, ms"], [[f"{peer:.2f}"]])

    report(
        [
            Target("A step, over PyTorch's", ours / peer, 2, at_least=False),
            Target(f"Seconds from launch to step {FIRST_REPORT}", first, 15, at_least=False),
            Target("Seconds of the whole fine-tune", whole, 120, at_least=False),
            Target("Its gain on banding, dB", psnr["custom", 1] - psnr["custom", 0], 1, at_least=True),
        ]
    )


if __name__ == "__main__":
    main()
