"""The arguments that choose a model and what runs it."""

import operator
import os
import sys
from collections.abc import Callable
from typing import NamedTuple, SupportsIndex, TypeAlias

from ._errors import InputError

StrPath: TypeAlias = str | os.PathLike[str]
Progress: TypeAlias = Callable[[float], object]


class Options(NamedTuple):
    model: str
    backend: str
    precision: str
    device: str | None
    threads: int | None
    memory: int | None
    tile: int | None


def count(name: str, value: SupportsIndex) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if not 0 <= number <= sys.maxsize:
        raise InputError(f"{name} cannot be {number}")
    return number


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {value!r}")
    return value


def callback(progress: Progress | None) -> Progress | None:
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function, not {progress!r}")
    return progress


def options(
    model: StrPath,
    backend: str,
    precision: str,
    device: str | int | None,
    threads: int | None,
    memory: int | None,
    tile: int | None,
) -> Options:
    # Only a str can be a built-in model's name.
    name = model if isinstance(model, str) else os.path.abspath(os.fsdecode(model))
    adapter = device if device is None or isinstance(device, str) else str(count("device", device))
    given = {"threads": threads, "memory": memory, "tile": tile}
    counts = [None if value is None else count(key, value) for key, value in given.items()]
    return Options(name, text("backend", backend), text("precision", precision), adapter, *counts)
