import subprocess
import sys
from pathlib import Path

import pytest
import warp as wp

from vecrl.compute import warp_runtime


@wp.kernel
def double(numbers: wp.array(dtype=float)):
    numbers[0] = 2.0 * numbers[0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    warp_runtime.start_warp()
    monkeypatch.setattr(wp.config, "kernel_cache_dir", str(tmp_path / "cache"))
    return tmp_path / "cache"


def doubled_as_in_a_new_process():
    double.module.unload()
    warp_runtime._loaded.clear()
    numbers = wp.array([21.0], dtype=float, device="cpu")
    warp_runtime.record_launch("a test", double, 1, [numbers], "cpu").launch()
    return numbers.numpy()[0]


@pytest.mark.slow
def test_a_damaged_file_is_built_again_and_a_whole_one_is_not(cache):
    assert doubled_as_in_a_new_process() == 42
    for pattern, damage in (
        ("*/*.meta", lambda data: b""),
        ("*/*.o", lambda data: data[: len(data) // 2]),
        ("*/*.o", lambda data: data[:64] + bytes(200) + data[264:]),  # its code, behind a sound header
    ):
        (file,) = cache.glob(pattern)
        file.write_bytes(damaged := damage(file.read_bytes()))
        assert doubled_as_in_a_new_process() == 42
        assert file.read_bytes() != damaged
    before = {file: file.stat().st_ino for file in cache.glob("*/*")}
    assert doubled_as_in_a_new_process() == 42
    assert {file: file.stat().st_ino for file in cache.glob("*/*")} == before


def test_a_cache_that_cannot_be_written_is_named_and_the_kernel_runs(cache, caplog):
    cache.touch()
    assert doubled_as_in_a_new_process() == 42
    assert str(cache) in caplog.text


@pytest.mark.slow
def test_a_cache_that_cannot_be_created_is_named(cache, monkeypatch):
    cache.touch()
    monkeypatch.setenv("WARP_CACHE_PATH", str(cache))
    start = "from vecrl.compute.warp_runtime import start_warp; start_warp()"
    root = Path(__file__).parents[2]
    error = subprocess.run([sys.executable, "-c", start], capture_output=True, text=True, check=False, cwd=root).stderr
    assert f"RunError: Cannot use the kernel cache: {cache}" in error
