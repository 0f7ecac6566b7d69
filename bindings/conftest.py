"""Photos and models that the tests of both bindings make for themselves."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import yardstick

TOOLS = Path(yardstick.__file__).parent


@pytest.fixture(scope="session")
def scene():
    """Soft waves in sRGB, from 0 to 1."""
    y, x = np.mgrid[:126, :150]
    return np.stack([0.5 + 0.2 * np.sin(x / 17 + phase) * np.cos(y / 23 - phase) for phase in (0, 0.5, 1)], -1)


@pytest.fixture(scope="session")
def shoot(scene):
    """Gives the scene's noisy counts through a pattern, and writes them to a DNG if a path is given."""

    def shoot(pattern="RGGB", path=None, margins=None):
        light = yardstick.mosaic(yardstick.to_camera(scene), pattern)
        counts = yardstick.expose(light, yardstick.LEVELS["heavy"], pattern)
        if path:
            top, left = margins or (0, 0)
            stored = np.pad(counts, ((top, 0), (left, 0)), constant_values=yardstick.BLACK)
            yardstick.write_dng(path, stored, pattern, margins=margins)
        return counts

    return shoot


@pytest.fixture(scope="session")
def xtrans_model(tmp_path_factory):
    """An X-Trans network with random weights."""
    path = tmp_path_factory.mktemp("model") / "xtrans.onnx"
    script = "import architectures as a, onnx, sys; onnx.save(a.ARCHITECTURES['gated_xtrans'].model(True), sys.argv[1])"
    subprocess.run([sys.executable, "-c", script, path], cwd=TOOLS, check=True)
    return path


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    """A Bayer network with few kernels, since a software adapter is slow to build each."""
    path = tmp_path_factory.mktemp("model") / "small.onnx"
    subprocess.run([sys.executable, "make_unet.py", path, "--width=4", "--depth=0", "--side=0"], cwd=TOOLS, check=True)
    return path


@pytest.fixture(scope="session")
def gpu():
    if not os.environ.get("RAWBURN_REQUIRE_GPU"):
        pytest.skip("RAWBURN_REQUIRE_GPU is not set")


@pytest.fixture(scope="session")
def command():
    """Runs the command that RAWBURN names, on the CPU."""
    return lambda *arguments: subprocess.run([os.environ["RAWBURN"], *arguments, "--backend", "cpu"], check=True)


@pytest.fixture(scope="session")
def real_raws():
    folder = TOOLS.parent.parent / "shared" / "raws"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    return folder
