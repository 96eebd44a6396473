"""`vecrl.frames`, against SciPy."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation, Slerp

import vecrl
from tests.compiled.programs import calls_left, compiled
from vecrl import frames

AWKWARD = Rotation.from_rotvec([(0, 0, 0), (1e-6, 0, -2e-6), *(3.1415 * np.eye(3))])
FIRST = Rotation.concatenate([AWKWARD, Rotation.random(45, 0)])
SECOND = Rotation.random(50, 1)
POS, POINTS = np.random.default_rng(0).normal(size=(2, 50, 3))
SIGNS = np.resize([1, -1], 50)[:, None]


def tensor(array):
    return torch.tensor(array, dtype=torch.float32)


def cases():
    """By function: the call, and what it should give."""
    a, b, pos, points = tensor(SIGNS * FIRST.as_quat()), tensor(SECOND.as_quat()), tensor(POS), tensor(POINTS)
    matrices, euler, forward = tensor(FIRST.as_matrix()), FIRST.as_euler("xyz"), FIRST.apply((1, 0, 0))[:, :2]
    angles, unit = tensor(euler), POS / np.linalg.norm(POS, axis=1, keepdims=True)
    slerps = [Slerp([0, 1], Rotation.concatenate(ends))(0.3) for ends in zip(FIRST, SECOND, strict=True)]
    return {
        "rotate": (lambda: frames.rotate(a, points), FIRST.apply(POINTS)),
        "transform": (lambda: frames.transform(pos, a, points, inverse=True), FIRST.inv().apply(POINTS - POS)),
        "compose": (lambda: frames.compose(pos, a, points, b), (POS + FIRST.apply(POINTS), FIRST * SECOND)),
        "invert": (lambda: frames.invert(pos, a), (-FIRST.inv().apply(POS), FIRST.inv())),
        "quat_mul": (lambda: frames.quat_mul(a, (0, 0, 1, 0)), FIRST * Rotation.from_quat((0, 0, 1, 0))),
        "quat_conjugate": (lambda: frames.quat_conjugate(a), FIRST.inv()),
        "normalize": (lambda: frames.normalize(pos), unit),
        "quat_from_axis_angle": (
            lambda: frames.quat_from_axis_angle(pos, points[:, 0]),
            Rotation.from_rotvec(unit * POINTS[:, :1]),
        ),
        "quat_from_rotation_vector": (lambda: frames.quat_from_rotation_vector(pos), Rotation.from_rotvec(POS)),
        "rotation_vector_from_quat": (lambda: frames.rotation_vector_from_quat(a), FIRST.as_rotvec()),
        "quat_from_euler": (lambda: frames.quat_from_euler(*angles.T), FIRST),
        "euler_from_quat": (lambda: frames.euler_from_quat(b), tuple(SECOND.as_euler("xyz").T)),
        "matrix_from_quat": (lambda: frames.matrix_from_quat(a), FIRST.as_matrix()),
        "quat_from_matrix": (lambda: frames.quat_from_matrix(matrices), FIRST.as_quat(canonical=True)),
        "orientation_error": (lambda: frames.orientation_error(a, b), (FIRST * SECOND.inv()).as_rotvec()),
        "angle_between": (lambda: frames.angle_between(a, b), (FIRST * SECOND.inv()).magnitude()),
        "slerp": (lambda: frames.slerp(a, b, 0.3), Rotation.concatenate(slerps)),
        "heading": (lambda: frames.heading(a), forward / np.linalg.norm(forward, axis=1, keepdims=True)),
        "yaw_quat": (lambda: frames.yaw_quat(a), Rotation.from_euler("z", euler[:, 2:])),
        "wrap_angle": (lambda: frames.wrap_angle(5 * pos), np.angle(np.exp(5j * POS))),
    }


def assert_agrees(actual, expected):
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_agrees(*pair)
    elif isinstance(expected, Rotation):
        assert actual.norm(dim=1).numpy() == pytest.approx(1, abs=1e-6)
        assert (Rotation.from_quat(actual.numpy()) * expected.inv()).magnitude().max() < 3e-6
    else:
        assert actual.numpy() == pytest.approx(expected, abs=3e-6)


@pytest.mark.parametrize("name", frames.__all__)
def test_it_agrees_with_scipy(name):
    call, expected = cases()[name]
    assert_agrees(call(), expected)


@pytest.mark.slow
def test_all_of_them_compile_with_no_torch_call_left():
    calls, expected = zip(*cases().values(), strict=True)
    step = compiled(lambda: tuple(call() for call in calls), 50)
    assert_agrees(step(), expected)
    assert not calls_left(step)


@pytest.mark.parametrize("pitch", [math.pi / 2, -math.pi / 2, math.pi / 2 - 1e-3])
def test_euler_angles_give_the_rotation_back_in_gimbal_lock(pitch):
    turns = Rotation.from_euler("xyz", np.c_[POS[:, 0], [pitch] * 50, POS[:, 1]])
    assert_agrees(frames.quat_from_euler(*frames.euler_from_quat(tensor(turns.as_quat()))), turns)


def test_no_rotation_and_tiny_ones_keep_their_precision():
    tiny = torch.tensor([(0.0, 0, 0), (1e-7, -2e-7, 0)])
    quats = frames.quat_from_rotation_vector(tiny)
    torch.testing.assert_close(frames.rotation_vector_from_quat(quats), tiny, rtol=1e-5, atol=0)
    assert frames.angle_between(quats, (0, 0, 0, 1)).tolist() == pytest.approx([0, 5**0.5 * 1e-7], rel=1e-5)


def test_leading_dimensions_broadcast_and_wrong_shapes_are_named():
    quats, points = tensor(FIRST.as_quat()), torch.ones(50, 7, 3)
    assert frames.rotate(quats[:, None], points).shape == (50, 7, 3)
    assert frames.quat_from_euler(0, torch.zeros(5, 1), torch.zeros(2)).shape == (5, 2, 4)
    with pytest.raises(vecrl.VecrlError, match=r"quat has \(50,\) and vectors has \(50, 7\)"):
        frames.rotate(quats, points)
    with pytest.raises(vecrl.VecrlError, match=r"rotate: quat has shape \(50, 7, 3\). It must be \(..., 4\)"):
        frames.rotate(points, quats)


def test_doubles_go_with_floats_and_with_plain_numbers():
    turned = frames.rotate(torch.tensor(SECOND.as_quat()), (0, 1, 2))
    moved = frames.transform(torch.tensor(POS), torch.tensor(SECOND.as_quat()).float(), torch.tensor(POINTS))
    np.testing.assert_allclose(turned, SECOND.apply((0, 1, 2)), atol=1e-12)
    np.testing.assert_allclose(moved, POS + SECOND.apply(POINTS), atol=1e-5)
