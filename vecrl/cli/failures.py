"""What a failed command prints, and its exit status."""

import errno
import re
import shlex
import subprocess
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from pathlib import Path

from vecrl.errors import RunError, VecrlError, printable

_PACKAGE = Path(__file__).resolve().parents[1]
_LIBRARIES = [_PACKAGE, *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib"))]
_BAD_INDEX = re.compile("device-side assert|illegal memory access")
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|size calculation overflowed")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def report_failure(error: Exception, command_line: Sequence[str]) -> int:
    """Of a mistake in a task, shows the task's own frames. Only a fault of vecrl's gets a whole traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if _is_users(frame.filename)]
    if explained := _explain(error, command_line, in_task=bool(own)):
        error, own = explained, []  # the line that met it is not the one that caused it
    if isinstance(error, VecrlError):  # raised in a built-in task, it is about a setting or a file, not about the code
        own = [frame for frame in own if Path(frame.filename).parent != _PACKAGE.parent / "tasks"]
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


def as_command(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _cuda_complaint() -> str:
    """After an assert on the GPU, the first call to fail is often another library's, with a message of its own."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError as error:
        return str(error)
    return ""


def _explain(error: Exception, command_line: Sequence[str], in_task: bool) -> VecrlError | None:
    if _BAD_INDEX.search(f"{error} {_cuda_complaint()}"):
        return VecrlError(
            "An index was out of range on the GPU, which reports that late and cannot name the line. "
            f"On the CPU it is named, and --debug checks the kernels too:\n  {as_command(_on_the_cpu(command_line))}"
        )
    if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))):
        detail = str(error).partition("\n")[0][:300] or "no detail"
        return RunError(f"Memory ran out ({detail}). Lower --num_envs, or the size of a history or a network.")
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return RunError(f"Cannot write: {error.strerror}. Earlier checkpoints are whole. Make room, and pass --resume.")
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS, errno.EIO) and not in_task:
        return RunError(f"Cannot use {error.filename}: {error.strerror}. Earlier checkpoints are whole.")
    if isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG:
        return VecrlError(f"The name {str(error.filename)[:60]}... is too long for a file. Check that argument.")
    return None


def _on_the_cpu(command_line: Sequence[str]) -> list[str]:
    words, kept = iter(command_line), []
    for word in words:
        if word in ("--sim_device", "--rl_device"):
            next(words, None)
        elif not word.startswith(("--sim_device=", "--rl_device=")):
            kept.append(word)
    return [*kept, "--sim_device", "cpu"]


def _is_users(filename: str) -> bool:
    path = Path(filename).resolve()
    is_library = "site-packages" in path.parts or any(path.is_relative_to(folder) for folder in _LIBRARIES)
    return not filename.startswith("<") and not is_library
