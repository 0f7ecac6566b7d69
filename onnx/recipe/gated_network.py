"""U-Nets of gated residual blocks in PyTorch, and the ONNX files that hold them."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from export import LICENCE
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

sys.path.append(str(Path(__file__).resolve().parents[2] / "tools"))
import architectures

CONVOLUTIONS = ("Conv", "ConvTranspose")


def conv(weight: Tensor, stride: int = 1) -> nn.Conv2d:
    outputs, inputs, side, _ = weight.shape
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2 if stride == 1 else 0, bias=False)
    layer.weight.data.copy_(weight)
    return layer


def conv_transpose(weight: Tensor) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(weight.shape[0], weight.shape[1], 2, 2, bias=False)
    layer.weight.data.copy_(weight)
    return layer


def random_weight(width: int, side: int) -> Tensor:
    return torch.randn(width, width, side, side) / (side * math.sqrt(width))


class Block(nn.Module):  # type: ignore[misc]
    """Half of a 3x3's channels, over their own RMS at each pixel, gate the other half. A 1x1 adds that to the input."""

    def __init__(self, both: Tensor, mix: Tensor) -> None:
        super().__init__()
        self.both, self.mix = conv(both), conv(mix)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.both(x).chunk(2, 1)
        gate = gate.float()
        gate = gate / (gate.square().mean(1, keepdim=True) + 1e-8).sqrt()
        return x + self.mix(value * F.silu(gate).to(value.dtype))


def idle_block(width: int) -> Block:
    """Changes nothing until it is trained."""
    return Block(random_weight(width, 3), torch.zeros(width, width // 2, 1, 1))


class Network(nn.Module):  # type: ignore[misc]
    """From a mosaic, `[n, 1, h, w]`, to camera RGB. The body works on 2x2 cells, whatever the pattern's period."""

    def __init__(self, weights: list[Tensor]) -> None:
        """The weights are in the order of their use, and their shapes give the network's."""
        super().__init__()
        first, *body, last = weights
        stages: list[list[Block]] = [[]]
        links, rest = [], iter(body)
        for weight in rest:
            if weight.shape[2] == 2:
                links.append(weight)
                stages.append([])
            else:
                stages[-1].append(Block(weight, next(rest)))
        depth = len(links) // 2
        self.period = math.isqrt(first.shape[1])
        self.first, self.last = conv(first), conv(last, self.period // 2)
        self.encode = nn.ModuleList(nn.Sequential(*blocks) for blocks in stages[:depth])
        self.down = nn.ModuleList(conv(weight, 2) for weight in links[:depth])
        self.middle = nn.Sequential(*stages[depth])
        self.up = nn.ModuleList(conv_transpose(weight) for weight in links[depth:])
        self.decode = nn.ModuleList(nn.Sequential(*blocks) for blocks in stages[depth + 1 :])

    def forward(self, mosaic: Tensor) -> Tensor:
        x = self.first(F.pixel_unshuffle(mosaic.sign() * mosaic.abs().sqrt(), self.period))
        if self.period > 2:
            x = F.pixel_shuffle(x, self.period // 2)
        x, skips = x.contiguous(memory_format=torch.channels_last), []
        for encode, down in zip(self.encode, self.down, strict=True):
            skips.append(encode(x))
            x = down(skips[-1])
        x = self.middle(x)
        for up, decode in zip(self.up, self.decode, strict=True):
            x = decode(up(x) + skips.pop())
        y = F.pixel_shuffle(self.last(x), self.period).float()
        return y * y.abs()

    def deepen(self) -> None:
        """Adds a level and five blocks, 3 kMAC a pixel in all, and leaves the answer as it is."""
        blocks, width = list(self.middle), self.down[-1].out_channels
        half = len(blocks) // 2
        self.decode[0].append(idle_block(self.up[0].out_channels))
        self.encode.append(nn.Sequential(*blocks[:half], idle_block(width)))
        self.down.append(conv(random_weight(width, 2), 2))
        self.middle = nn.Sequential(idle_block(width), idle_block(width))
        self.up.insert(0, conv_transpose(torch.zeros(width, width, 2, 2)))
        self.decode.insert(0, nn.Sequential(idle_block(width), *blocks[half:]))

    def weights(self) -> list[Tensor]:
        """In the order of their use."""
        descent = [layer for pair in zip(self.encode, self.down, strict=True) for layer in pair]
        ascent = [layer for pair in zip(self.up, self.decode, strict=True) for layer in pair]
        return [w for layer in (self.first, *descent, self.middle, *ascent, self.last) for w in layer.parameters()]


def read(path: Path) -> Network:
    """A file of `write`, or of PyTorch's own exporter."""
    graph = onnx.load(path).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "Cast" and n.input[0] in stored}
    arrays = [numpy_helper.to_array(stored[node.input[1]]) for node in graph.node if node.op_type in CONVOLUTIONS]
    return Network([torch.from_numpy(array.astype(np.float32)) for array in arrays])


def write(net: Network, path: Path) -> None:
    """Stores the weights in f16. The file is replaced whole or not at all."""
    arrays = [weight.detach().half().cpu().contiguous().numpy() for weight in net.weights()]
    if not all(np.isfinite(array).all() for array in arrays):
        raise SystemExit(f"the weights for {path} are not finite, so it is left as it was")
    widths = [net.last.in_channels, *(down.out_channels for down in net.down)]
    output = architectures.gated(net.period, widths, [len(stage) for stage in (*net.encode, net.middle, *net.decode)])
    graph, name = output.graph, f"rawburn-{path.stem}"

    tensors, casts = {tensor.name: tensor for tensor in graph.weights}, []
    for node, array in zip((node for node in graph.nodes if node.op_type in CONVOLUTIONS), arrays, strict=True):
        stored, cast = f"{node.name}.weight", node.input[1]
        tensors[cast] = numpy_helper.from_array(array, stored)
        casts.append(helper.make_node("Cast", [stored], [cast], cast, to=TensorProto.FLOAT))
    graph.nodes, graph.weights = casts + graph.nodes, list(tensors.values())

    model = graph.model(output, name)
    manifest = {"version": 1, "name": name, "licence": LICENCE, "colour_space": "camera", "scale": 1}
    model.metadata_props.add(key="rawburn", value=json.dumps(manifest))
    partial = path.with_suffix(".partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)
