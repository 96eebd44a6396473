"""The conditions under which `play --sweep` evaluates a policy, one change at a time."""

from typing import Any

from vecrl.env.randomizer import main_actor
from vecrl.env.task import VecTask

FRICTIONS = (0.2, 0.4, 0.7, 1.25)
PAYLOADS = (0.1, 0.25, 0.5)  # of the robot's mass
DELAYS = (0.0, 0.02, 0.03, 0.04)  # s
PUSHES = (0.5, 1.0, 1.5)  # m/s


def conditions(task: VecTask) -> list[tuple[str, float, dict[str, Any]]]:
    """Each is what changes, its value, and the overrides that set it."""
    robot, scene = main_actor(task.sim), task.sim.core.blueprint
    mass = float(robot.mass[0].sum())

    def fixed(parameter: str, **change: Any) -> dict[str, Any]:
        return {"randomize.swept": {"parameter": parameter, **change}}

    found = []
    if scene.grounds and not scene.file_actors:  # a file's floor would hide a low value
        found += [("friction", value, fixed("friction", set=[value] * 2)) for value in FRICTIONS]
    if not scene.actors[robot.name].fixed_base:
        loads = [float(f"{share * mass:.3g}") for share in PAYLOADS]
        found += [("payload", load, fixed("mass", bodies="$root", add=[load] * 2)) for load in loads]
    for name, key, values in (("delay", "delay", DELAYS), ("push", "push_speed", PUSHES)):
        found += [(name, value, {f"task.{key}": value}) for value in values if hasattr(task.cfg, key)]
    return found
