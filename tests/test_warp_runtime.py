import logging
import threading

import pytest

from vecrl import warp_runtime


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
