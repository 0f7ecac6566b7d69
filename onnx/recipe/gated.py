#!/usr/bin/env python3
"""Trains gated U-Nets on from ONNX files, for Bayer and X-Trans, all on the same batches. Needs PyTorch and onnx.

Each is written to the output folder under its own file's name, every minute and at the end.

    gated.py OUT_DIR --photos DIR --from gated_bayer.onnx gated_xtrans.onnx --deepen --seconds 570
"""

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from gated_data import Sampler
from gated_network import Network, read, write
from starter import display, picture_bank
from torch import Tensor

# As in the loss of `rawburn train`.
ERROR_FLOOR, SHIFT_WEIGHT = 1e-5, 3
# Keeps gradients within the range of f16.
LOSS_SCALE = 128
WARM_UP_STEPS, SECONDS_BETWEEN_FILES = 400, 60


def loss_of(net: Network, mosaic: Tensor, clean: Tensor, matrix: Tensor) -> Tensor:
    """The mean logarithm of each crop's squared error in sRGB. A shift of a whole crop counts fourfold."""
    with torch.autocast("cuda", torch.float16, enabled=mosaic.is_cuda):
        answer = net(mosaic)
    error = display(answer, matrix) - display(clean, matrix)
    shift = error.mean((2, 3)).square().mean(1)
    return (error.square().mean((1, 2, 3)) + SHIFT_WEIGHT * shift + ERROR_FLOOR).log().mean()


def orthogonalise(m: Tensor) -> Tensor:
    """Each of a stack of matrices."""
    if m.shape[1] > m.shape[2]:
        return orthogonalise(m.mT).mT
    x = (m / (m.norm(dim=(1, 2), keepdim=True) + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315), x, beta=3.4445)
    return x.float()


class Lane:
    """Work that runs beside the rest, on a stream of its own."""

    def __init__(self, device: torch.device) -> None:
        self.api = torch.get_device_module(device)
        self.stream = self.api.Stream()

    @contextmanager
    def fork(self) -> Iterator[None]:
        self.stream.wait_stream(self.api.current_stream())
        with torch.no_grad(), self.api.stream(self.stream):
            yield

    def join(self) -> None:
        self.api.current_stream().wait_stream(self.stream)


def muon_step(nets: list[Network], sampler: Sampler, rate: Tensor) -> Callable[[], Tensor]:
    """Weights of one shape are updated together. Each step makes the next one's batch, and gives each net's loss."""
    groups = defaultdict(list)
    for weight in (w for net in nets for w in net.parameters()):
        groups[len(weight), weight[0].numel()].append(weight)
    momenta = {shape: torch.zeros(len(ws), *shape, device=rate.device) for shape, ws in groups.items()}
    lanes, sampling = {shape: Lane(rate.device) for shape in groups}, Lane(rate.device)
    compiled, batch = torch.compile(loss_of, dynamic=False, disable=not rate.is_cuda), sampler.batch()

    def step() -> Tensor:
        with sampling.fork():
            following = sampler.batch()
        clean, matrix, *mosaics = batch
        losses = []
        gradient_of: dict[Tensor, Tensor] = {}
        for net, mosaic in zip(nets, mosaics, strict=True):
            losses.append(compiled(net, mosaic, clean, matrix))
            gradients = torch.autograd.grad(losses[-1] * LOSS_SCALE, list(net.parameters()))
            # If one value is not finite, all become zero or not a number, and the step follows its momentum alone.
            torch._foreach_div_(gradients, torch.stack(torch._foreach_norm(gradients)).norm())
            gradient_of.update(zip(net.parameters(), gradients, strict=True))
        for shape, weights in groups.items():
            with lanes[shape].fork():
                gradient = torch.stack([gradient_of[w].reshape(shape) for w in weights]).nan_to_num(0, 0, 0)
                change = orthogonalise(gradient.lerp(momenta[shape].lerp_(gradient, 0.05), 0.95)) * rate
                for weight, delta in zip(weights, change, strict=True):
                    weight.mul_(1 - 0.01 * rate).sub_(delta.reshape(weight.shape))
        for lane in (sampling, *lanes.values()):
            lane.join()
        for held, fresh in zip(batch, following, strict=True):
            held.copy_(fresh)
        return torch.stack(losses).detach()

    return step


def captured(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Twenty steps, each one CUDA graph."""
    for _ in range(3):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        losses = step()

    def replay() -> Tensor:
        for _ in range(20):
            graph.replay()
        return losses

    return replay


def train(nets: dict[Path, Network], sampler: Sampler, peak_rate: float, deadline: float) -> None:
    """The rate falls linearly with the clock."""
    rate = torch.zeros((), device=sampler.device)
    # The graph holds only the addresses of this function's tensors, so it must live as long.
    step = muon_step(list(nets.values()), sampler, rate)
    advance, stride = (captured(step), 20) if rate.is_cuda else (step, 1)
    started = written = time.time()
    steps, recent = 0, []
    print(f"{deadline - started:.0f} s are left for the steps", flush=True)
    while (now := time.time()) < deadline:
        rate.fill_(peak_rate * min((steps + stride) / WARM_UP_STEPS, 1) * (deadline - now) / (deadline - started))
        recent.append(advance().cpu())
        steps += stride
        if (now := time.time()) > min(written + SECONDS_BETWEEN_FILES, deadline):
            losses = torch.stack(recent)
            means = ", ".join(f"{mean:.4f}" for mean in losses.nanmean(0).tolist())
            lost = (~losses.isfinite()).float().mean().item()
            print(f"{steps} steps, {now - started:.0f} s, losses {means}, {lost:.1%} not finite", flush=True)
            for path, net in nets.items():
                write(net, path)
            written, recent = now, []
    for path, net in nets.items():
        write(net, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--from", dest="sources", type=Path, nargs="+", required=True, metavar="FILE")
    parser.add_argument("--deepen", action="store_true", help="first add a level and five blocks to each network")
    parser.add_argument("--seconds", type=float, default=570, help="in all, compiling included")
    parser.add_argument("--rate", type=float, default=0.004)
    parser.add_argument("--batch", type=int, default=56)
    parser.add_argument("--crop", type=int, default=192, help="in pixels")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    deadline = time.time() + args.seconds
    torch.manual_seed(args.seed)
    torch.backends.cudnn.benchmark = True

    nets = {args.out / source.name: read(source) for source in args.sources}
    if len(nets) < len(args.sources):
        parser.error("two networks have the same file name")
    if not any(args.photos.glob("*.jpg")):
        parser.error(f"{args.photos} has no .jpg files")
    for path, net in nets.items():
        if args.deepen:
            net.deepen()
        if args.crop % (unit := math.lcm(net.period, 2 << len(net.down))):
            parser.error(f"{path.name} needs a crop that is a multiple of {unit}")
        net.to(args.device).to(memory_format=torch.channels_last)
    args.out.mkdir(parents=True, exist_ok=True)
    bank = picture_bank(args.photos).to(args.device)
    train(nets, Sampler(bank, [net.period for net in nets.values()], args.batch, args.crop), args.rate, deadline)


if __name__ == "__main__":
    main()
