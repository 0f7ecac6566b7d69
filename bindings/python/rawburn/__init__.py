"""A fast neural denoiser for camera raw photos.

    rawburn.denoise_file("IMG_0001.CR3", "clean.dng")
    rgb = rawburn.Denoiser().denoise(mosaic, pattern="RGGB", black=1024, white=16383)

The code and the weights are under MIT or Apache-2.0. Camera files are read by rawler, which this package holds, and
which is under the LGPL-2.1.
"""

from ._denoiser import Denoiser, Info
from ._errors import DeviceError, Error, FileError, ForkError, InputError, ModelError, OutOfMemoryError, RawburnWarning
from ._files import Report, denoise_file, denoise_files
from ._native import VERSION

__version__: str = VERSION

__all__ = [
    "Denoiser",
    "DeviceError",
    "Error",
    "FileError",
    "ForkError",
    "Info",
    "InputError",
    "ModelError",
    "OutOfMemoryError",
    "RawburnWarning",
    "Report",
    "__version__",
    "denoise_file",
    "denoise_files",
]
