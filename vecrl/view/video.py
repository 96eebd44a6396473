"""Streams a task's pictures to ffmpeg, which writes an MP4 or a GIF."""

import contextlib
import functools
import logging
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import RunError, VecrlError
from vecrl.support.extras import import_extra
from vecrl.view.camera import Camera

logger = logging.getLogger(__name__)

DEFAULT_SIZE = (640, 360)
FRAME_RATE = 30  # or the nearest that is a whole number of control steps
SUFFIXES = (".mp4", ".gif")
H264 = ["-c:v", "libx264", "-preset", "superfast", "-crf", "20", "-pix_fmt", "yuv420p", "-movflags", "+faststart"]
LOSSLESS = ["-c:v", "libx264rgb", "-preset", "ultrafast", "-qp", "0"]
GIF_COLOURS = 96


def check_destination(path: Path, size: tuple[int, int]) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise VecrlError(f"--video {path} must be a file whose name ends in {' or '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".mp4" and (size[0] % 2 or size[1] % 2):
        raise VecrlError("An MP4 needs an even width and height. Change --video_size.")
    _find_ffmpeg()


@contextlib.contextmanager
def filming(task: VecTask, env: int, path: Path, size: tuple[int, int]) -> Iterator[None]:
    """Films that environment while the task steps. The file appears whole or not at all."""
    ffmpeg, camera = _find_ffmpeg(), Camera(task, size)
    interval, steps = max(round(1 / (FRAME_RATE * task.dt)), 1), 0
    rate = Fraction(1 / (interval * task.dt)).limit_denominator(1000)
    is_gif = path.suffix.lower() == ".gif"

    def shoot(_: Any) -> None:
        nonlocal steps
        if steps % interval == 0:
            camera.pose(env)
            pipe.write(camera.picture(interval * task.dt).data)
        steps += 1

    with _workplace(path) as folder:
        film = folder / ("film.mkv" if is_gif else "film.mp4")
        source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*size), "-r", str(rate), "-i", "-"]
        with _running(ffmpeg, *source, *(LOSSLESS if is_gif else H264), film) as pipe:
            runtime_of(task).listeners.append(shoot)
            try:
                yield
            finally:
                runtime_of(task).listeners.remove(shoot)
        finished = _as_gif(ffmpeg, film) if is_gif else film
        try:
            finished.replace(path)
        except PermissionError:  # on Windows, while a player has the earlier film open
            kept = finished.replace(path.with_stem(path.stem + folder.name.removeprefix(".video")))
            logger.warning("%s cannot be replaced, so the video is %s.", path, kept)


def _as_gif(ffmpeg: str, film: Path) -> Path:
    """In two passes over a file, since in one ffmpeg would hold every frame until it had chosen the colours."""
    palette, gif = film.with_name("palette.png"), film.with_suffix(".gif")
    with _running(ffmpeg, "-i", film, "-vf", f"palettegen=max_colors={GIF_COLOURS}", palette):
        pass
    with _running(ffmpeg, "-i", film, "-i", palette, "-lavfi", "paletteuse=dither=none", gif):
        return gif


@contextlib.contextmanager
def _workplace(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".video_", dir=path.parent)
    except OSError as error:
        raise VecrlError(f"Cannot write {path}: {error.strerror}. Give --video another place.") from None
    with folder as name:
        yield Path(name).resolve()


@contextlib.contextmanager
def _running(ffmpeg: str, *arguments: str | Path) -> Iterator[Any]:
    """Yields its standard input, and waits for it to end."""
    with tempfile.TemporaryFile() as complaints:
        command = [ffmpeg, "-loglevel", "error", *map(str, arguments)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=complaints, stderr=complaints)
        try:
            yield process.stdin
        except OSError:
            if process.poll() is None and not _ends_soon(process):
                raise  # not a pipe that ffmpeg closed
        finally:
            process.communicate()
        if process.returncode:
            complaints.seek(0)
            reason = " ".join(complaints.read().decode(errors="replace").split())[:300]
            raise RunError(f"ffmpeg could not write the video: {reason or f'status {process.returncode}'}")


def _ends_soon(process: "subprocess.Popen[bytes]") -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        return process.wait(timeout=2) != 0
    return False


@functools.cache
def _find_ffmpeg() -> str:
    """The system's, if it has H.264."""
    if installed := shutil.which("ffmpeg"):
        with contextlib.suppress(OSError):
            if b"libx264rgb" in subprocess.run([installed, "-encoders"], capture_output=True).stdout:
                return installed
    return import_extra("imageio_ffmpeg", "--video, with no ffmpeg on the PATH,", "imageio-ffmpeg").get_ffmpeg_exe()
