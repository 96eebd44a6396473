"""Describes a task's controller. Nothing is taken on trust from a name: each claim must fit a recorded run."""

import math
from typing import Any

import numpy as np

import vecrl
from vecrl.config.settings import ObservationSettings
from vecrl.deploy.recording import STEPS, Recording
from vecrl.deploy.runner import FORMAT_VERSION, SOURCES
from vecrl.env.parts import gaits_of, robot_of
from vecrl.env.task import VecTask, runtime_of

FIT = 2e-5  # relative to one, or to the largest value
CONVENTIONS = {
    "units": "SI and radians. The world's z is up. The root is the link named under robot.",
    "pos": "The root's origin, in the world.",
    "quat": "The root's orientation in the world, as (x, y, z, w).",
    "lin_vel": "Of the root's origin. The input is in the world's frame, and the source in the root's.",
    "ang_vel": "In the root's frame, as a gyroscope that is aligned with it reads.",
    "gravity": "The unit vector of down, in the root's frame.",
    "command": "Forward speed, speed to the left and turning rate, in the root's frame.",
    "dof_pos": "Joint positions, less the term's offset.",
    "actions": "The policy's last output, and zero after a reset.",
    "clock": "The sine and cosine of 2 pi (seconds since the reset) / (the term's period).",
    "history": "Each term's frames lie together, newest first, times its scale. Those before a reset are zero.",
    "memory": "If memory_size is not zero, policy.onnx takes its last next_memory as memory, and zeros after a reset.",
    "outputs": "Each action times its scale is its joint's force, or its target's offset from the default pose.",
    "drive": "clip(stiffness (target - position) - damping speed + force, +-effort_limit). In the direction of motion "
    "the limit falls linearly from corner_speed to zero at speed_limit. A limit of null is none.",
}


def describe(task: VecTask, played: Recording, shaken: Recording, memory_size: int) -> dict[str, Any]:
    """`played` is a run of the policy, and `shaken` is one with random actions."""
    robot = robot_of(task)
    actions, default_pose = _actions(task, [shaken, played], robot.dof_names)
    terms, start = [], 0
    for slot in runtime_of(task).observations.layout["actor"]:
        scale = task.settings.observations.get(slot.name, ObservationSettings()).scale
        source = _source(task, slot.name, [shaken, played])
        terms.append({**slot._asdict(), "start": start, "scale": scale, **source})
        start += slot.width
    unknown = [f"the observation '{term['name']}'" for term in terms if term["source"] == "user_defined"]
    unknown += ["what actions do (pre_physics_step)"] * (actions["kind"] == "user_defined")
    unknown += ["the actuator model (pre_physics_substep)"] * runtime_of(task).defines("pre_physics_substep")
    per_joint = {
        "stiffness": robot.drive_stiffness,
        "damping": robot.drive_damping,
        "strength": robot.drive_strength,
        "effort_limit": robot.dof_effort_limits,
        "speed_limit": robot.dof_vel_limits,
        "corner_speed": robot.drive_corner_speed.minimum(robot.dof_vel_limits),
        "lower": robot.dof_pos_limits[..., 0],
        "upper": robot.dof_pos_limits[..., 1],
        "armature": robot.armature,
        "joint_friction": robot.joint_friction,
    }
    joints = {"names": robot.dof_names, "default_pose": _listed(default_pose)}
    return {
        "format_version": FORMAT_VERSION,
        "vecrl_version": vecrl.__version__,
        "task": type(task).__name__,
        "robot": {"name": robot.rows.asset.name, "root": robot.body_names[0]},
        "period": task.dt,
        "physics_step": task.sim.dt,
        "joints": joints | {name: _listed(values[0].tolist()) for name, values in per_joint.items()},
        "observations": terms,
        "actions": {"size": task.num_actions, "clip": task.settings.env.clip_actions, **actions},
        "memory_size": memory_size,
        "user_defined": unknown,
        "conventions": CONVENTIONS,
    }


def _listed(values: Any) -> list[float | None]:
    """To float32's precision, so that 0.82 reads as 0.82."""
    return [float(f"{round(value, 7):.7g}") + 0.0 if math.isfinite(value) else None for value in map(float, values)]


def _fits(value: Any, expected: Any) -> bool:
    return value.shape == expected.shape and bool(
        np.abs(value - expected).max(initial=0) <= FIT * np.abs(expected).max(initial=1)
    )


def _source(task: VecTask, name: str, runs: list[Recording]) -> dict[str, Any]:
    def joined(arrays: list[Any]) -> Any:
        return np.concatenate([np.concatenate(array) for array in arrays]).astype(float)

    term = joined([run.terms[name] for run in runs])
    state = {key: joined([run.inputs[key] for run in runs]) for key in runs[0].inputs}
    state |= {"actions": joined([run.last_actions for run in runs]), "seconds": joined([run.seconds for run in runs])}
    absent = {"dof_pos", "clock", "user_defined"} | ({"command"} - state.keys())
    candidates: list[dict[str, Any]] = [{"source": source} for source in SOURCES if source not in absent]
    candidates += [{"source": "clock", "period": gait.period} for gait in gaits_of(task)]
    if term.shape == state["dof_pos"].shape:
        candidates.append({"source": "dof_pos", "offset": _listed(np.median(state["dof_pos"] - term, axis=0))})
    varies = np.ptp(term, axis=0).max(initial=0) > 100 * FIT  # or it could fit by chance
    for candidate in sorted(candidates, key=lambda candidate: candidate["source"] != name):
        if (varies or candidate["source"] == name) and _fits(SOURCES[candidate["source"]](state, candidate), term):
            return candidate
    return {"source": "user_defined"}


def _actions(task: VecTask, runs: list[Recording], joints: list[str]) -> tuple[dict[str, Any], Any]:
    """Looks for a delay after which each action scales one joint's target or force. Also returns the default pose."""
    held_targets = runs[0].targets[0, 0, 0]
    # Actions must set one of the two alone. An actuator model's forces are listed apart.
    only_targets = runtime_of(task).defines("pre_physics_substep") or not any(run.forces.any() for run in runs)
    only_forces = all((run.targets == held_targets).all() for run in runs)
    for kind in ["targets"] * only_targets + ["forces"] * only_forces:
        for lag in range(STEPS // 4 * task.settings.sim.decimation):
            pairs = [_delayed(run, getattr(run, kind), lag, task.sim.dt) for run in runs]
            causes, told = (np.concatenate(side).astype(float) for side in zip(*pairs, strict=True))
            if fit := _one_joint_each(causes, told, has_offset=kind == "targets"):
                driven, scale, offset = fit
                found = {"kind": kind, "joints": [joints[index] for index in driven], "scale": _listed(scale)}
                return found | {"delay": round(lag * task.sim.dt, 9)}, offset if kind == "targets" else held_targets
    return {"kind": "user_defined"}, held_targets


def _delayed(run: Recording, told: Any, lag: int, dt: float) -> tuple[Any, Any]:
    """What the drives were told at each physics step, beside the action of `lag` steps earlier in that episode."""
    decimation = told.shape[1]
    age = np.concatenate(np.rint(run.seconds[:, None, :, 0] / dt) + np.arange(decimation)[:, None])
    earlier = np.roll(np.repeat(run.actions, decimation, axis=0), lag, axis=0)
    return earlier[age >= lag], np.concatenate(told)[age >= lag]


def _one_joint_each(actions: Any, told: Any, has_offset: bool) -> tuple[list[int], Any, Any] | None:
    if not told.shape[1] or len(actions) <= 2 * actions.shape[1]:
        return None
    solution = np.linalg.lstsq(np.column_stack([actions, np.ones(len(actions))]), told, rcond=None)[0]
    driven = np.abs(solution[:-1]).argmax(1).tolist()
    scale, offset = solution[range(len(driven)), driven], solution[-1] * has_offset
    predicted = np.tile(offset, (len(actions), 1))
    predicted[:, driven] += actions * scale
    unique = len(set(driven)) == len(driven) and np.abs(scale).min() > FIT
    return (driven, scale, offset) if unique and _fits(predicted, told) else None
