"""A task in a few lines, as a command introduces it."""

from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import printable


def describe(task: VecTask) -> str:
    lines = [
        f"Task: {type(task).__name__}, {task.num_envs:,} environments, {task.num_actions} actions, "
        f"control at {1 / task.dt:.4g} Hz, physics at {1 / task.sim.dt:.4g} Hz"
    ]
    for group, slots in runtime_of(task).observations.layout.items():
        terms = [f"{slot.name} {slot.size}" + (f"x{slot.history}" if slot.history > 1 else "") for slot in slots]
        lines.append(f"Observations, {group} ({sum(slot.width for slot in slots)}): {', '.join(terms)}")
    return printable("\n".join(lines))
