from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from ._errors import Error
from ._options import Options, Progress

__all__ = ["VERSION", "Denoiser", "Floats", "denoise_files"]

VERSION: str

@final
class Floats:
    @property
    def __array_interface__(self) -> dict[str, object]: ...

@final
class Denoiser:
    def __new__(cls, options: Options) -> Self: ...
    def info(self) -> tuple[str, str, str, str, str, list[str]]: ...
    def denoise(
        self,
        picture: NDArray[Any],
        pattern: str,
        levels: tuple[list[float], list[float]],
        rgb: NDArray[np.float32],
        progress: Progress | None,
    ) -> None: ...
    def infer(self, planes: NDArray[np.float32]) -> Floats: ...

def denoise_files(
    request: Mapping[str, object], options: Options, progress: Progress | None
) -> tuple[list[tuple[Path, Path, bool, Error | None, list[str]]], list[str]]: ...
