"""Finds a task's parts and its robot, for the tools that look at a task from outside."""

from typing import TypeVar

from vecrl.env.randomizer import main_actor
from vecrl.env.task import VecTask
from vecrl.locomotion.motors import Motors
from vecrl.sim.actor import Actor

Part = TypeVar("Part")


def parts_of(task: VecTask, kind: type[Part]) -> list[Part]:
    return [value for value in vars(task).values() if isinstance(value, kind)]


def robot_of(task: VecTask) -> Actor:
    """The actor that has motors, or else the one with the most joints."""
    return next((motors._robot for motors in parts_of(task, Motors)), main_actor(task.sim))
