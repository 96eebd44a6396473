"""Pretend cards whose graphs are tapes. As a program, it is one rank of `vecrl`, on a machine with a card each."""

import contextlib
import os
import sys
from unittest import mock

from benchmarks.pretend_cuda import pretend_cuda
from tests.training.tape import TapeRecorder
from vecrl.cli import main
from vecrl.training import training


class CardRecorder(TapeRecorder):
    def __init__(self, cards):
        super().__init__()
        self._cards = cards

    def record(self, *arguments):
        with self._cards.capturing():
            replay, result = super().record(*arguments)
        return self._cards.unchecked()(replay), result  # each call was checked as it was recorded


@contextlib.contextmanager
def taped_cards(count=1):
    with (
        pretend_cuda(count) as cards,
        mock.patch.object(training, "recorder_for", lambda on: CardRecorder(cards) if on.type == "cuda" else None),
    ):
        yield cards


if __name__ == "__main__":
    os.environ.update(LOCAL_RANK=os.environ["RANK"], LOCAL_WORLD_SIZE=os.environ["WORLD_SIZE"])
    with taped_cards(int(os.environ["WORLD_SIZE"])):
        sys.exit(main())
