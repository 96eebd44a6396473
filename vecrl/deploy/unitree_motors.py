"""Which of the motors of Unitree's SDK moves each joint."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vecrl.errors import VecrlError, abridged

NO_MOTOR = "-"


class MotorOrder(NamedTuple):
    robots: str  # which have it
    joints: Sequence[str]  # by motor
    imu_joint: str = ""  # a hinge about z, between the root and the link that carries the IMU
    held: tuple[tuple[int, float, float], ...] = ()  # motors that the model has fixed, with a stiffness and a damping
    waist: str | None = None  # the axes of the joints from the IMU to the torso, if its runner follows clips


def _joints(*names: str) -> list[str]:
    return [name if name == NO_MOTOR else f"{name}_joint" for name in names]


def _left_then_right(*names: str) -> list[str]:
    return _joints(*(name if name == NO_MOTOR else f"{side}_{name}" for side in ("left", "right") for name in names))


_CORNERS = ("FR", "FL", "RR", "RL")
_FOUR_LEGS = _joints(*(f"{corner}_{joint}" for corner in _CORNERS for joint in ("hip", "thigh", "calf")))
_G1_LEGS = _left_then_right("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
_H1 = _joints(
    *(f"{side}_{joint}" for side in ("right", "left") for joint in ("hip_roll", "hip_pitch", "knee")),
    *("torso", "left_hip_yaw", "right_hip_yaw", NO_MOTOR, "left_ankle", "right_ankle"),
    *(f"{side}_{joint}" for side in ("right", "left") for joint in _ARM),
)
KNOWN_ORDERS = (
    MotorOrder("the Go2 and B2", _FOUR_LEGS),
    *(
        MotorOrder("the Go2W", _FOUR_LEGS + _joints(*(f"{corner}_{wheel}" for corner in _CORNERS)))
        for wheel in ("wheel", "foot")
    ),
    MotorOrder("the H1", _H1, imu_joint="torso_joint"),
    # Motors after the last keep their gains and their targets, which are those with which the robot stood up.
    MotorOrder("the H1's legs", [*_H1[:6], NO_MOTOR, *_H1[7:12]], held=((6, 300.0, 6.0),)),
    MotorOrder(
        "the G1 with 29 joints",
        _G1_LEGS
        + _joints("waist_yaw", "waist_roll", "waist_pitch")
        + _left_then_right(*_ARM, "wrist_roll", "wrist_pitch", "wrist_yaw"),
        waist="zxy",
    ),
    MotorOrder(
        "the G1 with 23 joints",
        _G1_LEGS + _joints("waist_yaw", NO_MOTOR, NO_MOTOR) + _left_then_right(*_ARM, "wrist_roll", NO_MOTOR, NO_MOTOR),
        waist="z",
    ),
    MotorOrder(
        "vecrl's own biped", _left_then_right("hip_yaw", "hip_roll", "thigh", "shank", "ankle", "foot", "arm"), waist=""
    ),
)


def motor_order(joints: Sequence[str], given: Sequence[str] | None) -> MotorOrder:
    """`given` is the user's own. An order is never guessed: with a wrong one, each target goes to another motor."""
    if given is None:
        for order in KNOWN_ORDERS:
            if set(order.joints) - {NO_MOTOR} == set(joints):
                return order
        robots = ", ".join(dict.fromkeys(order.robots for order in KNOWN_ORDERS))
        raise VecrlError(
            f"The order of this robot's motors is not known, since its joints are not those of {robots}. List them in "
            f"the SDK's order after --motors, with {NO_MOTOR} for an unused motor. Its joints: {','.join(joints)}"
        )
    if isinstance(given, str) or not isinstance(given, Sequence) or not all(isinstance(name, str) for name in given):
        raise VecrlError(f"motors must be a list of joints' names, not {given!r}.")
    counts = Counter(name for name in given if name != NO_MOTOR)
    faults = {
        "Unknown": [name for name in counts if name not in joints],
        "Missing": [name for name in joints if name not in counts],
        "Repeated": [name for name, count in counts.items() if count > 1],
    }
    if any(faults.values()):
        listing = " ".join(f"{fault}: {abridged(names)}." for fault, names in faults.items() if names)
        raise VecrlError(f"--motors must name each of the robot's joints once. {listing}")
    return MotorOrder("--motors", list(given))
