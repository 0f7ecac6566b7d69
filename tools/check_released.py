"""Holds a build to what release 0.1.0 promised: its API, the files that it stored, its flags and its JSON.

    python tools/check_released.py RELEASED BINARY DEPS

RELEASED is the folder with released_api.rs, build.sh and stored/, which is only read. BINARY is the command, and DEPS
the folder with the library and its dependencies, such as target/release/deps. `rawburn devices` must find an adapter.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def differences(then: object, now: object, place: str) -> list[str]:
    """Where `now` lacks a key of `then`, or has another type. New keys and other values are allowed."""
    if type(then) is not type(now) and not (type(then) is float and type(now) is int):
        return [f"{place} was {type(then).__name__}, and is {type(now).__name__}"]
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{place}.{key} is gone" for key in then if key not in now]
        return gone + [
            line for key in then if key in now for line in differences(then[key], now[key], f"{place}.{key}")
        ]
    if isinstance(then, list) and isinstance(now, list) and then:
        if not now:
            return [f"{place} is empty"]
        # Items may come and go, but each has the shape of an old one, and no old shape is lost.
        table = [[differences(old, new, f"{place}[]") for new in now] for old in then]
        return sorted({line for row in [*table, *zip(*table, strict=True)] for line in min(row, key=len)})
    return []


def check_api(released: Path, deps: Path, scratch: Path) -> None:
    program = scratch / "released_api"
    subprocess.run(["bash", released / "build.sh", deps, program], check=True)
    subprocess.run([program, scratch, released / "stored"], check=True)


def check_commands(stored: Path, binary: Path, scratch: Path) -> list[str]:
    """Runs the stored commands in a copy of their folder, and compares the JSON that they write."""
    copy, programs = scratch / "stored", scratch / "bin"
    shutil.copytree(stored, copy)
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o700)
    programs.mkdir()
    (programs / "rawburn").symlink_to(binary)
    variables = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "RAWBURN_MODELS": str(scratch / "models")}
    subprocess.run(["bash", "-ex", "commands.txt"], cwd=copy, env=os.environ | variables, check=True)
    reports = sorted((stored / "json").glob("*.json"))
    if not reports:
        return [f"{stored / 'json'} holds no JSON"]
    pairs = [
        (json.loads(path.read_bytes()), json.loads((copy / path.name).read_bytes()), path.name) for path in reports
    ]
    return [line for pair in pairs for line in differences(*pair)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("released", "binary", "deps"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        check_api(args.released, args.deps, Path(scratch))
        found = check_commands(args.released / "stored", args.binary, Path(scratch))
    print("\n".join(found) or "The release's program, commands and JSON all hold")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
