"""What Unitree's format needs for a policy that follows a clip."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from vecrl.deploy.unitree_motors import MotorOrder
from vecrl.deploy.unitree_runner import WAIST_START
from vecrl.errors import VecrlError
from vecrl.robots.trajectory import Trajectory


def check_waist(order: MotorOrder, joints: Sequence[str]) -> None:
    """That runner finds the torso from the IMU and the waist, which it looks for at fixed places."""
    places = slice(WAIST_START, WAIST_START + len(order.waist or ""))
    if order.waist is None or list(joints[places]) != list(order.joints[places]):
        raise VecrlError(
            "Unitree's runner follows clips only on a G1 whose joints are in the SDK's order, so nothing was written. "
            "Leave --motors out for that robot, and use vecrl's own format for any other."
        )


def motion_file(clips: Sequence[Trajectory], columns: list[int], period: float) -> bytes:
    """The clips end to end, as mjlab stores one. `columns` are the dofs, in the runner's order."""

    def joined(field: str) -> Any:
        return np.concatenate([getattr(clip, field) for clip in clips])

    arrays = {"joint_pos": joined("dof_pos")[:, columns], "joint_vel": joined("dof_vel")[:, columns]}
    arrays |= {"body_pos_w": joined("link_pos"), "body_quat_w": np.roll(joined("link_quat"), 1, axis=2)}
    file = io.BytesIO()
    packed: Any = {name: np.ascontiguousarray(each, np.float32) for name, each in arrays.items()}
    np.savez(file, fps=[1 / period], **packed)
    return file.getvalue()


def turn_of_root(of_torso: torch.Tensor, own: torch.Tensor, wanted: torch.Tensor, waist: str) -> torch.Tensor:
    """Both are (frames, 6): the first two columns of the clip's orientation, as the robot's sees it.

    `own` and `wanted` are the robot's joint positions and the clip's, in the runner's order.
    """
    columns = of_torso.reshape(-1, 3, 2)
    x, y = columns[..., 0], columns[..., 1]
    third = x[:, [1, 2, 0]] * y[:, [2, 0, 1]] - x[:, [2, 0, 1]] * y[:, [1, 2, 0]]
    turn = torch.cat([columns, third[..., None]], dim=2)
    for index, axis in reversed(list(enumerate(waist, WAIST_START))):
        turn = _about(axis, own[:, index]) @ turn @ _about(axis, -wanted[:, index])
    return turn[..., :2].reshape(-1, 6)


def _about(axis: str, angles: torch.Tensor) -> torch.Tensor:
    """Rodrigues' formula, in operations that ONNX has."""
    unit = np.eye(3, dtype=np.float32)["xyz".index(axis)]
    along, across = np.outer(unit, unit), np.cross(np.eye(3, dtype=np.float32), unit)
    fixed, by_cosine, by_sine = map(torch.from_numpy, (along, np.diag(1 - unit), across))
    return fixed + angles.cos()[:, None, None] * by_cosine + angles.sin()[:, None, None] * by_sine
