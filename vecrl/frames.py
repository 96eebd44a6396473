"""Batched rotations and changes of frame, in plain torch that a step can compile.

A quaternion is (..., 4), as (x, y, z, w), and has unit length. A vector is (..., 3). Leading dimensions broadcast, and
an argument may be plain numbers, such as the axis (0, 0, 1). Angles are in radians.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from vecrl.errors import VecrlError
from vecrl.sim.writes import as_floats

__all__ = [
    "angle_between",
    "compose",
    "euler_from_quat",
    "heading",
    "invert",
    "matrix_from_quat",
    "normalize",
    "orientation_error",
    "quat_conjugate",
    "quat_from_axis_angle",
    "quat_from_euler",
    "quat_from_matrix",
    "quat_from_rotation_vector",
    "quat_mul",
    "rotate",
    "rotation_vector_from_quat",
    "slerp",
    "transform",
    "wrap_angle",
    "yaw_quat",
]

Batch: TypeAlias = torch.Tensor | np.ndarray | Sequence[Any] | float

_QUAT, _VECTOR, _MATRIX, _NUMBER = (4,), (3,), (3, 3), ()
_TINY = 1e-12  # a length below which no direction is known
_LOCKED = 1e-6  # about this near to a pitch of a right angle, roll and yaw cannot be told apart


def rotate(quat: Batch, vectors: Batch, *, inverse: bool = False) -> torch.Tensor:
    """From a body's frame to the world's, or back."""
    quat, vectors = _tensors("rotate", quat=(quat, _QUAT), vectors=(vectors, _VECTOR))
    axis, vectors = torch.broadcast_tensors(-quat[..., :3] if inverse else quat[..., :3], vectors)
    twice_across = 2 * torch.linalg.cross(axis, vectors)
    return vectors + quat[..., 3:] * twice_across + torch.linalg.cross(axis, twice_across)


def transform(pos: Batch, quat: Batch, points: Batch, *, inverse: bool = False) -> torch.Tensor:
    """Takes points from the frame at `pos` and `quat` to the world's, or back."""
    pos, quat, points = _tensors("transform", pos=(pos, _VECTOR), quat=(quat, _QUAT), points=(points, _VECTOR))
    return rotate(quat, points - pos, inverse=True) if inverse else pos + rotate(quat, points)


def compose(pos: Batch, quat: Batch, local_pos: Batch, local_quat: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """The position and orientation in the world of a pose that is given in the frame at `pos` and `quat`."""
    local = {"local_pos": (local_pos, _VECTOR), "local_quat": (local_quat, _QUAT)}
    pos, quat, local_pos, local_quat = _tensors("compose", pos=(pos, _VECTOR), quat=(quat, _QUAT), **local)
    return transform(pos, quat, local_pos), quat_mul(quat, local_quat)


def invert(pos: Batch, quat: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """The world's position and orientation in the frame at `pos` and `quat`."""
    pos, quat = _tensors("invert", pos=(pos, _VECTOR), quat=(quat, _QUAT))
    return -rotate(quat, pos, inverse=True), quat_conjugate(quat)


def quat_mul(first: Batch, second: Batch) -> torch.Tensor:
    """The rotation by `second`, and then by `first`."""
    first, second = _tensors("quat_mul", first=(first, _QUAT), second=(second, _QUAT))
    (x, y, z, w), (i, j, k, r) = first.unbind(-1), second.unbind(-1)
    vector = [w * i + x * r + y * k - z * j, w * j + y * r + z * i - x * k, w * k + z * r + x * j - y * i]
    return torch.stack([*vector, w * r - x * i - y * j - z * k], dim=-1)


def quat_conjugate(quat: Batch) -> torch.Tensor:
    """The opposite rotation."""
    (quat,) = _tensors("quat_conjugate", quat=(quat, _QUAT))
    return torch.cat([-quat[..., :3], quat[..., 3:]], dim=-1)


def normalize(vectors: Batch) -> torch.Tensor:
    """Scales the last dimension, of any size, to unit length. Zero stays zero."""
    (vectors,) = _tensors("normalize", vectors=(vectors, _NUMBER))
    return vectors / _length(vectors).clamp_min(_TINY)


def quat_from_axis_angle(axis: Batch, angle: Batch) -> torch.Tensor:
    """`axis` may have any length, and `angle` is (...)."""
    axis, angle = _tensors("quat_from_axis_angle", axis=(axis, _VECTOR), angle=(angle, _NUMBER))
    return quat_from_rotation_vector(normalize(axis) * angle[..., None])


def quat_from_rotation_vector(vectors: Batch) -> torch.Tensor:
    """The rotation about each vector, by its length."""
    (vectors,) = _tensors("quat_from_rotation_vector", vectors=(vectors, _VECTOR))
    angle = _length(vectors).clamp_min(_TINY)
    sine, cosine = _of_half(angle)
    return torch.cat([vectors * (sine / angle), cosine], dim=-1)


def rotation_vector_from_quat(quat: Batch) -> torch.Tensor:
    """The axis times the angle, which is at most pi."""
    (quat,) = _tensors("rotation_vector_from_quat", quat=(quat, _QUAT))
    vector, w = quat[..., :3], quat[..., 3:]
    sine = _length(vector).clamp_min(_TINY)
    return torch.where(w < 0, -vector, vector) * (2 * torch.atan2(sine, w.abs()) / sine)


def quat_from_euler(roll: Batch, pitch: Batch, yaw: Batch) -> torch.Tensor:
    """Turns about the world's x, then its y, and then its z axis, as a URDF's `rpy` does. Each angle is (...)."""
    angles = _tensors("quat_from_euler", roll=(roll, _NUMBER), pitch=(pitch, _NUMBER), yaw=(yaw, _NUMBER))
    (sr, cr), (sp, cp), (sy, cy) = map(_of_half, angles)
    vector = [sr * cp * cy - cr * sp * sy, cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy]
    return torch.stack([*vector, cr * cp * cy + sr * sp * sy], dim=-1)


def euler_from_quat(quat: Batch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Roll, pitch and yaw, each within pi of zero. At a pitch of a right angle, the roll is zero."""
    (quat,) = _tensors("euler_from_quat", quat=(quat, _QUAT))
    x, y, z, w = quat.unbind(-1)
    # These give half the sum and half the difference of yaw and roll, and stay exact near that pitch.
    not_up, not_down = torch.hypot(w - y, z + x), torch.hypot(w + y, z - x)
    mean, gap = torch.atan2(z + x, w - y), torch.atan2(z - x, w + y)
    mean, gap = torch.where(not_up < _LOCKED, gap, mean), torch.where(not_down < _LOCKED, mean, gap)
    return wrap_angle(mean - gap), torch.atan2(2 * (w * y - x * z), not_up * not_down), wrap_angle(mean + gap)


def matrix_from_quat(quat: Batch) -> torch.Tensor:
    """(..., 3, 3). Its columns are the body's axes in the world."""
    (quat,) = _tensors("matrix_from_quat", quat=(quat, _QUAT))
    x, y, z, w = quat.unbind(-1)
    return _matrix(
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    )


def quat_from_matrix(matrix: Batch) -> torch.Tensor:
    """The one of the two whose w is not negative."""
    (matrix,) = _tensors("quat_from_matrix", matrix=(matrix, _MATRIX))
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = (row.unbind(-1) for row in matrix.unbind(-2))
    # Each row is the quaternion times four of one of its parts. The row of the largest part is the most exact.
    rows = _matrix(
        [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
        [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
        [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
        [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
    )
    best, largest = rows[..., 3, :], rows[..., 3, 3:]
    for part in range(3):
        own = rows[..., part, part : part + 1]
        best, largest = torch.where(own > largest, rows[..., part, :], best), own.maximum(largest)
    return normalize(torch.where(best[..., 3:] < 0, -best, best))


def orientation_error(target: Batch, current: Batch) -> torch.Tensor:
    """The rotation vector, along the world's axes, that turns `current` into `target` the shortest way."""
    target, current = _tensors("orientation_error", target=(target, _QUAT), current=(current, _QUAT))
    return rotation_vector_from_quat(quat_mul(target, quat_conjugate(current)))


def angle_between(first: Batch, second: Batch) -> torch.Tensor:
    """(...): the angle of the shortest turn from one orientation to the other."""
    first, second = _tensors("angle_between", first=(first, _QUAT), second=(second, _QUAT))
    turn = quat_mul(first, quat_conjugate(second))
    return 2 * torch.atan2(_length(turn[..., :3])[..., 0], turn[..., 3].abs())


def slerp(start: Batch, end: Batch, share: Batch) -> torch.Tensor:
    """Goes that `share` of the shortest turn from `start` to `end`. `share` is (...)."""
    start, end, share = _tensors("slerp", start=(start, _QUAT), end=(end, _QUAT), share=(share, _NUMBER))
    return quat_mul(quat_from_rotation_vector(share[..., None] * orientation_error(end, start)), start)


def heading(quat: Batch) -> torch.Tensor:
    """(..., 2): the unit vector along the ground in which a body's x axis points."""
    (quat,) = _tensors("heading", quat=(quat, _QUAT))
    along, across = _x_axis_on_ground(quat)
    return torch.stack([along, across], dim=-1) / torch.hypot(along, across).clamp_min(1e-6)[..., None]


def yaw_quat(quat: Batch) -> torch.Tensor:
    """The level frame with the same `heading`."""
    (quat,) = _tensors("yaw_quat", quat=(quat, _QUAT))
    along, across = _x_axis_on_ground(quat.double())  # as in `_of_half`
    zero = torch.zeros_like(along)
    return torch.stack([zero, zero, *_of_half(torch.atan2(across, along))], dim=-1).to(quat.dtype)


def wrap_angle(angle: Batch) -> torch.Tensor:
    """The same angle, within pi of zero."""
    (angle,) = _tensors("wrap_angle", angle=(angle, _NUMBER))
    return angle - math.tau * (angle / math.tau).round()


def _x_axis_on_ground(quat: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    x, y, z, w = quat.unbind(-1)
    return 1 - 2 * (y * y + z * z), 2 * (x * y + w * z)


def _of_half(angle: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The sine and cosine, by way of doubles: a float's differ between devices in their last bit."""
    half = angle.double() / 2
    return half.sin().to(angle.dtype), half.cos().to(angle.dtype)


def _length(vectors: torch.Tensor) -> torch.Tensor:
    """By way of doubles too, since each device adds the squares in its own order."""
    return torch.linalg.vector_norm(vectors.double(), dim=-1, keepdim=True).to(vectors.dtype)


def _matrix(*rows: list[torch.Tensor]) -> torch.Tensor:
    return torch.stack([torch.stack(row, dim=-1) for row in rows], dim=-2)


def _tensors(function: str, **arguments: tuple[Any, tuple[int, ...]]) -> list[torch.Tensor]:
    """Each argument comes with the sizes that its shape must end in. Numbers go to the device of the tensors."""
    device = next((value.device for value, _ in arguments.values() if torch.is_tensor(value)), torch.device("cpu"))
    tensors, batches = [], {}
    for name, (value, end) in arguments.items():
        is_ready = torch.is_tensor(value) and value.is_floating_point() and value.device == device
        tensor = value if is_ready else as_floats(f"{function}: {name}", value, device)
        split = tensor.ndim - len(end)
        if split < 0 or tensor.shape[split:] != end:
            wanted = ", ".join(["...", *map(str, end)])
            raise VecrlError(f"{function}: {name} has shape {tuple(tensor.shape)}. It must be ({wanted}).")
        tensors.append(tensor)
        batches[name] = tuple(tensor.shape[:split])
    try:
        np.broadcast_shapes(*batches.values())
    except ValueError:
        shapes = " and ".join(f"{name} has {batch}" for name, batch in batches.items())
        raise VecrlError(
            f"{function}: the leading dimensions do not broadcast: {shapes}. Add any that is missing, as in x[:, None]."
        ) from None
    has_doubles = any(tensor.dtype == torch.float64 for tensor in tensors)
    return [tensor.double() for tensor in tensors] if has_doubles else tensors
