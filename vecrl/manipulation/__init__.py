"""Parts for arms and hands on a fixed base. They keep no state of their own."""

from vecrl.manipulation.arm import Arm
from vecrl.manipulation.control import CONTROLS, Control, InverseKinematics, JointControl, OperationalSpace
from vecrl.manipulation.loading import add_arm, add_hand
from vecrl.manipulation.servos import Servos
from vecrl.robots.arm import ArmConfig
from vecrl.robots.hand import HandConfig

__all__ = [
    "CONTROLS",
    "Arm",
    "ArmConfig",
    "Control",
    "HandConfig",
    "InverseKinematics",
    "JointControl",
    "OperationalSpace",
    "Servos",
    "add_arm",
    "add_hand",
]
