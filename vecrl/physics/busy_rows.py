"""The rows of the table that a usual launch touches, which a CPU fetches ahead: see `kernels/prefetch.py`.

A row that is missing here, or listed for nothing, only costs time.
"""

import numpy as np

from vecrl.physics.layout import FIELDS, REQUESTS
from vecrl.physics.model import Model
from vecrl.physics.records import ROWS_AT_ONCE

WHOLE = (
    *REQUESTS,
    *("root_pos", "root_quat", "dof_vel", "last_root_quat", "last_dof_vel", "was_placed", "warm_start"),
    *("has_external_force", "gravity", "ground_friction", "gyration", "dropped_contacts", "tree_has_imu"),
    *("has_velocity_targets", "most_restitution", "has_force_sensor"),
    *("body_pos", "body_quat", "body_lin_vel", "body_ang_vel"),
    *("controls", "activations", "weld_inverse_weight", "transmission_inverse_weight"),
    *("root_lin_vel_local", "root_ang_vel_local", "gravity_local"),
)
OF_JOINTS = (
    *("dof_pos", "last_dof_pos", "dof_targets", "waiting_targets", "target_wait", "added_force", "dof_force"),
    *("armature", "joint_damping", "joint_friction", "dof_pos_limits", "dof_vel_limits", "dof_effort_limits"),
    *("drive_stiffness", "drive_damping", "drive_strength", "drive_corner_speed", "dof_inverse_weight"),
)


def busy_rows(model: Model) -> list[int]:
    def rows_of(name: str) -> np.ndarray:
        rows = model.layout.rows[name]
        return np.arange(rows.start, rows.stop).reshape(-1, FIELDS[name].width)

    carriers = [body["link"] for body in model.bodies if body["link"] >= 0]
    parts = [
        *map(rows_of, WHOLE),
        *(rows_of(name)[model.joint_dofs] for name in OF_JOINTS),
        *(rows_of(name)[carriers] for name in ("mass", "com")),
        rows_of("contact_force")[model.collision.touching_links],
        rows_of("queued_wait")[:, 0],
    ]
    listed = sorted(row for part in parts for row in part.ravel().tolist())
    return listed[: len(listed) - len(listed) % ROWS_AT_ONCE]
