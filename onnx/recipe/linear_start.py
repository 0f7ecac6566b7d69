#!/usr/bin/env python3
"""Makes the network that the linear model's training starts from. Needs numpy and onnx.

It is a Bayer network that takes each pixel for a whole cell: green stands for both greens, and the answer is the
cell's mean.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
from export import export
from onnx import numpy_helper

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bayer", type=Path, help="a model from export.py")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in onnx.load(args.bayer).graph.initializer}
    red, first_green, second_green, blue = weights["down.0.0.weight"].swapaxes(0, 1)
    weights["down.0.0.weight"] = np.stack([red, first_green + second_green, blue], 1)
    weights["head.weight"] = weights["head.weight"].reshape(3, 4, -1, 1, 1).mean(1)
    onnx.save(export(weights, args.out.stem), args.out)
