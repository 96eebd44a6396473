"""Describes a task's controller. Each claim must fit samples, of code whose operations let samples tell all."""

from typing import Any

import numpy as np

import vecrl
from vecrl.config.settings import ObservationSettings
from vecrl.deploy.actions import control_names, describe_actions
from vecrl.deploy.fitting import as_limits, fits, listed
from vecrl.deploy.origins import ACTIONS
from vecrl.deploy.probing import UNLIMITED, Probe
from vecrl.deploy.recording import Recording
from vecrl.deploy.runner import FORMAT_VERSION, limited, unlimited_outputs
from vecrl.deploy.sources import describe_term
from vecrl.env.parts import motion_of, robot_of
from vecrl.env.task import VecTask, runtime_of

DRIVE_FIELDS = {
    "stiffness": "drive_stiffness",
    "damping": "drive_damping",
    "strength": "drive_strength",
    "effort_limit": "dof_effort_limits",
    "speed_limit": "dof_vel_limits",
    "corner_speed": "drive_corner_speed",
}
# Users' own runners of these formats may go on reading such exports.
FORMAT_WITHOUT_CLAMPS, FORMAT_WITHOUT_CONTROLS, FORMAT_OF_WHOLE_TERMS, FORMAT_WITHOUT_CLIPS = 2, 3, 4, 5
CONTROLS = (
    "Those of actuators that are not a joint's own drive. An action that drives 'control of NAME' adds its scaled "
    "value to that one's offset. In output_limits they follow the joints."
)
OF_CLIPS = {
    "clips": "They lie end to end in clips.npz, with a frame for each period. After a reset, the clip is turned about "
    "z so that its root's x axis has the robot's heading.",
    "motion_dof_pos": "The clip's joint positions. motion_dof_vel has its joint speeds.",
    "motion_error": "The robot's joint positions, less the clip's.",
    "motion_turn": "The first two columns, row by row, of the rotation from the clip's root frame to the robot's.",
    "motion_lead": "If actions have it, each is an offset from the clip's position plus this many seconds of its "
    "speed, in place of the default pose.",
}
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
    "least_command": "A term with least_command is zero unless the command's length is greater.",
    "columns": "A term with columns takes those numbers of its source, before any offset. A column of null is zero.",
    "least": "A term with least and most is clipped to them, before its scale.",
    "history": "Each term's frames lie together, newest first, times its scale. Those before a reset are zero.",
    "memory": "If memory_size is not zero, policy.onnx takes its last next_memory as memory, and zeros after a reset.",
    "outputs": "Each action times its scale is its joint's force, or its target's offset from the default pose. "
    "That force or target is then clipped to output_limits.",
    "takes_speed": "Such a joint's output is its target speed, with no offset. The drive damps towards it.",
    "drive": "clip(strength (stiffness (clip(target, target_limits) - position) - damping speed + force), "
    "+-effort_limit min(strength, 1)). In the direction of motion "
    "the limit falls linearly from corner_speed to zero at speed_limit. A limit of null is none.",
}


def describe(task: VecTask, runs: list[Recording], joints: dict[str, Any], probe: Probe) -> dict[str, Any]:
    """The first of `runs` has random actions, and `joints` are from `joint_parameters`."""
    robot = robot_of(task)
    actions, offsets = describe_actions(task, runs, probe)
    default_pose, control_offsets = np.split(offsets, [len(robot.dof_names)])
    samples = {
        name: np.concatenate([*(np.concatenate(run.samples[name]) for run in runs), probed]).astype(float)
        for name, probed in probe.samples.items()
    }
    terms, start = [], 0
    for slot in runtime_of(task).observations.layout["actor"]:
        scale = task.settings.observations.get(slot.name, ObservationSettings()).scale
        source = describe_term(task, slot.name, samples, probe)
        terms.append({**slot._asdict(), "start": start, "scale": scale, **source})
        start += slot.width
    unknown = [f"the observation '{term['name']}'" for term in terms if term["source"] == "user_defined"]
    unknown += ["what actions do (pre_physics_step)"] * (actions["kind"] == "user_defined")
    unknown += ["the actuator model (pre_physics_substep)"] * runtime_of(task).defines("pre_physics_substep")
    unknown += ["the velocity targets of joints that have stiffness"] * any(run.has_other_speeds for run in runs)
    takes_speed = runs[0].takes_speed & (actions["kind"] == "targets")
    writes = dict(probe.writes)
    for name, field in DRIVE_FIELDS.items():
        if writes.pop(field, None) or (joints[name] != joints[name][0]).any():
            unknown.append(f"the drives' changing {name}")
    if actions["kind"] != "user_defined":
        unknown += [f"what actions do to {field}" for field, origin in writes.items() if ACTIONS in origin.inputs]
    nominal = {"default_pose": default_pose} | {name: values[0] for name, values in joints.items()}
    manifest: dict[str, Any] = {
        "vecrl_version": vecrl.__version__,
        "task": type(task).__name__,
        "robot": {"name": robot.rows.asset.name, "root": robot.body_names[0]},
        "period": task.dt,
        "physics_step": task.sim.dt,
        "joints": {"names": robot.dof_names} | {name: listed(values) for name, values in nominal.items()},
        "observations": terms,
        "actions": {"size": task.num_actions, "clip": task.settings.env.clip_actions, **actions},
        "target_limits": as_limits(_servo_ranges(task)),
        "output_limits": _output_limits(task, actions["kind"], nominal, takes_speed, probe),
        "user_defined": unknown,
        "conventions": CONVENTIONS,
    }
    if takes_speed.any():
        manifest["joints"]["takes_speed"] = takes_speed.tolist()
    if actions["kind"] == "targets" and not robot.rows.is_fixed:
        starts = np.concatenate([run.samples["inputs/dof_pos"][run.reset] for run in runs])
        manifest["start_pose"] = as_limits([starts.min(0), starts.max(0)])
    if len(control_offsets) and actions["kind"] != "user_defined":
        manifest["controls"] = {"names": control_names(task), "offset": listed(control_offsets)}
        manifest["conventions"] = CONVENTIONS | {"controls": CONTROLS}
    if motion := motion_of(task):
        manifest["clips"] = [{"name": clip.name, "frames": len(clip.dof_pos)} for clip in motion.clips]
        manifest["conventions"] = manifest["conventions"] | OF_CLIPS
    return {"format_version": _oldest_format(manifest), **manifest}


def _oldest_format(manifest: dict[str, Any]) -> int:
    """The oldest whose runner would compute the same outputs."""
    terms = manifest["observations"]
    if "clips" in manifest:
        return FORMAT_VERSION
    if "takes_speed" in manifest["joints"] or any(term.keys() & {"columns", "least_command"} for term in terms):
        return FORMAT_WITHOUT_CLIPS
    if "controls" in manifest:
        return FORMAT_OF_WHOLE_TERMS
    return FORMAT_WITHOUT_CONTROLS if _clamps_act(manifest) else FORMAT_WITHOUT_CLAMPS


def _clamps_act(manifest: dict[str, Any]) -> bool:
    if any("least" in term for term in manifest["observations"]):
        return True
    actions = manifest["actions"]
    if actions["kind"] == "user_defined":
        return False
    ends = unlimited_outputs(manifest, np.outer([-1, 1], np.full(actions["size"], actions["clip"] or UNLIMITED)))
    return not fits(limited(ends, manifest["output_limits"]), ends)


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


def _output_limits(task: VecTask, kind: str, joints: dict[str, Any], takes_speed: Any, probe: Probe) -> dict[str, Any]:
    """The task's own clamps, and then the simulator's."""
    if kind == "user_defined":
        return {}
    is_motor = (joints["stiffness"] == 0) & (joints["damping"] == 0)  # beside gains, the effort limit is on the sum
    effort = np.where(is_motor, joints["effort_limit"] / np.maximum(joints["strength"], 1), np.inf)
    least, most = (-effort, effort) if kind == "forces" else _servo_ranges(task)
    least, most = np.where(takes_speed, -np.inf, least), np.where(takes_speed, np.inf, most)
    free = np.full(len(control_names(task)), np.inf)  # `set_controls` clamps these itself
    least, most = np.r_[least, -free], np.r_[most, free]
    return as_limits([np.clip(bound, least, most) for bound in probe.bounds[kind]])
