"""The command line. Torch and Warp are imported only once the flags have been read."""

import importlib
import io
import logging
import os
import sys
from collections.abc import Sequence

from vecrl.cli.arguments import parse_arguments
from vecrl.cli.failures import report_failure
from vecrl.compute.process import tune_process
from vecrl.errors import printable


class _PlainText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def main(argv: Sequence[str] | None = None, command: str | None = None) -> int:
    """Runs `command`, or else the one that `argv` starts with. Returns the exit status."""
    tune_process()
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainText())
    logging.basicConfig(handlers=[handler])
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console may lack a letter of a name
        sys.stdout.reconfigure(errors="backslashreplace")
    argv = sys.argv[1:] if argv is None else argv
    logging.getLogger("vecrl").setLevel(logging.INFO)
    try:
        arguments = parse_arguments(argv, command)
        module = "train" if arguments.command == "distill" else arguments.command
        status: int = importlib.import_module(f"vecrl.cli.{module}").run(arguments)
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # the reader of a pipe, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        return report_failure(error, [*(["python", f"{command}.py"] if command else ["vecrl"]), *argv])
