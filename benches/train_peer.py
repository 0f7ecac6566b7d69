#!/usr/bin/env python3
"""Times training steps of a gated Bayer network on one GPU, in rawburn and in PyTorch, for docs/training.md.

All take 32 crops of 96 cells. Only `rawburn train` makes its batches as it goes, and whitens. Needs a release build of
rawburn, tools/requirements.txt, PyTorch and an NVIDIA GPU. The exit status is 1 if a target is missed.
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path

import torch
from common import ROOT, SHIPPED, Target, add_rawburn_flag, existing, report, table
from torch_step import adam_step, captured_ms, muon_step, prepare

# The steps that are timed lie between two measurements of the whitening.
STEPS, REPORT_EVERY = 1024, 512
# This workspace leaves these unoptimised, to build sooner. A user's program does not.
BURN_CRATES = [f"burn-{name}" for name in ("autodiff", "core", "cubecl", "dispatch", "ir", "optim", "tensor")]


def our_ms(rawburn: Path, photos: str, model: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        output, config = Path(folder, "tuned.onnx"), Path(folder, "run.toml")
        config.write_text(f"steps = {STEPS}\nreport_every = {REPORT_EVERY}\n")
        flags = ["--from", str(model), "--config", str(config), "--backend", "wgpu", "--precision", "f16"]
        subprocess.run([str(rawburn), "train", photos, "-o", str(output), *flags], check=True)
        *_, first, last = csv.DictReader(Path(f"{output}.csv").read_text().splitlines())
    return 1000 * (float(last["seconds"]) - float(first["seconds"])) / REPORT_EVERY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", help="a folder of pictures to train on")
    parser.add_argument("model", type=existing, nargs="?", default=SHIPPED, help="by default the shipped one")
    parser.add_argument("--nn", type=existing, help="benches/nn.rs, built with burn/fusion (default: Cargo builds it)")
    add_rawburn_flag(parser)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True

    loss, weights = prepare(args.model, "cuda", compiled=True)
    muon, adam = (captured_ms(step(loss, weights)) for step in (muon_step, adam_step))
    ours = our_ms(args.rawburn, args.photos, args.model)
    table(["A step with Muon", "ms"], [["PyTorch", f"{muon:.2f}"], ["rawburn train", f"{ours:.2f}"]])

    optimised = [f"--config=profile.release.package.{name}.opt-level=3" for name in BURN_CRATES]
    bench = [args.nn] if args.nn else ["cargo", "bench", "--bench=nn", "--features=burn/fusion", *optimised, "--"]
    module = json.loads(subprocess.check_output([*bench, args.model], cwd=ROOT))
    step, bare, forward = (module[key] for key in ("step_ms", "bench_ms", "forward_ms"))
    table(["A step with Adam", "ms"], [["PyTorch", f"{adam:.2f}"], ["Burn, on rawburn's kernels", f"{step:.2f}"]])
    table(["A pass at side 1024", "ms"], [["rawburn bench", f"{bare:.3f}"], ["rawburn::nn", f"{forward:.3f}"]])
    report(
        [
            Target(
                "rawburn train's speed over PyTorch's",
                muon / ours,
                1.0 if args.model == SHIPPED else 0.8,
                at_least=True,
            ),
            Target("That of Burn's Adam", adam / step, 0.5, at_least=True),
            Target("A pass through rawburn::nn, over rawburn bench", forward / bare, 1.15, at_least=False),
        ]
    )


if __name__ == "__main__":
    main()
