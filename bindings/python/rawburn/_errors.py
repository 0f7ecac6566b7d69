"""What rawburn raises. An argument of the wrong type is a plain TypeError."""


class Error(Exception):
    """The base of rawburn's exceptions. By itself it is a fault in rawburn."""


class InputError(Error, ValueError):
    """A shape, pattern, level, sample or option is wrong."""


class ModelError(Error):
    """The model cannot be read, or has no network for this picture."""


class DeviceError(Error, RuntimeError):
    """The backend that was named is missing or has failed."""


class FileError(Error, OSError):
    """A photo cannot be read, is damaged or is not supported, or its result cannot be written."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory."""


class ForkError(Error, RuntimeError):
    """This process was forked from one that had already used rawburn."""


class RawburnWarning(UserWarning):
    """The work was done, but a device was given up, metadata was lost, or an earlier result was kept."""
