"""Camera files."""

import numpy as np
import pytest

import rawburn
import yardstick


@pytest.fixture
def photo(tmp_path, shoot):
    shoot("RGGB", tmp_path / "IMG é 1.DNG")
    return tmp_path / "IMG é 1.DNG"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "keywords", "flags"),
    [
        ("clean.dng", {}, []),
        ("clean.JPG", {"strength": 0.5, "crop": (4, 6, 40, 30)}, ["--strength", "0.5", "--crop", "4,6,40,30"]),
        (
            "clean.dng",
            {"format": "CFA-DNG", "grain": 0.25, "compact": True},
            ["--format=cfa-dng", "--grain=0.25", "--compact"],
        ),
    ],
)
def test_a_result_is_the_commands_byte_for_byte(photo, tmp_path, command, name, keywords, flags):
    command("denoise", photo, "-o", tmp_path / "theirs" / name, *flags)
    assert rawburn.denoise_file(str(photo), str(tmp_path / name), backend="cpu", **keywords) == tmp_path / name
    assert (tmp_path / name).read_bytes() == (tmp_path / "theirs" / name).read_bytes()


def test_dark_frames_are_subtracted_as_by_the_command(photo, tmp_path, command):
    dark = yardstick.expose(np.zeros((126, 150)), yardstick.LEVELS["heavy"], "dark")
    yardstick.write_dng(tmp_path / "dark.dng", dark)
    command("denoise", photo, "-o", tmp_path / "theirs.dng", "--dark", tmp_path / "dark.dng")
    (report,) = rawburn.denoise_files(photo, tmp_path / "ours.dng", dark=tmp_path / "dark.dng", backend="cpu")
    assert report.result.read_bytes() == (tmp_path / "theirs.dng").read_bytes()


def test_a_makers_format_is_read(real_raws, tmp_path, command):
    source = real_raws / "canon_s40_colorchecker.crw"
    command("denoise", source, "-o", tmp_path / "theirs.dng", "--crop", "900,700,100,80")
    ours = rawburn.denoise_file(source, tmp_path / "ours.dng", crop=(900, 700, 100, 80), backend="cpu")
    assert ours.read_bytes() == (tmp_path / "theirs.dng").read_bytes()


def test_only_a_photos_own_result_is_replaced_and_only_when_asked(photo, tmp_path):
    before, result = photo.read_bytes(), rawburn.denoise_file(photo, backend="cpu")
    assert result == tmp_path / "IMG é 1-denoised.dng"
    first = result.read_bytes()
    with pytest.warns(rawburn.RawburnWarning, match="other settings"):
        rawburn.denoise_file(photo, grain=0.5, backend="cpu")
    assert result.read_bytes() == first
    assert rawburn.denoise_file(photo, grain=0.5, overwrite=True, backend="cpu").read_bytes() != first
    (tmp_path / "other.dng").write_bytes(before)
    for output in photo, tmp_path / "other.dng":
        with pytest.raises(rawburn.InputError, match="never overwritten"):
            rawburn.denoise_file(photo, output, overwrite=True, backend="cpu")
        assert output.read_bytes() == before


def test_a_folder_goes_on_past_a_damaged_file_and_resumes(photo, tmp_path):
    (tmp_path / "cut.dng").write_bytes(photo.read_bytes()[:5000])
    for kept in False, True:
        reports = {report.source: report for report in rawburn.denoise_files(tmp_path, tmp_path / "out", backend="cpu")}
        assert isinstance(reports[tmp_path / "cut.dng"].error, rawburn.FileError)
        assert (reports[photo].kept, reports[photo].error, len(reports)) == (kept, None, 2)
    assert names(tmp_path / "out") == [reports[photo].result.name]


@pytest.mark.filterwarnings("ignore:the batch was stopped")
def test_wrong_files_and_settings_are_refused_and_leave_nothing(photo, tmp_path):
    (tmp_path / "text.cr3").write_text("not a photo")
    (tmp_path / "share.jpg").write_bytes(b"\xff\xd8\xff\xe0" + bytes(100))
    before = names(tmp_path)
    for arguments, keywords, error, words in [
        ([tmp_path / "absent.cr3"], {}, rawburn.FileError, r"absent\.cr3: .*No such file"),
        ([tmp_path / "text.cr3"], {}, rawburn.FileError, "not a camera raw"),
        ([tmp_path / "share.jpg"], {}, rawburn.FileError, "not a camera raw"),
        ([tmp_path], {}, rawburn.FileError, "is a folder"),
        ([photo, tmp_path / "text.cr3" / "a.dng"], {}, rawburn.Error, r"text\.cr3"),
        ([photo, tmp_path / "a.gif"], {}, rawburn.InputError, "names no format"),
        ([photo], {"format": "gif"}, rawburn.InputError, 'format "gif"'),
        ([photo], {"strength": float("nan")}, rawburn.InputError, "strength is NaN"),
        ([photo], {"crop": (0, 0, 10)}, rawburn.InputError, "x, y, width and height"),
        ([photo], {"crop": (-1, 0, 10, 10)}, rawburn.InputError, "crop cannot be -1"),
        ([photo], {"crop": (0, 0, 9999, 10)}, rawburn.InputError, "outside the photo"),
        ([photo], {"model": "absent.onnx"}, rawburn.ModelError, "absent"),
        ([photo], {"backend": "wgpu", "device": "off"}, rawburn.DeviceError, "no usable GPU"),
        ([photo], {"grain": "some"}, TypeError, "grain"),
        ([photo], {"progress": 1}, TypeError, "progress must be a function"),
        ([photo], {"colour": 1}, TypeError, "colour"),
        ([None], {}, TypeError, "NoneType"),
    ]:
        with pytest.raises(error, match=words):
            rawburn.denoise_file(*arguments, **{"backend": "cpu"} | keywords)
        assert names(tmp_path) == before
