"""What the side-by-side benchmarks share: their flags, the test photo, the race against a baseline, and the tables."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tools"))

import make_unet as make_unet  # noqa: E402
import yardstick  # noqa: E402
from architectures import ARCHITECTURES as ARCHITECTURES  # noqa: E402

Array = NDArray[np.float32]

SHIPPED = ROOT / "onnx" / "bayer.onnx"
# The height and width of a 24 MP photo.
SMALL = (4000, 6000)


@dataclass
class Target:
    name: str
    value: float
    limit: float
    at_least: bool

    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit


def existing(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is missing")
    return Path(text).resolve()


def add_rawburn_flag(parser: argparse.ArgumentParser) -> None:
    def built(text: str) -> Path:
        if not Path(text).is_file():
            raise argparse.ArgumentTypeError(f"{text} is missing: run `cargo build --release`")
        return Path(text).resolve()

    default = str(Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "release", "rawburn"))
    parser.add_argument("--rawburn", type=built, default=default, help="the command to time (default: %(default)s)")


def parse_peer_flags(parser: argparse.ArgumentParser, usual: list[str], others: list[str]) -> argparse.Namespace:
    """Adds the flags of both peers. `only` becomes the parts to run: by default the usual ones, and any baseline."""
    add_rawburn_flag(parser)
    parser.add_argument("--only", nargs="+", choices=[*usual, *others, "baseline"], help="run only these parts")
    parser.add_argument("--gated", type=existing, metavar="FILE", help="a gated Bayer network (default: a random one)")
    parser.add_argument("--baseline", type=existing, metavar="BINARY", help="another rawburn, to time in turns")
    args = parser.parse_args()
    args.only = args.only or usual + ["baseline"] * bool(args.baseline)
    if "baseline" in args.only and not args.baseline:
        parser.error("--only baseline needs --baseline")
    return args


def race_baseline(rawburn: Path, baseline: Path, model: Path, races: dict[str, str], rounds: int) -> list[Target]:
    """`races` has the flags of each `rawburn bench`. The two commands take turns to go first."""
    rows, targets = [], []
    for name, flags in races.items():
        times: tuple[list[float], list[float]] = [], []
        for turn in range(rounds):
            for index in turn % 2, 1 - turn % 2:
                command = [str((baseline, rawburn)[index]), "bench", "--model", str(model), *flags.split(), "--json"]
                times[index].append(json.loads(subprocess.check_output(command))["ms_per_512_tile"])
        old, new = map(statistics.median, times)
        rows.append([name, f"{old:.4g}", f"{new:.4g}", f"{new / old:.3f}"])
        targets.append(Target(f"RawNIND's graph, {name}: time over the baseline's", new / old, 1.03, at_least=False))
    table(["RawNIND's graph, ms per 512 tile", "Baseline", "rawburn", "Ratio"], rows)
    return targets


def write_photo(path: Path, height: int, width: int) -> None:
    """A noisy mosaic of waves and edges, repeated to fill the picture."""
    y, x = np.mgrid[:1000, :1000]
    signal = (0.12 + 0.1 * np.sin(x / 70) * np.cos(y / 45)) * (1 + (x + y) // 150 % 3)
    patch = yardstick.expose(signal, yardstick.LEVELS["heavy"], "benchmark")
    yardstick.write_dng(path, np.pad(patch, ((0, height - 1000), (0, width - 1000)), mode="wrap"))


def table(head: list[str], rows: list[list[str]]) -> None:
    print("".join(f"| {' | '.join(row)} |\n" for row in [head, ["---"] * len(head), *rows]), flush=True)


def report(targets: list[Target]) -> None:
    """Prints the targets, and exits with 1 if one is missed."""
    rows = [
        [t.name, f"{t.value:.2f}", f"at {'least' if t.at_least else 'most'} {t.limit}", "yes" if t.met() else "NO"]
        for t in targets
    ]
    table(["Measure", "Result", "Target", "Met"], rows)
    sys.exit(not all(target.met() for target in targets))
