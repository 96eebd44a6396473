"""Describes a task's controller. Each claim must fit samples, of code whose operations let samples tell all."""

import logging
import math
from typing import Any

import numpy as np

import vecrl
from vecrl.config.settings import ObservationSettings
from vecrl.deploy.origins import ACTIONS, RESETS, joined
from vecrl.deploy.probing import UNLIMITED, Probe
from vecrl.deploy.recording import LONGEST_DELAY, Recording
from vecrl.deploy.runner import FORMAT_VERSION, SOURCES, limited, unlimited_outputs
from vecrl.env.parts import gaits_of, robot_of
from vecrl.env.task import VecTask, runtime_of

logger = logging.getLogger(__name__)

DRIVE_FIELDS = {
    "stiffness": "drive_stiffness",
    "damping": "drive_damping",
    "strength": "drive_strength",
    "effort_limit": "dof_effort_limits",
    "speed_limit": "dof_vel_limits",
    "corner_speed": "drive_corner_speed",
}
# Users' own runners of these formats may go on reading such exports.
FORMAT_WITHOUT_CLAMPS, FORMAT_WITHOUT_CONTROLS = 2, 3
CONTROLS = (
    "Those of actuators that are not a joint's own drive. An action that drives 'control of NAME' adds its scaled "
    "value to that one's offset. In output_limits they follow the joints."
)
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
    "least": "A term with least and most is clipped to them, before its scale.",
    "history": "Each term's frames lie together, newest first, times its scale. Those before a reset are zero.",
    "memory": "If memory_size is not zero, policy.onnx takes its last next_memory as memory, and zeros after a reset.",
    "outputs": "Each action times its scale is its joint's force, or its target's offset from the default pose. "
    "That force or target is then clipped to output_limits.",
    "drive": "clip(strength (stiffness (clip(target, target_limits) - position) - damping speed + force), "
    "+-effort_limit min(strength, 1)). In the direction of motion "
    "the limit falls linearly from corner_speed to zero at speed_limit. A limit of null is none.",
}


def describe(task: VecTask, runs: list[Recording], joints: dict[str, Any], probe: Probe) -> dict[str, Any]:
    """The first of `runs` has random actions, and `joints` are from `joint_parameters`."""
    robot = robot_of(task)
    actions, offsets = _actions(task, runs, probe)
    default_pose, control_offsets = np.split(offsets, [len(robot.dof_names)])
    samples = {
        name: np.concatenate([*(np.concatenate(run.samples[name]) for run in runs), probed]).astype(float)
        for name, probed in probe.samples.items()
    }
    terms, start = [], 0
    for slot in runtime_of(task).observations.layout["actor"]:
        scale = task.settings.observations.get(slot.name, ObservationSettings()).scale
        terms.append({**slot._asdict(), "start": start, "scale": scale, **_source(task, slot.name, samples, probe)})
        start += slot.width
    unknown = [f"the observation '{term['name']}'" for term in terms if term["source"] == "user_defined"]
    unknown += ["what actions do (pre_physics_step)"] * (actions["kind"] == "user_defined")
    unknown += ["the actuator model (pre_physics_substep)"] * runtime_of(task).defines("pre_physics_substep")
    writes = dict(probe.writes)
    for name, field in DRIVE_FIELDS.items():
        if writes.pop(field, None) or (joints[name] != joints[name][0]).any():
            unknown.append(f"the drives' changing {name}")
    if actions["kind"] != "user_defined":
        unknown += [f"what actions do to {field}" for field, origin in writes.items() if ACTIONS in origin.inputs]
    nominal = {"default_pose": default_pose} | {name: values[0] for name, values in joints.items()}
    manifest = {
        "vecrl_version": vecrl.__version__,
        "task": type(task).__name__,
        "robot": {"name": robot.rows.asset.name, "root": robot.body_names[0]},
        "period": task.dt,
        "physics_step": task.sim.dt,
        "joints": {"names": robot.dof_names} | {name: _listed(values) for name, values in nominal.items()},
        "observations": terms,
        "actions": {"size": task.num_actions, "clip": task.settings.env.clip_actions, **actions},
        "target_limits": _as_limits(_servo_ranges(task)),
        "output_limits": _output_limits(task, actions["kind"], nominal, probe),
        "user_defined": unknown,
        "conventions": CONVENTIONS,
    }
    if len(control_offsets) and actions["kind"] != "user_defined":
        manifest["controls"] = {"names": _control_names(task), "offset": _listed(control_offsets)}
        return {"format_version": FORMAT_VERSION, **manifest, "conventions": CONVENTIONS | {"controls": CONTROLS}}
    return {"format_version": FORMAT_WITHOUT_CONTROLS if _clamps_act(manifest) else FORMAT_WITHOUT_CLAMPS, **manifest}


def _control_names(task: VecTask) -> list[str]:
    return [actuator.name for actuator in robot_of(task).rows.asset.actuators if actuator.drive]


def _clamps_act(manifest: dict[str, Any]) -> bool:
    if any("least" in term for term in manifest["observations"]):
        return True
    actions = manifest["actions"]
    if actions["kind"] == "user_defined":
        return False
    ends = unlimited_outputs(manifest, np.outer([-1, 1], np.full(actions["size"], actions["clip"] or UNLIMITED)))
    return not _fits(limited(ends, manifest["output_limits"]), ends)


def joint_parameters(task: VecTask) -> dict[str, Any]:
    """Each is (envs, joints)."""
    robot = robot_of(task)
    tensors = {name: robot.rows.fields[field] for name, field in DRIVE_FIELDS.items()}
    tensors["corner_speed"] = robot.drive_corner_speed.minimum(robot.dof_vel_limits)
    tensors |= {"lower": robot.dof_pos_limits[..., 0], "upper": robot.dof_pos_limits[..., 1]}
    tensors |= {"armature": robot.armature, "joint_friction": robot.joint_friction}
    return {name: np.array(tensor.tolist()) for name, tensor in tensors.items()}


def _servo_ranges(task: VecTask) -> Any:
    tree = robot_of(task).rows.tree
    dofs = task.sim.core.model.dofs[tree["first_joint"] : tree["end_dof"]]
    return np.reshape([dof["target_range"] for dof in dofs], (-1, 2)).T


def _output_limits(task: VecTask, kind: str, joints: dict[str, Any], probe: Probe) -> dict[str, Any]:
    """The task's own clamps, and then the simulator's."""
    if kind == "user_defined":
        return {}
    is_motor = (joints["stiffness"] == 0) & (joints["damping"] == 0)  # beside gains, the effort limit is on the sum
    effort = np.where(is_motor, joints["effort_limit"] / np.maximum(joints["strength"], 1), np.inf)
    least, most = (-effort, effort) if kind == "forces" else _servo_ranges(task)
    free = np.full(len(_control_names(task)), np.inf)  # `set_controls` clamps these itself
    least, most = np.r_[least, -free], np.r_[most, free]
    return _as_limits([np.clip(bound, least, most) for bound in probe.bounds[kind]])


def _as_limits(bounds: Any) -> dict[str, Any]:
    return {"least": _listed(bounds[0]), "most": _listed(bounds[1])}


def _listed(values: Any) -> list[float | None]:
    """To float32's precision, so that 0.82 reads as 0.82."""
    return [float(f"{round(value, 7):.7g}") + 0.0 if math.isfinite(value) else None for value in map(float, values)]


def _fits(value: Any, expected: Any) -> bool:
    return value.shape == expected.shape and bool(
        np.abs(value - expected).max(initial=0) <= FIT * np.abs(expected).max(initial=1)
    )


def _inside(values: Any, bounds: tuple[Any, Any]) -> Any:
    return (values > bounds[0]) & (values < bounds[1])


def _source(task: VecTask, name: str, samples: dict[str, Any], probe: Probe) -> dict[str, Any]:
    term, origin, bounds = samples[f"terms/{name}"], probe.origins[f"terms/{name}"], probe.bounds[f"terms/{name}"]
    state, inside = {key.removeprefix("inputs/"): value for key, value in samples.items()}, _inside(term, bounds)
    if not inside.any(0).all():
        return {"source": "user_defined"}
    absent = {"dof_pos", "clock", "user_defined"} | ({"command"} - state.keys())
    candidates: list[dict[str, Any]] = [{"source": source} for source in SOURCES if source not in absent]
    candidates += [{"source": "clock", "period": gait.period} for gait in gaits_of(task)]
    if term.shape == state["dof_pos"].shape:
        offsets = np.where(inside, state["dof_pos"] - term, np.nan)
        candidates.append({"source": "dof_pos", "offset": _listed(np.nanmedian(offsets, axis=0))})
    clip = _as_limits(bounds) if np.isfinite(bounds).any() else {}
    varies = np.ptp(term, axis=0).max(initial=0) > 100 * FIT  # or it could fit by chance
    for candidate in sorted(candidates, key=lambda candidate: candidate["source"] != name):
        value = SOURCES[candidate["source"]](state, candidate)
        if (varies or candidate["source"] == name) and value.shape == term.shape and _fits(limited(value, clip), term):
            if origin.inputs and RESETS not in origin.inputs and not origin.obstacle:
                return candidate | clip
            _explain(f"The observation '{name}' equals the runner's {candidate['source']}", origin.obstacle)
            break
    return {"source": "user_defined"}


def _explain(likeness: str, obstacle: str) -> None:
    reason = obstacle or "torch's operations do not show how it is computed"
    logger.warning("%s in a short run, but may not for every input: %s.", likeness, reason)


def _actions(task: VecTask, runs: list[Recording], probe: Probe) -> tuple[dict[str, Any], Any]:
    """Looks for a delay after which each action scales one joint's target or force, or one control.

    Also returns the default pose, and after it each control's offset.
    """
    robot = robot_of(task)
    columns = [*robot.dof_names, *(f"control of {name}" for name in _control_names(task))]
    is_joint = np.arange(len(columns)) < len(robot.dof_names)
    held_targets, has_model = runs[0].targets[0, 0, 0], runtime_of(task).defines("pre_physics_substep")
    # Actions must set one of the two alone. An actuator model's forces are listed apart.
    only_targets = has_model or not any(run.forces[..., is_joint].any() for run in runs)
    only_forces = all((run.targets == held_targets)[..., is_joint].all() for run in runs)
    for kind in ["targets"] * only_targets + ["forces"] * only_forces:
        origin = probe.origins[kind] if has_model else joined(probe.origins[each] for each in ("targets", "forces"))
        for lag in range(LONGEST_DELAY * task.settings.sim.decimation):
            pairs = [_delayed(run, getattr(run, kind), lag, task.sim.dt) for run in runs]
            causes, told = (np.concatenate(side).astype(float) for side in zip(*pairs, strict=True))
            if fit := _one_joint_each(causes, told, probe.bounds[kind], has_offset=~is_joint | (kind == "targets")):
                if origin.obstacle or origin.inputs != {ACTIONS}:
                    others = "they depend on more than actions" * bool(origin.inputs - {ACTIONS})
                    _explain(f"The joints' {kind} follow the actions", origin.obstacle or others)
                    break
                driven, scale, offset = fit
                names = [columns[index] for index in driven]
                found = {"kind": kind, "joints": names, "scale": _listed(scale), "delay": round(lag * task.sim.dt, 9)}
                return found, np.where(is_joint & (kind == "forces"), held_targets, offset)
    return {"kind": "user_defined"}, held_targets


def _delayed(run: Recording, told: Any, lag: int, dt: float) -> tuple[Any, Any]:
    """What the drives were told at each physics step, beside the action of `lag` steps earlier in that episode."""
    decimation = told.shape[1]
    age = np.concatenate(np.rint(run.samples["seconds"][:, None, :, 0] / dt) + np.arange(decimation)[:, None])
    earlier = np.roll(np.repeat(run.actions, decimation, axis=0), lag, axis=0)
    return earlier[age >= lag], np.concatenate(told)[age >= lag]


def _one_joint_each(
    actions: Any, told: Any, bounds: tuple[Any, Any], has_offset: Any
) -> tuple[list[int], Any, Any] | None:
    """Fits a line to each pair of an action and a joint, over the samples that no clamp has changed."""
    if not told.shape[1] or len(actions) <= 2 * actions.shape[1]:
        return None
    inside = _inside(told, bounds).astype(float)
    counts = inside.sum(0).clip(1)
    mean_actions, mean_told = actions.T @ inside / counts, (told * inside).sum(0) / counts
    centred = (told - mean_told) * inside
    covariance, variance = actions.T @ centred, (np.square(actions).T @ inside - counts * mean_actions**2).clip(1e-12)
    driven = (covariance**2 / variance / np.square(centred).sum(0).clip(1e-12)).argmax(1).tolist()
    pairs = range(len(driven)), driven
    scale, offset = (covariance / variance)[pairs], told.mean(0)
    offset[driven] = mean_told[driven] - scale * mean_actions[pairs]
    predicted = np.tile(offset * has_offset, (len(actions), 1))
    predicted[:, driven] += actions * scale
    unique = len(set(driven)) == len(driven) and np.abs(scale).min() > FIT
    return (driven, scale, offset) if unique and _fits(np.clip(predicted, *bounds), told) else None
