"""Streams a task's pictures to ffmpeg, which writes an MP4 or a GIF."""

import contextlib
import logging
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import RunError, VecrlError
from vecrl.support.extras import import_extra
from vecrl.support.files import patiently
from vecrl.view.camera import Camera

logger = logging.getLogger(__name__)

DEFAULT_SIZE = (640, 360)
FRAME_RATE = 30  # or the nearest that is a whole number of control steps
SUFFIXES = (".mp4", ".gif")
WRITER = {"quality": None, "macro_block_size": 1, "ffmpeg_log_level": "error"}  # or it rescales and sets a quality
H264 = {"codec": "libx264", "pix_fmt_out": "yuv420p", "output_params": ["-preset", "superfast", "-crf", "20"]}
LOSSLESS = {"codec": "libx264rgb", "pix_fmt_out": "rgb24", "output_params": ["-preset", "ultrafast", "-qp", "0"]}
GIF_COLOURS = 96


def check_destination(path: Path, size: tuple[int, int]) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise VecrlError(f"--video {path} must be a file whose name ends in {' or '.join(SUFFIXES)}.")
    if path.suffix.lower() == ".mp4" and (size[0] % 2 or size[1] % 2):
        raise VecrlError("An MP4 needs an even width and height. Change --video_size.")
    _ffmpeg()


@contextlib.contextmanager
def filming(task: VecTask, env: int, path: Path, size: tuple[int, int]) -> Iterator[None]:
    """Films that environment while the task steps. The file appears whole or not at all."""
    camera = Camera(task, size)
    interval, steps = max(round(1 / (FRAME_RATE * task.dt)), 1), 0
    is_gif = path.suffix.lower() == ".gif"

    def shoot(_: Any) -> None:
        nonlocal steps
        if steps % interval == 0:
            camera.pose(env)
            try:
                writer.send(camera.picture(interval * task.dt).data)
            except OSError:
                raise RunError("ffmpeg could not write the video. Its reason is above.") from None
        steps += 1

    with _workplace(path) as folder:
        film, options = folder / "frames.mp4", WRITER | (LOSSLESS if is_gif else H264)
        writer = _ffmpeg().write_frames(film, size, fps=1 / (interval * task.dt), **options)
        with contextlib.closing(writer):
            writer.send(None)
            runtime_of(task).listeners.append(shoot)
            try:
                yield
            finally:
                runtime_of(task).listeners.remove(shoot)
        # The writer ignores how ffmpeg ended, but a film that was cut short has a broken index, and fails this pass.
        finished = _as_gif(film) if is_gif else _convert(film, "film.mp4", "-c", "copy", "-movflags", "+faststart")
        try:
            patiently(lambda: finished.replace(path))
        except PermissionError:  # on Windows, while a player has the earlier film open
            kept = finished.replace(path.with_stem(path.stem + folder.name.removeprefix(".video")))
            logger.warning("%s cannot be replaced, so the video is %s.", path, kept)


def _as_gif(film: Path) -> Path:
    """In two passes over a file, since in one ffmpeg would hold every frame until it had chosen the colours."""
    palette = _convert(film, "palette.png", "-vf", f"palettegen=max_colors={GIF_COLOURS}")
    return _convert(film, "film.gif", "-i", palette, "-lavfi", "paletteuse=dither=none")


def _convert(film: Path, name: str, *options: str | Path) -> Path:
    command = [_ffmpeg().get_ffmpeg_exe(), "-loglevel", "error", "-abort_on", "empty_output", "-i", film]
    result = subprocess.run([*command, *options, film.with_name(name)], stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        reason = " ".join(result.stderr.decode(errors="replace").split())[:300]
        raise RunError(f"ffmpeg could not write the video: {reason or f'status {result.returncode}'}")
    return film.with_name(name)


@contextlib.contextmanager
def _workplace(path: Path) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(prefix=".video_", dir=path.parent)
    except OSError as error:
        raise VecrlError(f"Cannot write {path}: {error.strerror}. Give --video another place.") from None
    with folder as name:
        yield Path(name).resolve()


def _ffmpeg() -> Any:
    return import_extra("imageio_ffmpeg", "--video", "imageio-ffmpeg")
