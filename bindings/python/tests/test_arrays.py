"""Pictures and planes in memory."""

import tracemalloc
from importlib.metadata import metadata, requires

import numpy as np
import pytest
import rawpy

import rawburn
import yardstick

LEVELS = {"black": yardstick.BLACK, "white": yardstick.WHITE}
XTRANS = yardstick.PATTERNS["xtrans"]
# The same, from its second row and third column on.
SHIFTED = "".join(np.roll(np.reshape(list(XTRANS), (6, 6)), (-1, -2), (0, 1)).flat)


@pytest.fixture(scope="module")
def denoiser():
    return rawburn.Denoiser(backend="cpu")


@pytest.fixture(scope="module")
def counts(shoot):
    return shoot()[:34, :48].copy()


def counts_from(rgb, dng):
    """The largest difference from a result of the command, in that file's counts."""
    with rawpy.imread(str(dng)) as raw:
        black, white = raw.black_level_per_channel[0], raw.white_level
        return np.abs(np.clip(black + rgb * (white - black), 0, 65535) - raw.raw_image_visible[..., :3]).max()


@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR", XTRANS, SHIFTED])
def test_pixels_are_the_commands_within_one_count(denoiser, pattern, tmp_path, shoot, command, scene):
    counts = shoot(pattern, tmp_path / "a.dng", margins=(6, 12))
    command("denoise", tmp_path / "a.dng", "-o", tmp_path / "clean.dng")
    rgb = denoiser.denoise(counts, pattern=pattern, **LEVELS)
    assert (rgb.shape, rgb.dtype, rgb.flags.writeable) == ((*counts.shape, 3), np.float32, True)
    assert counts_from(rgb, tmp_path / "clean.dng") <= 1
    assert yardstick.psnr(rgb, scene) > 34
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:
        assert np.array_equal(denoiser.denoise_rawpy(raw), rgb)


def test_a_model_may_be_a_file_with_an_xtrans_network(xtrans_model, tmp_path, shoot, command):
    counts = shoot(SHIFTED, tmp_path / "a.dng")
    command("denoise", tmp_path / "a.dng", "-o", tmp_path / "clean.dng", "--model", xtrans_model)
    denoiser = rawburn.Denoiser(xtrans_model, "cpu")
    assert counts_from(denoiser.denoise(counts, SHIFTED, **LEVELS), tmp_path / "clean.dng") <= 1
    with pytest.raises(rawburn.ModelError, match="no Bayer network, only X-Trans"):
        denoiser.denoise(counts, "RGGB")


def test_rawpy_gives_the_pattern_past_odd_margins_and_each_sites_black(denoiser, tmp_path, shoot):
    shoot("GRBG", tmp_path / "a.dng")
    with rawpy.imread(str(tmp_path / "a.dng")) as raw:

        class Odd:
            sizes = raw.sizes._replace(top_margin=1, left_margin=3)
            raw_image_visible = raw.raw_image[1:40, 3:50]
            black_level_per_channel = (1000, 1010, 1020, 1030)
            color_desc, num_colors, white_level, raw_color = raw.color_desc, 3, 16000, raw.raw_color

        black = [1000 + 10 * raw.raw_color(y, x) for y in (1, 2) for x in (3, 4)]
        assert np.array_equal(
            denoiser.denoise_rawpy(Odd()), denoiser.denoise(Odd.raw_image_visible, "GBRG", black, 16000)
        )
        Odd.color_desc = b"GMCY"
        with pytest.raises(rawburn.InputError, match="GMCY"):
            denoiser.denoise_rawpy(Odd())
    with pytest.raises(TypeError, match=r"rawpy\.imread"):
        denoiser.denoise_rawpy(str(tmp_path / "a.dng"))


def test_rawpy_may_hold_a_linear_dng(denoiser, tmp_path, shoot, command):
    shoot("RGGB", tmp_path / "a.dng")
    command("denoise", tmp_path / "a.dng", "-o", tmp_path / "linear.dng", "--strength", "0")
    expected = denoiser.denoise(yardstick.read_linear_dng(tmp_path / "linear.dng").astype(np.float32), "RGB")
    with rawpy.imread(str(tmp_path / "linear.dng")) as raw:
        np.testing.assert_allclose(denoiser.denoise_rawpy(raw), expected, atol=1e-5)


def test_a_real_raw_keeps_the_colours_that_libraw_gives(denoiser, real_raws):
    with rawpy.imread(str(real_raws / "kodak_dc120_jpeg.kdc")) as raw:
        rgb = denoiser.denoise_rawpy(raw)
        plain = {"gamma": (1, 1), "no_auto_bright": True, "adjust_maximum_thr": 0, "output_bps": 16}
        theirs = raw.postprocess(user_wb=[1, 1, 1, 1], output_color=rawpy.ColorSpace.raw, **plain) / 65535
    np.testing.assert_allclose(rgb.mean((0, 1)), theirs.mean((0, 1)), rtol=0.02)


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field(array):
    records = np.zeros(array.shape, [("flag", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def odd_rows(array):
    rows = np.zeros(len(array), [("values", array.dtype, array.shape[1:]), ("flag", "u1")])
    rows["values"] = array
    return rows["values"]


LAYOUTS = {
    "crop": lambda a: np.pad(a, 3, constant_values=7 if a.dtype.kind == "u" else np.nan)[(slice(3, -3),) * a.ndim],
    "fortran": np.asfortranarray,
    "negative": lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
    "upside down": lambda a: a[::-1].copy()[::-1],
    "stepped": lambda a: a.repeat(2, 0).repeat(3, 1)[::2, ::3],
    "swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "swapped twice": lambda a: a.astype(a.dtype.newbyteorder().newbyteorder()),
    "read-only": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
    "unaligned": unaligned,
    "field": field,
    "odd rows": odd_rows,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_in_memory_changes_nothing(denoiser, counts, layout):
    for array, pattern in (counts, "RGGB"), (counts.astype(np.float32), "RGGB"), (np.dstack([counts] * 3), "RGB"):
        assert np.array_equal(
            denoiser.denoise(layout(array), pattern, **LEVELS), denoiser.denoise(array, pattern, **LEVELS)
        )
    planes = (counts.reshape(-1)[:1024].reshape(1, 4, 16, 16) / 16383).astype(np.float32)
    assert np.array_equal(denoiser.infer(layout(planes)), denoiser.infer(planes))


def test_strides_may_be_zero_or_overlap(denoiser, counts):
    windows = np.lib.stride_tricks.sliding_window_view(counts[0], 20)
    for array in np.broadcast_to(counts[0], (20, 48)), np.broadcast_to(counts[0, 0], (20, 20)), windows:
        assert np.array_equal(denoiser.denoise(array, "RGGB"), denoiser.denoise(array.copy(), "RGGB"))


def test_a_crop_of_a_mosaic_is_not_copied(denoiser):
    crop = np.full((300, 300), 5000, np.uint16)[10:-10, 10:-10]
    tracemalloc.start()
    rgb = denoiser.denoise(crop, "RGGB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rgb.nbytes <= peak < rgb.nbytes + crop.nbytes / 2


def test_patterns_and_levels_are_taken_as_people_write_them(denoiser, counts):
    expected = denoiser.denoise(counts, "RGGB", **LEVELS)
    for pattern, black in ("rggb", [1024] * 4), (" Rg\ngB", np.full((2, 2), 1024.0)), ("RGGB", np.uint16(1024)):
        assert np.array_equal(denoiser.denoise(counts, pattern, black, 16383), expected)
    raised = counts + np.tile(np.array([[0, 10], [20, 30]], np.uint16), (17, 24))
    levels = np.array([0, 10, 20, 30])
    assert np.array_equal(denoiser.denoise(raised, "RGGB", 1024 + levels, 16383 + levels), expected)
    rows = " ".join(XTRANS[at : at + 6].lower() for at in range(0, 36, 6))
    assert np.array_equal(denoiser.denoise(counts, rows), denoiser.denoise(counts, XTRANS, 0, [65535] * 3))
    shares = ((counts - 1024.0) / (16383 - 1024)).astype(np.float32)
    np.testing.assert_allclose(denoiser.denoise(shares, "RGGB"), expected, atol=1e-5)


def flat(*shape, value=0.5, dtype=np.float32):
    return np.broadcast_to(np.array(value, dtype), shape)


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ((flat(8, 8, dtype=np.float64), "RGGB"), TypeError, "uint16 or float32, not a ndarray of float64"),
        ((flat(8, 8, dtype=np.int16), "RGGB"), TypeError, "int16"),
        (([[1, 2], [3, 4]], "RGGB"), TypeError, "list"),
        ((None, "RGGB"), TypeError, "NoneType"),
        ((flat(8, 8), None), TypeError, "pattern must be a str"),
        ((flat(8, 8), "RGGB", "0"), TypeError, "black must be a number"),
        ((flat(8, 8), "RGGB", None), TypeError, "black must be a number"),
        ((flat(), "RGGB"), rawburn.InputError, r"shape \(\)"),
        ((flat(64), "RGGB"), rawburn.InputError, r"shape \(64,\)"),
        ((flat(8, 8, 4), "RGGB"), rawburn.InputError, r"shape \(8, 8, 4\)"),
        ((flat(8, 8, 3), "RGGB"), rawburn.InputError, r"needs \[height, width\]"),
        ((flat(8, 8), "RGB"), rawburn.InputError, r"needs \[height, width, 3\]"),
        ((flat(0, 8), "RGGB"), rawburn.InputError, "empty"),
        ((flat(1, 8), "RGGB"), rawburn.InputError, "sides run from 2"),
        ((flat(5, 8), XTRANS), rawburn.InputError, "sides run from 6"),
        ((flat(2, 2**20 + 1), "RGGB"), rawburn.InputError, "over 1048576"),
        ((flat(8, 8), "RGBG"), rawburn.InputError, 'pattern "RGBG"'),
        ((flat(8, 8), ""), rawburn.InputError, 'pattern ""'),
        ((flat(8, 8), "RGGB" * 9), rawburn.InputError, "X-Trans"),
        ((flat(8, 8), XTRANS + "G"), rawburn.InputError, "X-Trans"),
        ((flat(8, 8), "RGGB", [0, 0, 0]), rawburn.InputError, "black has 3 values"),
        ((flat(8, 8), XTRANS, 0, [1, 1, 1, 1]), rawburn.InputError, "white has 4 values"),
        ((flat(8, 8), "RGGB", []), rawburn.InputError, "black has 0 values"),
        ((flat(8, 8), "RGGB", 1024), rawburn.InputError, "white level 1 is not above the black level 1024"),
        ((flat(8, 8), "RGGB", np.nan), rawburn.InputError, "not above"),
        ((flat(8, 8, value=np.nan), "RGGB"), rawburn.InputError, "NaN"),
        ((flat(8, 8, value=np.inf), XTRANS), rawburn.InputError, "infinity"),
    ],
)
def test_wrong_pictures_are_refused(denoiser, arguments, error, words):
    with pytest.raises(error, match=words):
        denoiser.denoise(*arguments)


def test_infer_is_the_commands_and_outlives_its_denoiser(tmp_path, command):
    for channels, sides in (4, (32, 64)), (3, (16, 32)):
        planes = np.random.default_rng(0).random((3, channels, 16, 32), np.float32)
        np.save(tmp_path / "in.npy", planes)
        command("infer", tmp_path / "in.npy", "-o", tmp_path / "out.npy")
        answer = rawburn.Denoiser(backend="cpu").infer(planes)
        assert (answer.shape, answer.dtype, answer.flags.writeable) == ((3, 3, *sides), np.float32, True)
        assert np.array_equal(answer, np.load(tmp_path / "out.npy"))


@pytest.mark.parametrize(
    ("planes", "error", "words"),
    [
        (flat(1, 4, 16, 16, dtype=np.float64), TypeError, "float64"),
        (flat(), rawburn.InputError, "batch, planes"),
        (flat(4, 16, 16), rawburn.InputError, "batch, planes"),
        (flat(0, 4, 16, 16), rawburn.InputError, "batch, planes"),
        (flat(1, 5, 16, 16), rawburn.InputError, "5 planes, and the model takes 4 or 3"),
        (flat(1, 4, 16, 17), rawburn.InputError, "multiples of"),
        (flat(1, 4, 0, 16), rawburn.InputError, "multiples of"),
        (flat(1, 4, 16, 16, value=np.nan), rawburn.InputError, "NaN"),
    ],
)
def test_wrong_planes_are_refused(denoiser, planes, error, words):
    with pytest.raises(error, match=words):
        denoiser.infer(planes)


@pytest.mark.parametrize(
    ("keywords", "error", "words"),
    [
        ({"model": "absent.onnx"}, rawburn.ModelError, r"absent\.onnx: No such file"),
        ({"model": __file__}, rawburn.ModelError, "damaged"),
        ({"model": None}, TypeError, "NoneType"),
        ({"backend": "cuda"}, rawburn.InputError, "auto, wgpu, cpu, ndarray"),
        ({"backend": "wgpu", "device": "off"}, rawburn.DeviceError, "no usable GPU"),
        ({"precision": "f64"}, rawburn.InputError, "auto, f16, f32"),
        ({"threads": 0}, rawburn.InputError, "0 threads"),
        ({"threads": -1}, rawburn.InputError, "threads cannot be -1"),
        ({"memory": "512M"}, TypeError, "memory must be a whole number"),
        ({"memory": 1}, rawburn.InputError, "memory budget"),
        ({"tile": 1}, rawburn.InputError, "a tile of 1"),
    ],
)
def test_wrong_options_are_refused(keywords, error, words):
    with pytest.raises(error, match=words):
        rawburn.Denoiser(**{"backend": "cpu"} | keywords)


def test_a_gpu_gives_the_cpus_picture(counts, small_model, gpu):
    denoiser = rawburn.Denoiser(small_model, "wgpu", precision="f32", device=0, tile=64)
    expected = rawburn.Denoiser(small_model, "cpu").denoise(counts, "RGGB")
    np.testing.assert_allclose(denoiser.denoise(counts, "RGGB"), expected, atol=1e-4 * np.abs(expected).max())
    assert (denoiser.info.model, denoiser.info.backend, denoiser.info.kernels) == ("small", "wgpu", "portable")


def test_a_fallback_is_told_once(counts):
    with pytest.warns(rawburn.RawburnWarning, match="no adapter matches") as told:
        denoiser = rawburn.Denoiser("Default", "AUTO", device="no such card")
        denoiser.denoise(counts, "RGGB")
    assert [str(warning.message) for warning in told] == denoiser.info.warnings
    assert (denoiser.info.backend, denoiser.info.precision, told[0].filename) == ("cpu", "f32", __file__)


def test_the_package_needs_numpy_alone_and_says_that_it_holds_rawler():
    assert [need.split(">")[0].strip() for need in requires("rawburn")] == ["numpy"]
    about = metadata("rawburn")
    assert about["Version"] == rawburn.__version__ and "LGPL-2.1" in about["License-Expression"]
    assert any(name.endswith("LICENSE-rawler") for name in about.get_all("License-File"))
