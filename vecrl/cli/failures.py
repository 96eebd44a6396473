"""What a failed command prints, and its exit status."""

import re
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from vecrl.config.built_in import BUILT_IN_FOLDER
from vecrl.errors import RunError, VecrlError, printable
from vecrl.support.failures import failure_of_the_machine, users_frames
from vecrl.support.shell import as_command

_BAD_INDEX = re.compile("device-side assert|illegal memory access")


def report_failure(error: Exception, command_line: Sequence[str]) -> int:
    """Of a mistake in a task, shows the task's own frames. Only a fault of vecrl's gets a whole traceback."""
    own = users_frames(error)
    if explained := _explain(error, command_line):
        error, own = explained, []  # the line that met it is not the one that caused it
    if isinstance(error, VecrlError):  # raised in a built-in task, it is about a setting or a file, not about the code
        own = [frame for frame in own if Path(frame.filename).parent != BUILT_IN_FOLDER]
    if not (own or isinstance(error, VecrlError | SyntaxError)):
        traceback.print_exception(error)
        return 1
    if own:
        print("In your task:\n" + "".join(traceback.format_list(own)), end="", file=sys.stderr)
    if isinstance(error, VecrlError):
        kind = RunError if isinstance(error, RunError) else VecrlError
        print(printable(f"{kind.__name__}: {error}"), file=sys.stderr)
        return error.exit_status
    print(printable("".join(traceback.format_exception_only(error))), end="", file=sys.stderr)
    return VecrlError.exit_status


def _cuda_complaint() -> str:
    """After an assert on the GPU, the first call to fail is often another library's, with a message of its own."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    return ""


def _explain(error: Exception, command_line: Sequence[str]) -> VecrlError | None:
    if _BAD_INDEX.search(f"{error} {_cuda_complaint()}"):
        return VecrlError(
            "An index was out of range on the GPU, which reports that late and cannot name the line. "
            f"On the CPU it is named, and --debug checks the kernels too:\n  {as_command(*_on_the_cpu(command_line))}"
        )
    return failure_of_the_machine(error)


def _on_the_cpu(command_line: Sequence[str]) -> list[str]:
    words, kept = iter(command_line), []
    for word in words:
        if word in ("--sim_device", "--rl_device"):
            next(words, None)
        elif not word.startswith(("--sim_device=", "--rl_device=")):
            kept.append(word)
    return [*kept, "--sim_device", "cpu"]
