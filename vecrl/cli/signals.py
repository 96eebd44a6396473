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
    first_at = 0.0

    def note(number: int, _: object) -> None:
        nonlocal first_at
        if not received:
            received.append(number)
            first_at = time.monotonic()
        elif time.monotonic() > first_at + ECHO_SECONDS:
            usual_handlers.close()
            signal.raise_signal(number)

    with contextlib.ExitStack() as usual_handlers:
        for name in STOPPING_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)
            if number and not (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):  # as under nohup
                usual_handlers.callback(signal.signal, number, signal.signal(number, note))
        yield received
