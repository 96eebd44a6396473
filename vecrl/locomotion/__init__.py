"""Parts that locomotion tasks compose. Most are created in `setup`, and they keep their state in the task."""

from vecrl.frames import heading, rotate
from vecrl.locomotion.commands import VelocityCommand
from vecrl.locomotion.gait import Gait
from vecrl.locomotion.ground import Ground
from vecrl.locomotion.motion import Motion, load_motion
from vecrl.locomotion.motors import Motors
from vecrl.locomotion.poise import Poise
from vecrl.locomotion.pushes import push
from vecrl.locomotion.robot import add_robot, load_robot
from vecrl.locomotion.scan import HeightScan
from vecrl.locomotion.starts import Starts
from vecrl.locomotion.terrain import Terrain
from vecrl.locomotion.trunk import Trunk
from vecrl.robots.config import RobotConfig
from vecrl.robots.stance import standing_height
from vecrl.robots.trajectory import MotionConfig

__all__ = [
    "Gait",
    "Ground",
    "HeightScan",
    "Motion",
    "MotionConfig",
    "Motors",
    "Poise",
    "RobotConfig",
    "Starts",
    "Terrain",
    "Trunk",
    "VelocityCommand",
    "add_robot",
    "heading",
    "load_motion",
    "load_robot",
    "push",
    "rotate",
    "standing_height",
]
