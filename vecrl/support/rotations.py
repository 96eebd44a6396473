"""Rotations in NumPy, for building models. Quaternions are (x, y, z, w)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]


def quat_multiply(first: ArrayLike, second: ArrayLike) -> Array:
    a, b = np.asarray(first, float), np.asarray(second, float)
    return np.append(a[3] * b[:3] + b[3] * a[:3] + np.cross(a[:3], b[:3]), a[3] * b[3] - a[:3] @ b[:3])


def quat_from_axis_angle(axis: ArrayLike, angle: float) -> Array:
    return np.append(np.asarray(axis, float) * np.sin(angle / 2), np.cos(angle / 2))


def quat_from_rpy(roll: float, pitch: float, yaw: float) -> Array:
    """Turns about the fixed x, then y, then z axis, as URDF does."""
    about_x, about_y, about_z = map(quat_from_axis_angle, np.eye(3), (roll, pitch, yaw))
    return quat_multiply(about_z, quat_multiply(about_y, about_x))


def matrix_from_quat(quat: ArrayLike) -> Array:
    x, y, z, w = np.asarray(quat, float)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def quat_from_matrix(matrix: ArrayLike) -> Array:
    m = np.asarray(matrix, float)
    products = np.empty((4, 4))  # 4 q q^T
    products[:3, :3] = m + m.T + (1 - np.trace(m)) * np.eye(3)
    products[3] = products[:, 3] = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1], 1 + np.trace(m)
    best = products[np.argmax(np.diag(products))]
    return best / np.linalg.norm(best)
