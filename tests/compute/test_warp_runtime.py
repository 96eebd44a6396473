import logging
import threading
from unittest import mock

import pytest
import warp as wp

from vecrl.compute import warp_runtime


@pytest.fixture
def news(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "vecrl")
    monkeypatch.setattr(warp_runtime, "NEWS_INTERVAL", 0.01)
    return caplog


def test_a_long_compile_says_what_it_is_and_that_it_goes_on(news, monkeypatch):
    monkeypatch.setattr(warp_runtime, "FIRST_NEWS", 0)
    heard = threading.Event()
    monkeypatch.setattr(news.handler, "flush", lambda: len(news.records) > 1 and heard.set())
    with warp_runtime.telling_of_compiles("the physics", "cuda:0"):
        assert heard.wait(60)
    first, second, *_, last = news.messages
    assert first.startswith("Compiling the physics for cuda:0")
    assert second.startswith("Still compiling")
    assert last.startswith("The compiler ended")


def test_a_kernel_from_the_cache_says_nothing_and_leaves_no_thread(news, monkeypatch):
    monkeypatch.setattr(warp_runtime, "FIRST_NEWS", 600)
    before = set(threading.enumerate())
    with warp_runtime.telling_of_compiles("the physics", "cuda:0"):
        pass
    assert (news.messages, set(threading.enumerate()) - before) == ([], set())


def test_a_card_gets_machine_code_of_its_own_beside_an_older_one(monkeypatch):
    warp_runtime.start_warp()
    runtime = wp.get_device("cpu").runtime
    for name, value in {"default_ptx_arch": 75, "driver_version": (99, 0)}.items():
        monkeypatch.setattr(runtime, name, value, raising=False)
    card = mock.Mock(is_cpu=False, is_cubin_supported=True, arch=90, runtime=runtime)
    card.get_cuda_output_format = lambda: wp.Device.get_cuda_output_format(card)
    assert (card.get_cuda_output_format(), wp.Device.get_cuda_compile_arch(card)) == ("cubin", 90)
    monkeypatch.setattr(wp.config, "cuda_output", None)
    assert (card.get_cuda_output_format(), wp.Device.get_cuda_compile_arch(card)) == ("ptx", 75)
