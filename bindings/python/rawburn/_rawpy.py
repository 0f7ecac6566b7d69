"""What a rawpy.RawPy says of its picture. rawpy itself is not needed here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

if TYPE_CHECKING:
    from rawpy import RawPy

# LibRaw's longest pattern repeats after 16 pixels.
LONGEST_PERIOD = 16


class Picture(NamedTuple):
    samples: NDArray[Any]
    pattern: str
    black: Sequence[float]
    white: float


def picture(raw: "RawPy") -> Picture:
    """The visible area, as a view of LibRaw's memory."""
    if not hasattr(type(raw), "raw_image_visible"):
        raise TypeError(f"expected what rawpy.imread gives, not {type(raw).__name__}")
    samples, black, names = raw.raw_image_visible, raw.black_level_per_channel, raw.color_desc.decode()
    if raw.num_colors == 1:
        raise InputError("a monochrome photo has no RGB: use denoise_file")
    if set(names) != set("RGB"):
        raise InputError(f"the sensor's colours are {names}, not red, green and blue")
    if samples.ndim == 3:
        return Picture(samples[..., :3], "RGB", list(black[:3]), raw.white_level)

    # Not raw_pattern, which begins at the corner of the masked margins.
    sizes, places = raw.sizes, range(LONGEST_PERIOD)
    sites = np.array([[raw.raw_color(sizes.top_margin + y, sizes.left_margin + x) for x in places] for y in places])
    letters = np.array(list(names))[sites]
    for period, levels in (2, [black[site] for site in sites[:2, :2].flat]), (6, list(black[:3])):
        cell = letters[:period, :period]
        if np.array_equal(letters, np.pad(cell, (0, LONGEST_PERIOD - period), mode="wrap")):
            return Picture(samples, "".join(cell.flat), levels, raw.white_level)
    raise InputError("the sensor's pattern is neither Bayer nor X-Trans")
