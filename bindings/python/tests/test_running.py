"""Threads, processes, signals and callbacks."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import rawburn
import yardstick


@pytest.fixture(scope="module")
def denoiser():
    # Small tiles, so that a cancelled one soon ends, and room for one caller at a time.
    return rawburn.Denoiser(backend="cpu", memory=64 << 20)


@pytest.fixture(params=["array", "file"])
def work(request, denoiser, tmp_path, shoot):
    """Denoises a picture of 0.02 MP, or of so many times its sides. Its results would go to `tmp_path / "out"`."""

    def work(times, progress):
        counts = np.tile(shoot(), (times, times))
        if request.param == "array":
            return denoiser.denoise(counts, "RGGB", progress=progress)
        yardstick.write_dng(tmp_path / "a.dng", counts)
        return rawburn.denoise_file(tmp_path / "a.dng", tmp_path / "out", backend="cpu", tile=256, progress=progress)

    return work


def test_progress_rises_to_one_on_the_callers_thread(work):
    told = []
    work(2, lambda fraction: told.append((fraction, threading.get_ident())))
    assert told == sorted(told) and told[0][0] >= 0 and told[-1][0] == 1
    assert {thread for _, thread in told} == {threading.get_ident()}


def test_a_callbacks_own_exception_cancels(work, tmp_path):
    told, enough = [], LookupError("enough")

    def progress(fraction):
        told.append(fraction)
        raise enough

    with pytest.raises(LookupError) as raised:
        work(30, progress)
    assert raised.value is enough and len(told) == 1 and told[0] < 1
    assert not list(tmp_path.glob("out/*"))
    work(1, None)


def test_ctrl_c_is_answered_and_other_threads_run_meanwhile(work, tmp_path):
    # `append` runs no Python code, so it neither hands over the GIL nor looks for signals.
    told = []

    def interrupt():
        while not told:
            time.sleep(0.01)
        signal.raise_signal(signal.SIGINT)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        work(30, told.append)
    signal.signal(signal.SIGINT, usual)
    assert told[-1] < 1 and not list(tmp_path.glob("out/*"))


def test_a_callback_may_use_the_denoiser(denoiser, shoot):
    inner = []
    outer = denoiser.denoise(
        shoot(), "RGGB", progress=lambda _: inner or inner.append(denoiser.denoise(shoot(), "RGGB"))
    )
    assert np.array_equal(inner[0], outer)


def test_eight_threads_share_a_denoiser(shoot):
    # Half of them are the first to need the linear network.
    pictures = [(np.roll(shoot(), 2 * at, 0)[:48, :60], "RGGB") for at in range(4)]
    pictures += [(np.dstack([counts] * 3), "RGB") for counts, _ in pictures]
    denoiser, together = rawburn.Denoiser(backend="cpu"), threading.Barrier(8)

    def denoise(picture):
        together.wait(60)
        return denoiser.denoise(*picture)

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(denoise, pictures * 3))
    expected = [denoiser.denoise(*picture) for picture in pictures]
    assert all(np.array_equal(ours, theirs) for ours, theirs in zip(results, expected * 3, strict=True))


FORKS = """
import multiprocessing, sys
import numpy as np
import rawburn

counts = np.arange(40 * 30, dtype=np.uint16).reshape(40, 30)

def fresh():
    return rawburn.Denoiser(backend="cpu").denoise(counts, "RGGB")

def inherited():
    return denoiser.denoise(counts, "RGGB")

def file():
    return rawburn.denoise_file("a.dng")

def drop():
    global denoiser
    del denoiser

def forked(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function)

before = forked(fresh)
denoiser = rawburn.Denoiser(backend="cpu", threads=2)
assert np.array_equal(before, inherited())
for function in fresh, inherited, file:
    try:
        forked(function)
    except rawburn.ForkError as error:
        print(function.__name__, "spawn" in str(error))
forked(drop)
assert np.array_equal(before, inherited())
"""


def test_a_forked_worker_gets_the_answer_before_the_first_use_and_an_error_after(tmp_path):
    said = subprocess.check_output([sys.executable, "-c", FORKS], cwd=tmp_path, text=True, timeout=600)
    assert said.splitlines() == ["fresh True", "inherited True", "file True"]


def test_a_spawned_worker_can_be_handed_a_denoiser(denoiser, shoot):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert np.array_equal(
            pool.submit(denoiser.denoise, shoot(), "RGGB").result(), denoiser.denoise(shoot(), "RGGB")
        )


def test_python_may_end_while_a_thread_denoises(tmp_path):
    script = """
import threading, numpy as np, rawburn
began, counts = threading.Event(), np.zeros((3000, 3000), np.uint16)
work = lambda: rawburn.Denoiser(backend="cpu").denoise(counts, "RGGB", progress=lambda _: began.set())
threading.Thread(target=work, daemon=True).start()
began.wait()
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=600)
    assert (ended.returncode, ended.stderr) == (0, b"")
