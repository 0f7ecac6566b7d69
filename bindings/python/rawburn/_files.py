"""Camera files, denoised as the command does it."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, Unpack

from . import _native
from ._errors import Error, FileError, InputError, RawburnWarning
from ._options import Progress, StrPath, callback, count, options


@dataclass(frozen=True)
class Report:
    """What became of one photo. `kept` says that its result was there already, and `error` why there is none."""

    source: Path
    result: Path
    kept: bool
    error: Error | None
    warnings: list[str]


class Keywords(TypedDict, total=False):
    format: str | None
    strength: float
    grain: float
    compact: bool
    crop: Sequence[int] | None
    dark: StrPath | Iterable[StrPath]
    overwrite: bool
    progress: Progress | None
    model: StrPath
    backend: str
    precision: str
    device: str | int | None
    threads: int | None
    memory: int | None
    tile: int | None


def denoise_file(source: StrPath, output: StrPath | None = None, **keywords: Unpack[Keywords]) -> Path:
    """Denoises one raw file, and gives the path of its result. The keywords are those of `denoise_files`.

    output: the result's name, whose extension gives the format; or a folder. By default it is NAME-denoised.dng
        beside the source.
    """
    if os.path.isdir(os.fspath(source)):
        raise FileError(f"{source} is a folder: use denoise_files")
    (report,) = denoise_files([source], output, **keywords)
    if report.error is not None:
        raise report.error
    for warning in report.warnings:
        warnings.warn(f"{report.source}: {warning}", RawburnWarning, stacklevel=2)
    return report.result


def denoise_files(
    sources: StrPath | Iterable[StrPath],
    output: StrPath | None = None,
    *,
    recursive: bool = False,
    format: str | None = None,
    strength: float = 1.0,
    grain: float = 0.0,
    compact: bool = False,
    crop: Sequence[int] | None = None,
    dark: StrPath | Iterable[StrPath] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
    model: StrPath = "standard",
    backend: str = "auto",
    precision: str = "auto",
    device: str | int | None = None,
    threads: int | None = None,
    memory: int | None = None,
    tile: int | None = None,
) -> list[Report]:
    """Denoises raw files and folders of them. A photo that fails is reported, and the rest go on.

    A result appears whole or not at all. One that is there already is kept, unless `overwrite` is set, and no other
    file is ever replaced.

    output: a folder for the results. By default each lies beside its source.
    recursive: whether to search subfolders too, and mirror their tree.
    format: "dng", "cfa-dng", "tiff", "exr", "jpeg" or "png".
    strength: how much of the noise to remove, from 0 to 1.
    grain: how much of it to give back as luminance alone, from 0 to 1.
    compact: whether to write smaller DNGs, with finely rounded samples.
    crop: x, y, width and height of the only part to denoise.
    dark: dark frames to subtract.
    progress: is given the share that is done, about every 50 ms and at the end. Raise from it to cancel.

    The rest are as for `Denoiser`.
    """
    if crop is not None and len(crop) != 4:
        raise InputError(f"crop is {crop!r}, not x, y, width and height")
    request = {
        "sources": _paths(sources),
        "output": None if output is None else os.fsdecode(output),
        "format": format,
        "strength": strength,
        "grain": grain,
        "compact": compact,
        "crop": None if crop is None else [count("crop", number) for number in crop],
        "dark": _paths(dark),
        "recursive": recursive,
        "overwrite": overwrite,
    }
    chosen = options(model, backend, precision, device, threads, memory, tile)
    reports, remarks = _native.denoise_files(request, chosen, callback(progress))
    for warning in remarks:
        warnings.warn(warning, RawburnWarning, stacklevel=2)
    return [Report(*report) for report in reports]


def _paths(given: StrPath | Iterable[StrPath]) -> list[str]:
    if isinstance(given, str | bytes | os.PathLike):
        return [os.fsdecode(given)]
    return [os.fsdecode(path) for path in given]
