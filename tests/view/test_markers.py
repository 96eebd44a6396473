"""Colours, markers and a placed camera. From straight above, a picture is a map whose every pixel is known."""

import math

import numpy as np
import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.view.test_stage import clients, watching  # noqa: F401 (a fixture)
from vecrl import Marker
from vecrl.view.camera import Camera

SIDE, HEIGHT = 200, 20.0  # pixels, and m
PER_METRE = 100  # pixels, on the ground
FROM_ABOVE = {"follow": False, "pos": (0, 0, HEIGHT), "look_at": (0, 0, 0), "fov": 2 * math.atan(1 / HEIGHT)}
RED, GREEN, BLUE = np.eye(3).tolist()


def marked(markers, camera=FROM_ABOVE, colour=(0.5, 0.5, 0.5), **overrides):
    class Marked(Drifter):
        def create_scene(self, scene):
            scene.add_ground()
            scene.add_actor("ball", vecrl.sphere(0.1, 1.0, color=colour), pos=(0.8, 0.8, 0.1), gravity=False)

        def reset_envs(self, envs):
            pass

        def compute_markers(self):
            return markers(self)

    return vecrl.make(Marked, 2, "cpu", overrides={"play.camera": camera} | overrides)


def picture(task, env=0, camera=None):
    camera = camera or Camera(task, (SIDE, SIDE))
    camera.pose(env)
    return camera.picture(10.0).astype(int)


def patch(picture, channel):
    """The area in square metres of what has that colour, and the x and y of its middle."""
    lead = picture[..., channel] - np.delete(picture, channel, axis=2).max(2)
    rows, columns = np.nonzero(lead > 90)
    middle = ((np.mean(columns) + 0.5 - SIDE / 2), (SIDE / 2 - np.mean(rows) - 0.5)) if len(rows) else (0, 0)
    return np.array([len(rows) / PER_METRE, *middle]) / PER_METRE


def test_a_primitive_has_its_colour():
    seen = picture(marked(lambda _: {}, colour=BLUE))
    assert patch(seen, 2) == pytest.approx([math.pi * 0.01, 0.8, 0.8], abs=0.006)
    for colour in ("red", (255, 0, 0), (1, 0)):
        with pytest.raises(vecrl.VecrlError, match="box: color must be red, green and blue, each from 0 to 1"):
            vecrl.box((1, 1, 1), 1, color=colour)


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        (Marker.sphere((0.3, -0.2, 0), 0.3, color=RED), (math.pi * 0.09, 0.3, -0.2)),
        (Marker.box((-0.4, 0.1, 0), (0.6, 0.02, 0.3), (0.5**0.5, 0, 0, 0.5**0.5), color=RED), (0.18, -0.4, 0.1)),
        (Marker.cylinder([[(0, 0.5, 0), (0, -0.3, 0)]], 0.2, 0.02, color=RED), (math.pi * 0.08, 0, 0.1)),
        (Marker.line([(-0.5, 0, 0), (0.5, 0, 0)], 0.1, color=RED), (0.2 + math.pi * 0.01, 0, 0)),
        # A shaft of 0.08 by 0.75, and a head of 0.2 by 0.25.
        (Marker.arrow((0, -0.5, 0), (0, 1, 0), 0.04, color=RED), (0.085, 0, (0.025 / 3 - 0.06 / 8) / 0.085)),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_each_kind_has_its_size_and_place_in_a_picture(marker, expected):
    area, *middle = patch(picture(marked(lambda _: {"it": marker})), 0)
    assert area == pytest.approx(expected[0], rel=0.1)
    assert middle == pytest.approx(expected[1:], abs=0.02)


def test_axes_turn_with_their_frame():
    seen = picture(marked(lambda _: {"it": Marker.axes((0, 0, 0), (0, 0, 0.5**0.5, 0.5**0.5), 0.9)}))
    assert np.array([patch(seen, 0)[1:], patch(seen, 1)[1:]]) == pytest.approx(
        np.array([(0, 0.5), (-0.5, 0)]), abs=0.07
    )


def test_markers_are_those_of_the_shown_environment_as_it_is_now():
    radii, shown = torch.tensor([0.2, 0.4]), torch.tensor([True, True])
    task = marked(lambda _: {"it": Marker.sphere((0, 0, 0), radii, color=torch.eye(3)[:2], visible=shown)})
    camera = Camera(task, (SIDE, SIDE))
    assert patch(picture(task, 0, camera), 0)[0] == pytest.approx(math.pi * 0.04, rel=0.1)
    assert patch(picture(task, 1, camera), 1)[0] == pytest.approx(math.pi * 0.16, rel=0.1)
    radii[0], shown[1], empty = math.nan, False, picture(marked(lambda _: {}))
    assert all((picture(task, env, camera) == empty).all() for env in (0, 1))


@pytest.mark.usefixtures("clients")
def test_the_viewer_has_the_markers_and_the_camera():
    task = marked(lambda self: {"it": Marker.box(self.ball.root_pos + 1, (2, 4, 6), color=GREEN)})
    task.ball.set_root_state(lin_vel=[(0, 0, 0), (5, 0, 0)])
    with watching(task, 1, rate=1e-3) as viewer:
        task.step(torch.zeros(2, 3))
        viewer.exchange()
        stage, switches = viewer._stage, {name: switch.value for name, switch in viewer.panel.switches.items()}
        stage.draw(viewer._queue[-1].frame, 0, **switches)
        box = stage._marker_handles["box"]
        assert box.batched_positions == pytest.approx(task.ball.root_pos[1:].numpy() + 1)
        assert (box.batched_scales.tolist(), box.batched_colors.tolist()) == ([[1, 2, 3]], [[0, 255, 0]])
        stage.draw(viewer._queue[-1].frame, 0, **switches | {"markers": False})
        assert not box.visible
        first = viewer._server.initial_camera
        assert [*first.position, first.fov] == pytest.approx([*FROM_ABOVE["pos"], FROM_ABOVE["fov"]])


@pytest.mark.parametrize(("follow", "expected"), [(True, (-0.3, 0)), (False, (-0.8, 0.4))])
def test_the_camera_follows_the_actor_or_stands_still(follow, expected):
    task = marked(lambda _: {}, FROM_ABOVE | {"follow": follow, "pos": (0.3, 0, HEIGHT), "look_at": (0.3, 0, 0)}, RED)
    task.ball.set_root_state(pos=(-0.5, 0.4, 0.1))
    assert patch(picture(task), 0)[1:] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize(
    ("markers", "camera", "message"),
    [
        (lambda _: [Marker.sphere((0, 0, 0))], {}, "must return a dict of markers"),
        (lambda _: {"it": Marker.sphere(torch.zeros(5, 3))}, {}, r"'it': pos has shape \(5, 3\)"),
        (lambda _: {"it": Marker.sphere(torch.zeros(2, 4, 3), torch.ones(2, 3))}, {}, "4 for pos, 3 for radius"),
        (lambda _: {"it": Marker.sphere((0, 0, 0), -1)}, {}, "radius must be zero or more"),
        (lambda _: {"it": Marker.sphere((0, 0, 0), color=(255, 0, 0))}, {}, "each from 0 to 1"),
        (lambda _: {"it": Marker.sphere((0, 0, 0), color="red")}, {}, "each from 0 to 1"),
        (lambda self: {"it": Marker.sphere(self.actions.add_(1))}, {}, "compute_markers changes self.actions"),
        (lambda _, names=iter("ab"): {next(names): Marker.sphere((0, 0, 0))}, {}, "'a' has changed"),  # noqa: B008
        (lambda _: {}, {"actor": "bal"}, "play.camera.actor cannot be 'bal'"),
        (lambda _: {}, {"pos": (1, 0, 0), "look_at": (1, 0, 0)}, "is the point that the camera looks at"),
    ],
)
def test_misuse_is_named(markers, camera, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        picture(marked(markers, camera))
