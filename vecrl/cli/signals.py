"""Signals that stop a training."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

STOPPING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
ECHO_SECONDS = 1.0  # `timeout` and job schedulers signal a process and then its group


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Lets the iteration end and be saved after Ctrl-C, SIGTERM or a hang-up. A later signal acts at once."""
    received: list[int] = []
    names = STOPPING_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    usual = {getattr(signal, name): signal.getsignal(getattr(signal, name)) for name in names if hasattr(signal, name)}
    if usual.get(hang_up := getattr(signal, "SIGHUP", None)) is signal.SIG_IGN:  # as under nohup
        del usual[hang_up]
    numbers, first_at = list(usual), 0.0

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        nonlocal first_at
        if not received:
            received.append(number)
            first_at = time.monotonic()
        elif time.monotonic() > first_at + ECHO_SECONDS:
            restore()
            signal.raise_signal(number)

    for number in numbers:
        signal.signal(number, note)
    try:
        yield received
    finally:
        restore()
