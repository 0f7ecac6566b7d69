#!/usr/bin/env python3
"""Writes tests/goldens/exported: tiny networks as PyTorch's exporters write them, for check_graphs.py.

NAME-traced is from the TorchScript exporter; NAME-default from the default one, with its weights beside it; and
NAME-unoptimised from that one with optimize=False. Needs PyTorch, onnxscript, numpy, onnx and onnxruntime.
The stored files are from PyTorch 2.10.0 and onnxscript 0.7.2; onnxscript 0.5 exports pixel_unshuffle in a wrong order.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from graph_builder import answer
from random_graphs import picture

ROOT = Path(__file__).resolve().parent.parent
EXPORTERS: dict[str, dict[str, Any]] = {
    "traced": {"dynamo": False, "dynamic_axes": {"input": {2: "h", 3: "w"}, "output": {2: "rows", 3: "columns"}}},
    "default": {"dynamo": True, "optimize": True},
    "unoptimised": {"dynamo": True, "optimize": False},
}


class Network(nn.Module):  # type: ignore[misc]
    """Named layers, and a function that runs them."""

    def __init__(self, run: Callable[["Network", Tensor], Tensor], **layers: nn.Module | nn.Parameter) -> None:
        super().__init__()
        self.run = run
        for name, layer in layers.items():
            setattr(self, name, layer)

    def forward(self, x: Tensor) -> Tensor:
        return self.run(self, x)


def conv(inputs: int, outputs: int, side: int = 3, stride: int = 1, **options: Any) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, side, stride, **{"padding": (side - 1) // 2, **options})
    nn.init.kaiming_normal_(layer.weight, 1)
    return layer


def per_channel(channels: int, low: float, high: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(channels).uniform_(low, high))


def nafnet(width: int = 8) -> Network:
    """One block, one level down. It pads its input to even sides, and crops its output."""

    def gate(x: Tensor) -> Tensor:
        first, second = x.chunk(2, 1)
        return first * second

    def run(net: Network, rgb: Tensor) -> Tensor:
        _, _, rows, columns = rgb.shape
        rgb = functional.pad(rgb, (0, (2 - columns % 2) % 2, 0, (2 - rows % 2) % 2))
        skip = net.first(rgb)
        x = net.down(skip)
        mean = x.mean(1, keepdim=True)
        y = (x - mean) / ((x - mean).pow(2).mean(1, keepdim=True) + 1e-6).sqrt()
        y = gate(net.depthwise(net.widen(net.scale.view(1, -1, 1, 1) * y + net.shift.view(1, -1, 1, 1))))
        x = x + y * net.attend(y) * net.beta[:, None, None]
        x = x + gate(net.feed(net.norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)))
        return (net.last(net.up(x) + skip) + rgb)[:, :, :rows, :columns]

    norm = nn.LayerNorm(width)
    norm.weight, norm.bias = per_channel(width, 0.7, 1.3), per_channel(width, -0.2, 0.2)
    return Network(
        run,
        first=conv(3, 4),
        down=conv(4, width, 2, 2),
        scale=per_channel(width, 0.7, 1.3),
        shift=per_channel(width, -0.2, 0.2),
        widen=conv(width, 2 * width, 1),
        depthwise=conv(2 * width, 2 * width, groups=2 * width),
        attend=nn.Sequential(nn.AdaptiveAvgPool2d(1), conv(width, width, 1)),
        beta=per_channel(width, 0.2, 0.6),
        norm=norm,
        feed=conv(width, 2 * width, 1),
        up=nn.Sequential(conv(width, 16, 1, bias=False), nn.PixelShuffle(2)),
        last=conv(4, 3),
    )


def ffdnet(width: int = 8) -> Network:
    def run(net: Network, rgb: Tensor) -> Tensor:
        return rgb - functional.pixel_shuffle(net.body(functional.pixel_unshuffle(rgb, 2)), 2)

    def norm() -> nn.BatchNorm2d:
        layer = nn.BatchNorm2d(width)
        for values in layer.weight.data, layer.running_var:
            values.uniform_(0.7, 1.3)
        for values in layer.bias.data, layer.running_mean:
            values.normal_(0, 0.1)
        return layer

    # An exporter can fold the first normalisation into its convolution, but not the second.
    layers = conv(12, width), nn.ReLU(), conv(width, width, bias=False), norm(), nn.ReLU(), norm(), conv(width, 12)
    return Network(run, body=nn.Sequential(*layers))


def gated(width: int = 8) -> Network:
    """A Bayer U-Net with a gated block at each of two levels."""

    def run_block(net: Network, x: Tensor) -> Tensor:
        value, gate = net.both(x).chunk(2, 1)
        gate = gate.float()
        gate = gate / (gate.square().mean(1, keepdim=True) + 1e-8).sqrt()
        return x + net.mix(value * functional.silu(gate).to(value.dtype))

    def block() -> Network:
        return Network(run_block, both=conv(width, width, bias=False), mix=conv(width // 2, width, 1, bias=False))

    def run(net: Network, planes: Tensor) -> Tensor:
        skip = net.encode(net.first(planes.sign() * planes.abs().sqrt()))
        y = functional.pixel_shuffle(net.last(net.up(net.middle(net.down(skip))) + skip), 2)
        return y * y.abs()

    return Network(
        run,
        first=conv(4, width, bias=False),
        encode=block(),
        down=conv(width, width, 2, 2, bias=False),
        middle=block(),
        up=nn.ConvTranspose2d(width, width, 2, 2, bias=False),
        last=conv(width, 12, 1, bias=False),
    )


def resampling(width: int = 6) -> Network:
    """Both interpolations, reflected padding, three activations, and an unpadded end with a centre crop."""

    def run(net: Network, rgb: Tensor) -> Tensor:
        skip = net.prelu(net.first(rgb))
        x = functional.gelu(net.middle(functional.max_pool2d(skip, 2)))
        smooth = functional.interpolate(x, size=skip.shape[2:], mode="bilinear", align_corners=False)
        x = torch.cat([smooth + skip, functional.interpolate(x, scale_factor=2.0, mode="nearest")], 1)
        x = net.last(functional.silu(net.merge(x)))
        top, left = (rgb.shape[2] - x.shape[2]) // 2, (rgb.shape[3] - x.shape[3]) // 2
        return x + rgb[:, :, top : top + x.shape[2], left : left + x.shape[3]]

    prelu = nn.PReLU(width)
    prelu.weight = per_channel(width, 0.05, 0.4)
    return Network(
        run,
        first=conv(3, width, padding_mode="reflect"),
        prelu=prelu,
        middle=conv(width, width),
        merge=conv(2 * width, width, padding=0),
        last=conv(width, 3, padding=0),
    )


def strip_traces(path: Path) -> None:
    """The exporters note where each node came from, with the paths of the machine."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    nodes = [node for holder in (graph, *model.functions) for node in holder.node]
    parts: list[Any] = [model, graph, *nodes, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in [*parts, *model.functions]:
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    path.write_bytes(model.SerializeToString())


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for build, planes in (nafnet, 3), (ffdnet, 3), (gated, 4), (resampling, 3):
        torch.manual_seed(0)
        net, x = build().eval(), picture(np.random.default_rng(0), planes, 12, 20)
        for exporter, options in EXPORTERS.items():
            path = folder / f"{build.__name__}-{exporter}.onnx"
            if options["dynamo"]:
                options = {**options, "dynamic_shapes": [{2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}]}
            # Other sides than the test's, which would show a size that the exporter has fixed.
            example = (torch.rand(1, planes, 32, 24),)
            torch.onnx.export(net, example, path, input_names=["input"], output_names=["output"], **options)
            strip_traces(path)
            y = answer(onnx.load(path), x)
            np.testing.assert_allclose(y, net(torch.tensor(x)).detach().numpy(), atol=1e-5 * np.abs(y).max())
            np.save(path.with_suffix(".in.npy"), x)
            np.save(path.with_suffix(".out.npy"), y)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "tests/goldens/exported")
    write(parser.parse_args().folder)
