"""The table that holds everything that differs between environments: a row per number, a column per environment."""

import functools
from dataclasses import dataclass
from typing import Literal, NamedTuple

# Frames are the links, and then the sites. Joints are the dofs, less those of free roots.
# Drives are the actuators that no joint's own drive stands for.
Owner = Literal["env", "tree", "body", "link", "frame", "dof", "joint", "drive", "weld", "transmission"]

QUEUE_LENGTH = 24  # delayed targets that one joint can have on their way


class Field(NamedTuple):
    owner: Owner  # the field has one entry for each of these
    shape: tuple[int, ...] = ()

    @property
    def width(self) -> int:
        return self.shape[0] if self.shape else 1


# What a reset puts back. It comes first in the table.
STATE = {
    "root_pos": Field("tree", (3,)),
    "root_quat": Field("tree", (4,)),
    "dof_pos": Field("dof"),
    "dof_vel": Field("dof"),  # a free joint's six are the linear, then the angular velocity, in the world's frame
    # The same three, in the same order, at the start of the last step.
    "last_root_quat": Field("tree", (4,)),
    "last_dof_pos": Field("dof"),
    "last_dof_vel": Field("dof"),
    "was_placed": Field("tree"),  # 1 from a reset or a write of its state until the next step
    "warm_start": Field("dof"),
    "dof_targets": Field("dof"),
    "waiting_targets": Field("dof"),
    "target_wait": Field("dof"),  # physics steps until those act: see `kernels/delays.py`
    "added_force": Field("dof"),
    "dof_force": Field("dof"),
    "contact_force": Field("link", (3,)),
    "external_force": Field("link", (3,)),
    "external_torque": Field("link", (3,)),
    "has_external_force": Field("env"),
    "controls": Field("drive"),
    "activations": Field("drive"),
}
# State that is zero until a controller asks for it. A reset clears it, but only where a flag says that it is in use.
OPTIONAL_STATE = {
    "has_velocity_targets": Field("env"),
    "has_placed_forces": Field("env"),
    "dof_velocity_targets": Field("dof"),  # what the drives damp towards
    # 1 if the external force is along the link's axes; if the torque is; and if the force acts at `force_point`.
    "force_placing": Field("link", (3,)),
    "force_point": Field("link", (3,)),  # in the link's frame
    "frame_wrench": Field("frame", (6,)),  # the force and the torque from its link's parent, in its own frame
}
# State that a reset need not touch, since the kernel empties it afterwards.
QUEUES = {
    "queued_targets": Field("joint", (QUEUE_LENGTH,)),
    "queued_wait": Field("joint", (QUEUE_LENGTH,)),
}
PARAMETERS = {
    "gravity": Field("tree", (3,)),
    "ground_friction": Field("env"),
    "mass": Field("link"),  # of the merged body, at the link that carries it
    "com": Field("link", (3,)),
    "gyration": Field("body", (6,)),  # inertia per unit mass: xx, yy, zz, yz, xz, xy
    "friction": Field("link"),
    "restitution": Field("link"),
    "scale": Field("tree"),  # the model's lengths, `com` and `gyration` are those at a scale of 1
    "armature": Field("dof"),
    "joint_damping": Field("dof"),
    "joint_friction": Field("dof"),
    "drive_stiffness": Field("dof"),
    "drive_damping": Field("dof"),
    "drive_strength": Field("dof"),
    "drive_corner_speed": Field("dof"),
    "dof_pos_limits": Field("dof", (2,)),
    "dof_vel_limits": Field("dof"),
    "dof_effort_limits": Field("dof"),
}
# What the kernel works out from the groups above.
DERIVED = {
    "body_pos": Field("link", (3,)),
    "body_quat": Field("link", (4,)),
    "body_lin_vel": Field("link", (3,)),
    "body_ang_vel": Field("link", (3,)),
    "root_lin_vel_local": Field("tree", (3,)),
    "root_ang_vel_local": Field("tree", (3,)),
    "gravity_local": Field("tree", (3,)),
    "body_inverse_weight": Field("body"),
    "link_inverse_weight": Field("link"),
    "dof_inverse_weight": Field("dof"),
    "limit_inverse_weight": Field("dof"),
    "weld_inverse_weight": Field("weld", (2,)),  # of moving, and of turning
    "transmission_inverse_weight": Field("transmission"),
    "moving_mass": Field("tree"),
    "most_restitution": Field("env"),
    "imu_quat": Field("frame", (4,)),
    "imu_gyro": Field("frame", (3,)),
    "imu_lin_vel": Field("frame", (3,)),
    "imu_accelerometer": Field("frame", (3,)),
}
# The kernel raises these above zero, and the host reports and clears them.
ALERTS = {
    "dropped_contacts": Field("env"),
    "dropped_targets": Field("env"),
    "placed_depth": Field("tree"),  # how far it was inside something, if that was deep
}
# Set to 1 to ask the next launch for work on an environment. The kernel clears them.
REQUESTS = {
    "needs_reset": Field("env"),
    "needs_weights": Field("env"),
    "needs_poses": Field("tree"),
}
# Set to 1, for good, once somebody reads an IMU or a force sensor.
SUBSCRIPTIONS = {
    "tree_has_imu": Field("tree"),
    "frame_has_imu": Field("frame"),
    "has_force_sensor": Field("env"),
}
# A saved state that has the second of a pair but not the first was saved with that at its first value.
SAVED_WITH = {
    "restitution": "friction",
    "scale": "gyration",
    **dict.fromkeys(("has_velocity_targets", "dof_velocity_targets"), "dof_targets"),
    **dict.fromkeys(("has_placed_forces", "force_placing", "force_point"), "external_force"),
    **dict.fromkeys(("has_force_sensor", "frame_wrench"), "contact_force"),
}
FIELDS = STATE | PARAMETERS | OPTIONAL_STATE | DERIVED | ALERTS | REQUESTS | SUBSCRIPTIONS | QUEUES


@dataclass(frozen=True)
class Layout:
    counts: dict[Owner, int]

    @functools.cached_property
    def rows(self) -> dict[str, slice]:
        rows, start = {}, 0
        for name, field in FIELDS.items():
            rows[name] = slice(start, start + self.counts[field.owner] * field.width)
            start = rows[name].stop
        return rows

    def row_count(self, fields: dict[str, Field]) -> int:
        return sum(self.counts[field.owner] * field.width for field in fields.values())
