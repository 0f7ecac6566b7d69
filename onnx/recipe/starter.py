#!/usr/bin/env python3
"""The PyTorch recipe behind the starter, from which the shipped models were trained on. Needs a CUDA GPU.

A U-Net without biases is exactly scale-equivariant, so one blind network serves every exposure and camera.
Training pairs are made on the GPU: clean pictures are taken back to camera RGB and given sensor noise.

    starter.py PHOTO_DIR OUT.npz --seconds 480
"""

import argparse
import math
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor, nn

BANK_SIDE, CROP, BATCH = 384, 192, 32


def block(cin: int, cout: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(cin, cout, 3, padding=1, bias=False),
        nn.LeakyReLU(0.2),
        nn.Conv2d(cout, cout, 3, padding=1, bias=False),
        nn.LeakyReLU(0.2),
    )


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList(block(i, o) for i, o in pairwise([4, *widths]))
        self.up = nn.ModuleList(nn.ConvTranspose2d(i, o, 2, 2, bias=False) for i, o in pairwise(widths[::-1]))
        self.merge = nn.ModuleList(block(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 12, 1, bias=False)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, 0.2)
        self.head.weight.data *= 0.1

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for stage in self.down[:-1]:
            skips.append(stage(x))
            x = F.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return F.pixel_shuffle(self.head(x), 2)


def drawing(rng: np.random.Generator, photos: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Overlapping shapes, lines and text in a photo's colours: the hard edges that the photos lack."""
    side = 2 * BANK_SIDE
    colours = photos[rng.integers(len(photos))].reshape(-1, 3)
    canvas = Image.new("RGB", (side, side), tuple(colours[0]))
    pen = ImageDraw.Draw(canvas)
    for _ in range(rng.integers(60, 1500)):
        colour, (x, y), kind = tuple(colours[rng.integers(len(colours))]), rng.uniform(0, side, 2), rng.random()
        r = min(rng.uniform(2, 12) / math.sqrt(rng.random() + 1e-3) * 2, 300)
        if kind < 0.5:
            pen.ellipse((x - r, y - r, x + r, y + r), colour)
        elif kind < 0.85:
            pen.polygon((np.array([x, y]) + rng.normal(0, r, (rng.integers(3, 5), 2))).ravel().tolist(), colour)
        elif kind < 0.95:
            (dx, dy), gap = rng.normal(0, 40, 2), rng.uniform(5, 16)
            nx, ny = np.array([-dy, dx]) / math.hypot(dx, dy) * gap
            for k in range(rng.integers(1, 10)):
                pen.line((x + k * nx, y + k * ny, x + dx + k * nx, y + dy + k * ny), colour, int(gap / 2))
        else:
            text = "".join(map(chr, rng.integers(48, 123, 10)))
            pen.text((x, y), text, colour, ImageFont.load_default(int(rng.integers(16, 70))))
    return np.asarray(canvas.resize((BANK_SIDE, BANK_SIDE), Image.Resampling.LANCZOS))


def picture_bank(folder: Path) -> Tensor:
    rng = np.random.default_rng(0)
    photos = [np.asarray(Image.open(p).convert("RGB")) for p in sorted(folder.glob("*.jpg"))]
    bank = [drawing(rng, photos) for _ in range(120)]
    for photo in photos:
        photo = np.clip(photo * (250 / max(np.percentile(photo, 99.8), 60)), 0, 255).round().astype(np.uint8)
        height, width = photo.shape[:2]
        for t in (0, 0.5, 1):
            y, x = int(t * (height - BANK_SIDE)), int(t * (width - BANK_SIDE))
            bank.append(photo[y : y + BANK_SIDE, x : x + BANK_SIDE])
    return torch.from_numpy(np.stack(bank)).permute(0, 3, 1, 2).contiguous()


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return low + (high - low) * torch.rand(BATCH, *(shape or (1, 1, 1)), device="cuda")


def log_uniform(low: float, high: float) -> Tensor:
    return uniform(math.log(low), math.log(high)).exp()


def chance(p: float) -> Tensor:
    return uniform(0, 1) < p


def scenes(bank: Tensor) -> Tensor:
    """Linear RGB crops. Half keep their pixels; half are turned and enlarged, as soft as real raws are."""
    source = bank[torch.randint(len(bank), (BATCH,), device="cuda")].float() / 255
    warped = chance(0.5)
    angle = torch.where(warped, uniform(0, 2 * math.pi), uniform(0, 4).floor() * math.pi / 2)
    step = torch.where(warped, (-1.8 * uniform(0, 1) ** 2).exp() * 1.2, 1.0)
    axis = torch.arange(CROP, device="cuda") - (CROP - 1) / 2
    u, v = axis.view(1, 1, -1, 1) * torch.where(chance(0.5), 1, -1) * step, axis.view(1, -1, 1, 1) * step
    centre = uniform(-96, 96, 1, 1, 2).round()
    grid = torch.cat([u * angle.cos() - v * angle.sin(), u * angle.sin() + v * angle.cos()], -1) + centre
    x = F.grid_sample(source, grid * 2 / BANK_SIDE, "bicubic", "reflection", align_corners=False).clamp(0, 1)
    x = torch.where(chance(0.15), x.roll(1, 1), torch.where(chance(0.15), x.flip(1), x))
    x = ((x + 0.055) / 1.055) ** uniform(1.9, 2.9) - uniform(0, 8e-4)
    light = F.interpolate(uniform(-2, 1, 1, 3, 3) * chance(0.3), CROP, mode="bicubic").exp()
    return x.clamp(min=0) * light


def batch(bank: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy RGGB planes, clean camera RGB, and the matrix from camera RGB to display RGB."""
    typical = TYPICAL * uniform(0.5, 1.5, 3, 3) + EYE * uniform(0, 0.5, 1, 1)
    neutral = torch.cat([1 / uniform(1.0, 2.8, 1, 1), uniform(1, 1, 1, 1), 1 / uniform(1.1, 3.2, 1, 1)], 1)
    to_camera = typical / typical.sum(2, keepdim=True) * neutral
    clean = torch.einsum("bij,bjyx->biyx", to_camera, scenes(bank))
    r, g, b = clean.unbind(1)
    planes = torch.stack([r[:, ::2, ::2], g[:, ::2, 1::2], g[:, 1::2, ::2], b[:, 1::2, 1::2]], 1)

    electrons, read, cells = log_uniform(12, 40_000), log_uniform(0.8, 6), CROP // 2
    tails = 1 + chance(0.4) * (torch.rand_like(planes) < 0.03) * uniform(0, 2.5)
    rows = torch.randn(BATCH, 2, cells, 1, device="cuda").repeat_interleave(2, 1) * uniform(0, 0.5) ** 2
    columns = torch.randn(BATCH, 2, 1, cells, device="cuda").repeat(1, 2, 1, 1) * uniform(0, 0.35) ** 2
    noisy = torch.poisson(planes * electrons) + read * (torch.randn_like(planes) * tails + rows + columns)
    quantum = read * log_uniform(0.1, 2.5)
    noisy = (noisy / quantum).round() * quantum / electrons
    noisy = noisy + chance(0.2) * (torch.rand_like(planes) < 2e-4) * torch.rand_like(planes)  # hot pixels
    noisy = torch.where(chance(0.1), noisy.clamp(min=0), noisy)  # cameras that clip at black
    white = torch.where(chance(0.15), uniform(0.3, 1), 100.0)

    a, b, c = to_camera.unbind(1)
    adjugate = torch.stack([b.cross(c, 1), c.cross(a, 1), a.cross(b, 1)], 2)
    return noisy.minimum(white), clean.minimum(white), adjugate / (a * b.cross(c, 1)).sum(1).view(-1, 1, 1)


def display(camera: Tensor, matrix: Tensor) -> Tensor:
    """The sRGB curve, its straight toe carried on below zero."""
    x = (matrix[..., None, None] * camera[:, None]).sum(2)
    return torch.where(x < 0.0031308, x * 12.92, 1.055 * x.clamp(min=0.0031308) ** (1 / 2.4) - 0.055)


def denoise(net: nn.Module, planes: Tensor) -> Tensor:
    """The network works on signed square roots, which is worth 1 dB at low noise; its answer is squared back."""
    x = planes.sign() * planes.abs().sqrt()
    with torch.autocast("cuda", torch.float16):
        y = net(x.contiguous(memory_format=torch.channels_last)).float()
    return y * y.abs()


def orthogonalise(m: Tensor) -> Tensor:
    x = (m / (m.norm() + 1e-12)).bfloat16()
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x.float()


def train(bank: Tensor, widths: list[int], peak_rate: float, seconds: float) -> nn.Module:
    """Muon on every layer, one CUDA graph a step, the rate falling linearly with the clock."""
    net = UNet(widths).cuda().to(memory_format=torch.channels_last)
    weights = list(net.parameters())
    momenta = [torch.zeros_like(w) for w in weights]
    rate = torch.zeros((), device="cuda")
    side_streams = [torch.cuda.Stream() for _ in weights]

    @torch.compile  # type: ignore[untyped-decorator]
    def loss_of(planes: Tensor, clean: Tensor, matrix: Tensor) -> Tensor:
        error = display(denoise(net, planes), matrix) - display(clean, matrix)
        return (error.square().mean((1, 2, 3)) + 1e-5).log().mean()

    def step() -> Tensor:
        loss = loss_of(*batch(bank))
        gradients = torch.autograd.grad(loss * 64, weights)
        with torch.no_grad():
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            for weight, momentum, gradient, stream in zip(weights, momenta, gradients, side_streams, strict=True):
                stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(stream):
                    gradient = (gradient / norm).nan_to_num(0, 0, 0)
                    momentum.lerp_(gradient, 0.05)
                    update = orthogonalise(gradient.lerp(momentum, 0.95).reshape(len(weight), -1))
                    weight.mul_(1 - 0.01 * rate).sub_(update.view(weight.shape) * rate)
            for stream in side_streams:
                torch.cuda.current_stream().wait_stream(stream)
        return loss.detach()

    for _ in range(3):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = step()
    started, steps = time.time(), 0
    while (done := (time.time() - started) / seconds) < 1:
        rate.fill_(peak_rate * min((steps + 20) / 400, 1) * (1 - done))
        for _ in range(20):
            graph.replay()
        steps += 20
        last = loss.item()
    print(f"{steps} steps, last loss {last:.3f}", flush=True)
    return net


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--widths", type=int, nargs=5, default=[32, 64, 96, 128, 192])
    parser.add_argument("--rate", type=float, default=0.005)
    parser.add_argument("--seconds", type=float, default=480)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    EYE = torch.eye(3, device="cuda")
    TYPICAL = torch.tensor([[0.62, 0.30, 0.08], [0.10, 0.72, 0.18], [0.04, 0.28, 0.68]], device="cuda")
    trained = train(picture_bank(args.photos).cuda(), args.widths, args.rate, args.seconds)
    np.savez(args.out, **{name: w.half().cpu().contiguous().numpy() for name, w in trained.state_dict().items()})
