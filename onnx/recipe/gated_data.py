"""Training pairs, made on the device: clean pictures are framed, lit, taken to camera RGB and exposed on a sensor.

Nothing here waits for the device or depends on a value that it holds, so a CUDA graph can capture all of it.
"""

import math

import torch
import torch.nn.functional as F
from starter import BANK_SIDE
from torch import Tensor

# By their periods.
PATTERNS = {2: "RGGB", 6: "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"}
MOST_STARS = 128
# Each picture is kept as it is, and in so many steps to the softness of a cubic B-spline.
SOFTER = 4


def smear(x: Tensor, before: Tensor, after: Tensor, axis: int, distance: int = 1) -> Tensor:
    """Mixes into each pixel these shares of its two neighbours along an axis."""
    length = x.shape[axis]
    padded = torch.cat([x.narrow(axis, 0, distance), x, x.narrow(axis, length - distance, distance)], axis)
    behind, ahead = padded.narrow(axis, 0, length), padded.narrow(axis, 2 * distance, length)
    return (x * (1 - before - after)).addcmul(behind, before).addcmul(ahead, after)


def inverse(matrix: Tensor) -> Tensor:
    """PyTorch's own waits for the device."""
    a, b, c = matrix.unbind(1)
    adjugate = torch.stack([b.cross(c, 1), c.cross(a, 1), a.cross(b, 1)], 2)
    return adjugate / (a * b.cross(c, 1)).sum(1).view(-1, 1, 1)


class Sampler:
    """Draws `count` crops of `side` pixels at a time, each with a scene, a camera and a sensor of its own."""

    def __init__(self, bank: Tensor, periods: list[int], count: int, side: int) -> None:
        self.count, self.side, self.device = count, side, bank.device
        self.bank = torch.empty(len(bank) * (SOFTER + 1), *bank.shape[1:], dtype=torch.half, device=self.device)
        shares = torch.linspace(0, 1 / 6, SOFTER + 1, device=self.device).view(-1, 1, 1, 1)
        for picture, versions in zip(bank, self.bank.split(SOFTER + 1), strict=True):
            versions.copy_(smear(smear(picture[None] / 255, shares, shares, 2), shares, shares, 3))
        self.axis = torch.arange(side, device=self.device)
        self.eye = torch.eye(3, device=self.device)
        self.luma = torch.tensor([[0.2126, 0.7152, 0.0722]] * 3, device=self.device)
        self.typical = torch.tensor([[0.62, 0.30, 0.08], [0.10, 0.72, 0.18], [0.04, 0.28, 0.68]], device=self.device)
        self.masks = [(period, self.mask(period)) for period in periods]

    def mask(self, period: int) -> Tensor:
        colours = torch.tensor(["RGB".index(c) for c in PATTERNS[period]]).view(period, period)
        sites = colours.repeat(self.side // period, self.side // period)
        return F.one_hot(sites, 3).permute(2, 0, 1)[None].float().contiguous().to(self.device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self.count, *(shape or (1, 1, 1)), device=self.device)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def chance(self, p: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < p

    def normal(self, height: int, width: int) -> Tensor:
        return torch.randn(self.count, 1, height, width, device=self.device)

    def scenes(self, field: Tensor) -> Tensor:
        """Linear sRGB. A field is a few pixels, so much enlarged as to be about flat."""
        # Published pictures are sharper than a lens is, and reducing one averages its compression artefacts away.
        exact, reduced = self.chance(0.2) & ~field, self.chance(0.65)
        step = torch.where(reduced, self.uniform(1, 1.5), (-1.6 * self.uniform(0, 1) ** 2).exp())
        step = torch.where(field, self.log_uniform(0.001, 0.05), torch.where(~exact, step, 1.0))
        softness = torch.where(reduced, self.uniform(0.4, 1), self.uniform(0, 0.7)) * ~exact
        pictures = torch.randint(len(self.bank) // (SOFTER + 1), (self.count,), device=self.device)
        source = self.bank[pictures * (SOFTER + 1) + (softness * SOFTER).round().long().view(-1)].float()

        # Most crops stay about upright, as most edges in photos are.
        tilt = torch.where(self.chance(0.6), self.uniform(-0.03, 0.03), self.uniform(0, 2 * math.pi))
        angle = self.uniform(0, 4).floor() * math.pi / 2 + tilt * ~exact
        axis = self.axis - (self.side - 1) / 2
        u, v = axis.view(1, 1, -1, 1) * torch.where(self.chance(0.5), 1, -1) * step, axis.view(1, -1, 1, 1) * step
        centre = (self.uniform(-1, 1, 1, 1, 2) * (BANK_SIDE - 0.7 * self.side * step).clamp(min=0) / 2).round()
        grid = torch.cat([u * angle.cos() - v * angle.sin(), u * angle.sin() + v * angle.cos()], -1) + centre
        x = F.grid_sample(source, grid * 2 / BANK_SIDE, "bicubic", "reflection", align_corners=False).clamp(0, 1)

        x = torch.where(self.chance(0.06), x.roll(1, 1), torch.where(self.chance(0.06), x.flip(1), x))
        x = torch.where(x < 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4) ** self.uniform(0.8, 1.2)
        light = self.uniform(-1.5, 0.7, 1, 3, 3) * (self.chance(0.3) & ~field)
        dimmed = self.uniform(0, 1) < torch.where(field, 0.6, 0.02)
        dimming = torch.where(dimmed, self.log_uniform(1 / 256, 1), 1.0)
        return x * (F.interpolate(light, self.side, mode="bicubic").exp() * dimming)

    def neutrals(self) -> Tensor:
        """What each camera records of white, as a column."""
        # From shade to tungsten, red rises as blue falls.
        level, warmth = self.uniform(0.48, 0.66, 1, 1), (self.uniform(0, 1, 1, 1) ** 2 - 0.35).exp()
        green = torch.ones_like(level)
        usual = torch.cat([level * warmth, green, level / warmth], 1)
        odd = torch.cat([1 / self.uniform(0.9, 2.8, 1, 1), green, 1 / self.uniform(0.9, 3.2, 1, 1)], 1)
        stage = self.log_uniform(0.03, 1, 3, 1)
        daily = torch.where(self.chance(0.2, 1, 1), odd, usual)
        return torch.where(self.chance(0.03, 1, 1), stage / stage.amax(1, keepdim=True), daily)

    def colours(self, laser: Tensor) -> tuple[Tensor, Tensor]:
        """The matrices from a picture to what a camera records, and from that to the display."""
        filters = self.typical * self.uniform(0.6, 1.4, 3, 3) + self.eye * self.uniform(0, 0.35, 1, 1)
        camera = filters / filters.sum(2, keepdim=True) * self.neutrals()
        # Colours are also seen grey, paler, as they were before editing, and beyond sRGB.
        kind = self.uniform(0, 1, 1, 1)
        saturation = torch.where(kind < 0.55, self.uniform(0.35, 1, 1, 1) * (kind > 0.04), 1.0)
        saturation = torch.where(kind > 0.96, self.uniform(1, 2.5, 1, 1), saturation)
        seen = torch.einsum("bij,bjk->bik", camera, self.luma + (self.eye - self.luma) * saturation)
        # Of lasers and diodes, one or two filters may pass nothing at all.
        missing = self.log_uniform(1e-7, 0.03, 3, 1)
        passed = torch.where(self.chance(0.4, 3, 1), missing, self.log_uniform(0.2, 1.5, 3, 1))
        monochrome, laser = self.chance(0.01, 1, 1), laser.view(-1, 1, 1)
        seen = torch.where(laser, self.eye * passed, torch.where(monochrome, self.luma, seen))
        return seen, torch.where(laser | monochrome, self.eye, inverse(camera))

    def stars(self, starry: Tensor, deviation: Tensor) -> Tensor:
        """Linear sRGB. The faintest are lost in noise of this deviation; a matched filter would just find most."""
        width = self.log_uniform(0.55, 1.6, 1, 1) * self.uniform(0.9, 1.1, MOST_STARS, 1)

        def profile() -> Tensor:
            return (-0.5 * ((self.axis - self.uniform(0, self.side, MOST_STARS, 1)) / width) ** 2).exp()

        shown = (self.uniform(0, 1, 1, MOST_STARS, 1) < self.log_uniform(0.04, 1)) & starry
        ratio = 4 * self.log_uniform(2.5, 30) ** (self.uniform(0, 1, 1, MOST_STARS, 1) ** 1.5)
        peak = (ratio * deviation / (1.5 * width[:, None])).clamp(max=1.5) * shown
        warmth = self.uniform(-0.4, 0.4, 1, MOST_STARS, 1)
        light = peak * torch.cat([warmth, torch.zeros_like(warmth), -warmth], 1).exp()
        return torch.einsum("bcsy,bsx->bcyx", light * profile()[:, None], profile())

    def fringed(self, clean: Tensor) -> Tensor:
        """A lens may shift and blur each colour differently."""
        strength = self.chance(0.08) * self.uniform(0.1, 0.5) * (1 - 0.7 * self.eye[1].view(1, 3, 1, 1))
        for axis in 2, 3:
            clean = smear(clean, strength * self.uniform(0, 1, 3, 1, 1), strength * self.uniform(0, 1, 3, 1, 1), axis)
        return clean

    def read_noise(self) -> Tensor:
        """Of about unit deviation: Gaussian or Tukey lambda, with some that rows and columns share."""
        shape, u = self.uniform(-0.24, 0.2), self.uniform(1e-6, 1 - 1e-6, 1, self.side, self.side)
        tukey = (shape * u.log()).expm1() - (shape * (1 - u).log()).expm1()
        tukey = tukey / (tukey.square().mean((1, 2, 3), keepdim=True) + 1e-20).sqrt()
        rows = self.normal(self.side, 1) * self.uniform(0, 0.55) ** 2
        columns = self.normal(1, self.side) * self.uniform(0, 0.35) ** 2
        return torch.where(self.chance(0.3), tukey, self.normal(self.side, self.side)) + rows + columns

    def correlated(self, noise: Tensor) -> Tensor:
        """Phones and lossy formats spread noise to the next site, or to the next of its colour."""
        for distance in 1, 2:
            share = self.chance(0.025) * self.uniform(0.03, 0.2)
            noise = smear(smear(noise, share, share, 2, distance), share, share, 3, distance)
        return noise

    def batch(self) -> list[Tensor]:
        """Clean camera RGB, the matrix from that to display RGB, and a noisy mosaic for each period."""
        starry, laser = self.chance(0.04), self.chance(0.012)
        field = self.uniform(0, 1) < torch.where(starry, 0.75, torch.where(laser, 0.4, 0.025))
        # The electrons at the picture's white. Pure colours must also hold where there is hardly any noise.
        electrons = self.log_uniform(20, 50_000) * torch.where(laser, self.log_uniform(1, 100), 1.0)
        read = self.log_uniform(0.8, 6)

        scene = self.scenes(field) * torch.where(starry, self.uniform(0.1, 0.6), 1.0)
        deviation = (scene.mean((1, 2, 3), keepdim=True) * electrons + read**2).sqrt() / electrons
        to_camera, to_display = self.colours(laser)
        clean = torch.einsum("bij,bjyx->biyx", to_camera, scene + self.stars(starry, deviation))
        clean = self.fringed(clean).clamp(min=0).contiguous()

        floor, quantum = read * self.read_noise(), read * self.log_uniform(0.1, 2.5)
        hot = self.chance(0.15) * (torch.rand_like(floor) < 2e-4) * torch.rand_like(floor)
        clips_at_black, white = self.chance(0.07), torch.where(self.chance(0.1), self.uniform(0.3, 1), 100.0)
        imbalance = self.chance(0.12) * self.uniform(-0.02, 0.02) * (self.axis % 2 * 2 - 1).view(1, 1, -1, 1)
        mosaics = []
        for period, mask in self.masks:
            signal = (clean * mask).sum(1, keepdim=True) * electrons
            if period == 2:
                # The greens of the red rows and of the blue ones differ by up to 4%.
                signal = signal * (1 + imbalance * mask[:, 1:2])
            x = signal + self.correlated(torch.poisson(signal) - signal + floor)
            x = (x / quantum).round() * quantum / electrons + hot
            mosaics.append(torch.where(clips_at_black, x.clamp(min=0), x).minimum(white))
        return [clean.minimum(white), to_display, *mosaics]
