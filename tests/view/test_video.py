import math
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import DRIFTER, TRAINED_CARTPOLE, needs_gpu, write_task
from vecrl.config.settings import CameraSettings
from vecrl.view import shading, video
from vecrl.view.camera import Camera
from vecrl.view.scenery import Follower

PLAY = ("play", TRAINED_CARTPOLE, "--num_envs", 2)


def decoded(path):
    import imageio_ffmpeg  # a machine that runs only the GPU's tests may lack it

    reader = imageio_ffmpeg.read_frames(str(path))
    facts = next(reader)
    return facts, np.array([np.frombuffer(frame, np.uint8).reshape(*facts["size"][::-1], 3) for frame in reader], int)


def is_orange(picture):
    return picture[..., 0].astype(int) > picture[..., 2].astype(int) + 30


class Grounded(Drifter):
    def create_scene(self, scene):
        scene.add_ground()
        scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 0.13), gravity=False)


def picture_of(task, size=(320, 180)):
    camera = Camera(task, size)
    camera.pose(0)
    return camera, camera.picture(0.0)


@pytest.mark.slow
def test_an_mp4_has_every_frame_lasts_as_long_as_the_episode_and_moves(cli):
    cli("train", "--task", "Quadruped", "--num_envs", 4, "--max_iterations", 1)
    out = cli("play", "runs", "--num_envs", 2, "--video", "new/clip.mp4", "play.episode_length=50").out
    facts, frames = decoded("new/clip.mp4")
    assert (facts["size"], facts["fps"], facts["duration"], len(frames)) == ((640, 360), 25, 1.0, 25)
    assert (np.abs(frames[-1] - frames[0]).max(2) > 40).mean() > 0.003
    assert all(0.005 < is_orange(frame).mean() < 0.2 for frame in frames)
    assert [path.name for path in Path("new").iterdir()] == ["clip.mp4"]
    assert "clip.mp4" in out


def test_a_gif_needs_no_ffmpeg_on_the_path_and_filming_changes_no_result(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    short = (*PLAY, "--json", "play.episode_length=60")
    assert cli(*short, "--video", "clip.GIF", "--video_size", "99x61", "--follow", 1).json() == cli(*short).json()
    from PIL import Image, ImageSequence

    with Image.open("clip.GIF") as gif:
        durations = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
        assert (gif.size, len(durations), sum(durations)) == ((99, 61), 30, pytest.approx(1000, abs=10))


def test_no_frame_is_kept(tmp_path):
    task = vecrl.make(Grounded, 1, "cpu")
    with video.filming(task, 0, tmp_path / "clip.mp4", (320, 180)):
        task.step(torch.zeros(1, 3))
        tracemalloc.start()
        for _ in range(60):
            task.step(torch.zeros(1, 3))
        held = tracemalloc.get_traced_memory()[0]
        arrays = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*camera.py")])
        tracemalloc.stop()
    assert len(arrays.traces) < 20  # there are 30 frames
    assert held < 5 * 320 * 180 * 3


def test_the_film_of_an_evaluation_that_fails_is_kept(cli):
    train = ("train", "--task", DRIFTER, "--max_iterations", 1)
    cli(*train)
    broken = write_task("def total_reward(self, terms): return super().total_reward(terms) * torch.nan")
    assert (
        "no result" in cli("play", "runs", "--task", broken, "--video", "a.gif", "--video_size", "16x16", status=1).err
    )
    assert Path("a.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_a_ball_and_its_shadow_are_where_geometry_puts_them(device):
    camera, picture = picture_of(vecrl.make(Grounded, 1, device))
    eye, corner, across, down = camera._frame.cpu().numpy()
    centre, focal = np.array([0, 0, 0.13]), 90 / math.tan(CameraSettings().fov / 2)
    radius = focal * math.tan(math.asin(0.1 / np.linalg.norm(eye - centre)))
    rows, columns = np.nonzero(is_orange(picture))
    assert (len(rows), rows.mean(), columns.mean()) == pytest.approx((math.pi * radius**2, 89.5, 159.5), rel=0.02)

    rays = corner + (np.arange(320)[:, None] + 0.5) * across + (np.arange(180)[:, None, None] + 0.5) * down
    on_ground = eye - rays * eye[2] / rays[..., 2:]
    from_axis = np.linalg.norm(np.cross(on_ground - centre, list(shading.SUN)), axis=2)
    seen = (rays[..., 2] < 0) & ~is_orange(picture)
    assert picture[seen & (from_axis < 0.09)].mean(1).max() < picture[seen & (from_axis > 0.11)].mean(1).mean() - 25
    assert (seen & (from_axis < 0.09)).sum() > 100


def test_the_camera_catches_up_with_a_steady_mover_and_jumps_after_a_reset():
    follower = Follower(leash=1.0)
    for step in range(100):
        position = follower.follow(np.array([0.06 * step, 0, 0.02 * (-1) ** step]), 0.04)
    assert position == pytest.approx([0.06 * 99, 0, 0], abs=0.005)
    assert follower.follow(np.zeros(3), 0.04).tolist() == [0, 0, 0]


def test_a_failure_leaves_the_earlier_file_whole(tmp_path):
    (path := tmp_path / "clip.mp4").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), video.filming(vecrl.make(Grounded, 1, "cpu"), 0, path, (32, 18)):
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it needs a shell's ulimit")
@pytest.mark.parametrize(("name", "steps"), [("clip.mp4", 2), ("clip.gif", 2), ("clip.mp4", 400)])
def test_a_full_disk_is_reported_and_leaves_the_earlier_file_whole(tmp_path, monkeypatch, name, steps):
    import imageio_ffmpeg

    cramped = tmp_path / "ffmpeg"
    cramped.write_text(f'#!/bin/sh\nulimit -f 1\nexec "{imageio_ffmpeg.get_ffmpeg_exe()}" "$@"\n')
    cramped.chmod(0o755)
    monkeypatch.setenv("IMAGEIO_FFMPEG_EXE", str(cramped))
    (path := tmp_path / name).write_text("earlier")
    task = vecrl.make(Grounded, 1, "cpu")

    def film():
        with video.filming(task, 0, path, (160, 90)):
            for _ in range(steps):
                task.step(torch.zeros(1, 3))

    with pytest.raises(vecrl.VecrlError, match="ffmpeg could not write the video"):
        film()
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--video clip.avi", ".mp4 or .gif"),
        ("--video clip.mp4 --video_size 99x60", "even width"),
        ("--video clip.mp4 --video_size 99", "--video_size"),
        ("--video_size 64x64", "acts only with --video"),
        ("--video clip.mp4 --follow 2", "there are 2 environments"),
    ],
)
def test_mistakes_are_refused(cli, flags, message):
    assert message in cli(*PLAY, *flags.split(), status=2).err
    assert not list(Path().iterdir())
