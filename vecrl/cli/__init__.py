"""The command line. Torch and Warp are imported only once the flags have been read."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence

from vecrl.cli.arguments import parse_arguments
from vecrl.cli.failures import report_failure
from vecrl.cli.grid import is_experiment
from vecrl.compute.process import tune_process
from vecrl.errors import printable


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(argv: Sequence[str] | None = None, command: str | None = None) -> int:
    """Runs `command`, or else the one that `argv` starts with. Returns the exit status."""
    set_up_process()
    words = sys.argv[1:] if argv is None else argv
    command_line = [*(["python", f"{command}.py"] if command else ["vecrl"]), *words]

    def run() -> int:
        arguments = parse_arguments(words, command)
        arguments.command_line = command_line
        module = "train" if arguments.command == "distill" else arguments.command
        module = "experiment" if is_experiment(arguments) else module
        return importlib.import_module(f"vecrl.cli.{module}").run(arguments)

    return guarded(run, command_line)


def set_up_process() -> None:
    tune_process()
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainText())
    logging.basicConfig(handlers=[handler])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("vecrl").setLevel(logging.INFO)


def guarded(work: Callable[[], int], command_line: Sequence[str]) -> int:
    """Turns a failure of `work` into a message and an exit status."""
    try:
        return work()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader of a pipe, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        return report_failure(error, command_line)
