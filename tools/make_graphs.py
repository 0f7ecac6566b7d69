#!/usr/bin/env python3
"""Writes networks for check_graphs.py: each NAME.onnx, with NAME.in.npy and ONNX Runtime's answer, NAME.out.npy.

A random graph depends on its seed alone. Needs numpy, onnx and onnxruntime.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx

from architectures import ARCHITECTURES
from graph_builder import Array, answer
from random_graphs import RandomGraph, picture


def write(path: Path, model: onnx.ModelProto, x: Array, fixed: bool = False, external: bool = False) -> None:
    y = answer(model, x)
    if fixed:
        for port, values in (model.graph.input[0], x), (model.graph.output[0], y):
            for dim, side in zip(port.type.tensor_type.shape.dim, values.shape, strict=True):
                dim.dim_value = side
    onnx.checker.check_model(model, full_check=True)
    np.save(path.with_suffix(".in.npy"), x)
    np.save(path.with_suffix(".out.npy"), y)
    # onnx appends to a file of data that is already there.
    (data := path.with_suffix(".onnx.data")).unlink(missing_ok=True)
    onnx.save(model, path, save_as_external_data=external, location=data.name, size_threshold=128)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--random", type=int, default=200, metavar="N", help="random graphs (default: %(default)s)")
    parser.add_argument("--first-seed", type=int, default=0, metavar="S")
    parser.add_argument("--architectures", choices=["small", "full", "none"], default="small")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, architecture in ARCHITECTURES.items() if args.architectures != "none" else []:
        model = architecture.model(args.architectures == "small")
        planes = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
        write(args.folder / f"{name}.onnx", model, picture(np.random.default_rng(0), planes, *architecture.sides))
    for seed in range(args.first_seed, args.first_seed + args.random):
        graph = RandomGraph(seed)
        write(args.folder / f"random-{seed:03}.onnx", graph.build(), graph.given, seed % 5 == 3, seed % 6 == 5)


if __name__ == "__main__":
    main()
