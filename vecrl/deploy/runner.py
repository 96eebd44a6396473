"""Runs an exported vecrl policy with NumPy and onnxruntime alone. `python runner.py` replays the reference run.

    controller = Controller("export", joint_names=names_in_your_order)
    controller.reset()
    while True:                                    # once every controller.period seconds
        targets = controller.step(quat=..., ang_vel=..., dof_pos=..., dof_vel=..., command=...)

manifest.json says which inputs a policy needs, in which frames, and with which gains to follow the targets.
`controller.torques` gives what the simulated drives would, for motors that take torques.
`controller.controls` holds those of actuators that are not a joint's own drive, such as on a tendon or a rotor.
A policy that follows a motion clip starts it at each reset, until `controller.is_finished`.
It runs on Python 3.8 and later.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

FORMAT_VERSION = 6
TOLERANCE = 1e-4
QUAT_TOLERANCE = 0.1  # of a quaternion's length; within it, the quaternion is normalised
FAR_FROM_START = 0.5  # rad beyond every start that the policy knows
RAMP_SPEED = 1.0  # rad/s, of the joint that has furthest to go


def to_local(quat: Any, vector: Any) -> Any:
    """From the world's frame to the root's. Quaternions are (x, y, z, w)."""
    twice_across = 2 * np.cross(vector, quat[:, :3])
    return vector + quat[:, 3:] * twice_across + np.cross(twice_across, quat[:, :3])


def turn_between(own: Any, other: Any) -> Any:
    """The x and y axes of the second orientation in the frame of the first, as the rows of a 3 by 2 matrix."""
    axes = [to_local(own, to_local(other * [-1, -1, -1, 1], axis)) for axis in np.eye(3)[:2]]
    return np.stack(axes, axis=2).reshape(-1, 6)


def bearing(quat: Any) -> Any:
    """Of the x axis, along the ground."""
    x, y, z, w = quat.T
    return np.arctan2(2 * (x * y + w * z), 1 - 2 * (y * y + z * z))


def clock(seconds: Any, period: float) -> Any:
    return np.hstack([np.sin(2 * np.pi * seconds / period), np.cos(2 * np.pi * seconds / period)])


# How each source of an observation term follows from the inputs and from the term's entry in the manifest.
SOURCES: dict[str, Callable[[Mapping[str, Any], Mapping[str, Any]], Any]] = {
    "ang_vel": lambda state, term: state["ang_vel"],
    "gravity": lambda state, term: to_local(state["quat"], np.array([0.0, 0.0, -1.0])),
    "command": lambda state, term: state["command"],
    "dof_pos": lambda state, term: state["dof_pos"],
    "dof_vel": lambda state, term: state["dof_vel"],
    "actions": lambda state, term: state["actions"],
    "clock": lambda state, term: clock(state["seconds"], term["period"]),
    "lin_vel": lambda state, term: to_local(state["quat"], state["lin_vel"]),
    "world_lin_vel": lambda state, term: state["lin_vel"],
    "height": lambda state, term: state["pos"][:, 2:],
    "quat": lambda state, term: state["quat"],
    "quat_wxyz": lambda state, term: np.roll(state["quat"], 1, axis=1),
    "motion_dof_pos": lambda state, term: state["motion_dof_pos"],
    "motion_dof_vel": lambda state, term: state["motion_dof_vel"],
    "motion_error": lambda state, term: state["dof_pos"] - state["motion_dof_pos"],
    "motion_turn": lambda state, term: turn_between(state["quat"], state["motion_quat"]),
    "user_defined": lambda state, term: state[f"terms['{term['name']}']"],
}


def term_value(state: Mapping[str, Any], term: Mapping[str, Any]) -> Any:
    """Before its clamp and its scale."""
    value = SOURCES[term["source"]](state, term)
    if "columns" in term:
        value = np.stack([np.zeros(len(value)) if at is None else value[:, at] for at in term["columns"]], axis=1)
    if "least_command" in term:
        value = value * np.heaviside(np.linalg.norm(state["command"], axis=1) - term["least_command"], 0)[:, None]
    return value - term.get("offset", 0)


def numbers(values: Sequence[Any], none: float = np.inf) -> Any:
    """In the manifest, a limit of null is no limit."""
    return np.array([none if value is None else value for value in values], float)


def limited(value: Any, limits: Mapping[str, Any]) -> Any:
    return np.clip(value, numbers(limits.get("least", [None]), -np.inf), numbers(limits.get("most", [None])))


def unlimited_outputs(manifest: Mapping[str, Any], actions: Any, state: Mapping[str, Any] | None = None) -> Any:
    """A column for each joint's target or force, and then one for each control. `state` has any clip's frame."""
    joints, acting, controls = manifest["joints"], manifest["actions"], manifest.get("controls", {})
    names = [*joints["names"], *(f"control of {name}" for name in controls.get("names", ()))]
    has_offset = np.logical_not(joints.get("takes_speed", False)) & (acting["kind"] == "targets")
    rest = np.r_[np.multiply(joints["default_pose"], has_offset), controls.get("offset", [])]
    outputs = np.tile(rest, (*actions.shape[:-1], 1))
    driven = [names.index(name) for name in acting["joints"]]
    if state and "motion_lead" in acting:
        position, speed = (state[name][..., driven] for name in ("motion_dof_pos", "motion_dof_vel"))
        outputs[..., driven] = position + speed * acting["motion_lead"]
    outputs[..., driven] += actions * acting["scale"]
    return outputs


class Drives:
    """The simulator's torque law. Arrays are (robots, joints), in the manifest's order."""

    def __init__(self, manifest: Mapping[str, Any]) -> None:
        joints, self._target_limits = manifest["joints"], manifest.get("target_limits", {})
        self._pose = joints["default_pose"]
        self._takes_forces = manifest["actions"]["kind"] == "forces"
        self.takes_speed = np.array(joints.get("takes_speed", False))
        self._strength = numbers(joints["strength"])
        self.stiffness, self.damping = (numbers(joints[gain]) * self._strength for gain in ("stiffness", "damping"))
        self.effort = numbers(joints["effort_limit"]) * np.minimum(self._strength, 1)
        self._speed_limit, self._corner = numbers(joints["speed_limit"]), numbers(joints["corner_speed"])

    def wanted(self, outputs: Any, position: Any, speed: Any) -> Any:
        """Before `limits`. `outputs` are the controller's targets or forces."""
        target, force = (self._pose, outputs) if self._takes_forces else (outputs, 0)
        spring = self.stiffness * (limited(target, self._target_limits) - position)
        return spring + self.damping * (outputs * self.takes_speed - speed) + self._strength * force

    def limits(self, speed: Any) -> tuple[Any, Any]:
        top = self._speed_limit
        with np.errstate(invalid="ignore", divide="ignore"):
            fading = np.where(top < np.inf, 1 - (np.abs(speed) - self._corner) / (top - self._corner), 1) * self.effort
        driving = np.select([np.abs(speed) >= top, np.abs(speed) > self._corner], [0, fading], self.effort)
        return -np.where(speed < 0, driving, self.effort), np.where(speed < 0, self.effort, driving)


class Clips:
    """The motion clips of an export, which lie end to end, and where in them each robot is."""

    def __init__(self, manifest: Mapping[str, Any], folder: Path, count: int) -> None:
        with np.load(folder / "clips.npz") as file:
            self._arrays = {name: array.astype(float) for name, array in file.items()}
        self.names, self._period = [clip["name"] for clip in manifest["clips"]], manifest["period"]
        self._ends = np.cumsum([0] + [clip["frames"] for clip in manifest["clips"]])
        self.starts = np.zeros(count, int)  # the frame at which each robot begins after a reset
        self._half_turns = np.zeros(count)

    def choose(self, clip: int | str = 0, seconds: float = 0.0, robots: Any = slice(None)) -> None:
        """By name or by number. Reset those robots too."""
        index = self.names.index(clip) if clip in self.names else clip
        if not isinstance(index, int | np.integer) or not 0 <= index < len(self.names):
            raise ValueError(f"There is no clip {clip!r}. The export has {self.names}.")
        first, end = self._ends[index : index + 2]
        if not 0 <= seconds <= (end - first - 1) * self._period:
            raise ValueError(f"{self.names[index]} lasts {(end - first - 1) * self._period:g} s, not {seconds:g}.")
        self.starts[robots] = first + round(seconds / self._period)

    def steps_left(self) -> Any:
        """From each robot's start to the last frame of that clip."""
        return self._ends[np.searchsorted(self._ends, self.starts, "right")] - 1 - self.starts

    def at(self, steps: Any, quat: Any) -> dict[str, Any]:
        """So many steps after each start. A clip's last pose is held once it has ended."""
        left = self.steps_left()
        frames = self.starts + np.minimum(steps, left)
        position, speed, own = (self._arrays[name][frames] for name in ("dof_pos", "dof_vel", "quat"))
        if quat is not None:  # an IMU's heading is arbitrary
            self._half_turns = np.where(steps == 0, (bearing(quat) - bearing(own)) / 2, self._half_turns)
        cosine, sine = np.cos(self._half_turns)[:, None], np.sin(self._half_turns)[:, None]
        turned = cosine * own + sine * own[:, [1, 0, 3, 2]] * [-1, 1, 1, -1]
        speed = speed * (steps <= left)[:, None]
        self.latest = {"motion_dof_pos": position, "motion_dof_vel": speed, "motion_quat": turned}
        return self.latest


class Ramp:
    """Leads a robot that starts far from the default pose, as in a crouch, to that pose. The policy has never seen such
    a start. No target asks a drive for more than it can give.
    """

    def __init__(self, manifest: Mapping[str, Any], drives: Drives, count: int) -> None:
        self._drives, self._stride = drives, RAMP_SPEED * manifest["period"]
        self._pose, self._is_held = np.array(manifest["joints"]["default_pose"]), drives.stiffness > 0
        self._stiffness = np.where(self._is_held, drives.stiffness, np.nan)
        self._reach = reach = np.minimum(FAR_FROM_START, drives.effort / self._stiffness)
        self._least = np.minimum(manifest["start_pose"]["least"], self._pose) - reach
        self._most = np.maximum(manifest["start_pose"]["most"], self._pose) + reach
        self._offsets = np.zeros((count, len(self._pose)))  # of the targets, from the default pose
        self.is_active = np.zeros(count, bool)

    def step(self, is_fresh: Any, position: Any, speed: Any, of_clip: Any = None) -> Any:
        """Returns targets for the robots that are now `is_active`. `is_fresh` is whether each was just reset.

        With a clip, its first pose `of_clip` stands in for the default pose.
        """
        if of_clip is not None:
            self._pose, self._least, self._most = of_clip, of_clip - self._reach, of_clip + self._reach
        is_far = ((position < self._least) | (position > self._most)).any(1)
        begins = is_fresh & is_far & ~self.is_active
        self._offsets[begins] = ((position - self._pose) * self._is_held)[begins]
        left = np.abs(self._offsets).max(1, keepdims=True)
        self.is_active = (self.is_active | begins) & (is_far | (left[:, 0] > 0))
        self._offsets *= np.maximum(1 - self._stride / np.maximum(left, self._stride), 0)
        least, most = (
            position + (torque + self._drives.damping * speed) / self._stiffness
            for torque in self._drives.limits(speed)
        )
        free = self._pose * ~self._drives.takes_speed
        return np.where(self._is_held, np.clip(self._pose + self._offsets, least, most), free)


class Controller:
    """Drives `count` robots. With one, arrays may leave out the robots' axis.

    With `ramp`, a free robot that is far from the default pose after a reset is first led to it, while `is_ramping`.
    """

    def __init__(
        self, folder: str | Path, joint_names: Sequence[str] | None = None, count: int = 1, ramp: bool = True
    ) -> None:
        self.manifest = json.loads((Path(folder) / "manifest.json").read_text(encoding="utf-8"))
        if self.manifest["format_version"] > FORMAT_VERSION:
            raise ValueError(f"{folder} is in a newer format than this runner reads. Use the runner.py beside it.")
        self.period = self.manifest["period"]
        own = self.manifest["joints"]["names"]
        self.joint_names = given = list(own if joint_names is None else joint_names)
        if sorted(given) != sorted(own):
            unknown, missing = sorted(set(given) - set(own)), sorted(set(own) - set(given))
            raise ValueError(f"joint_names must hold each of {own} once. Unknown: {unknown}. Missing: {missing}.")
        self._to_own, self._to_given = [given.index(name) for name in own], [own.index(name) for name in given]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        # A build for a GPU must be told which provider to use, and the CPU is the quicker for so small a network.
        network = str(Path(folder) / "policy.onnx")
        self._session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        self._terms, self.drives = self.manifest["observations"], Drives(self.manifest)
        self._frames = [np.zeros((count, term["history"], term["size"]), np.float32) for term in self._terms]
        self._steps = np.zeros((count, 1))
        self.actions = np.zeros((count, self.manifest["actions"]["size"]), np.float32)
        self.controls = np.zeros((count, len(self.manifest.get("controls", {}).get("names", ()))))
        self.memory = np.zeros((count, self.manifest.get("memory_size", 0)), np.float32)
        self._ramp = Ramp(self.manifest, self.drives, count) if ramp and "start_pose" in self.manifest else None
        self.clips = Clips(self.manifest, Path(folder), count) if "clips" in self.manifest else None

    @property
    def is_finished(self) -> Any:
        """For each robot, whether its clip has ended."""
        return self._steps[:, 0] >= (self.clips.steps_left() if self.clips else np.inf)

    @property
    def is_ramping(self) -> Any:
        """For each robot, whether the last step's targets were the ramp's, and not the policy's."""
        return self._ramp.is_active.copy() if self._ramp else np.zeros(len(self._steps), bool)

    def reset(self, robots: Any = slice(None)) -> None:
        """Clears the history, the last actions, the clock and the memory, for all robots or for those of a mask."""
        self._forget(robots)
        if self._ramp:
            self._ramp.is_active[robots] = False

    def _forget(self, robots: Any) -> None:
        for memory in (*self._frames, self._steps, self.actions, self.memory):
            memory[robots] = 0

    def step(self, terms: Mapping[str, Any] | None = None, **inputs: Any) -> Any:
        """Returns each joint's target or force, in the order of `joint_names`; or the actions, if a task's own code
        turns those into motion. `terms` holds the values of the user-defined observation terms.
        """
        given = {**inputs, **{f"terms['{name}']": value for name, value in (terms or {}).items()}}
        state = {name: np.asarray(value, float).reshape(len(self._steps), -1) for name, value in given.items()}
        for name in state.keys() & {"dof_pos", "dof_vel"}:
            if state[name].shape[1] != len(self._to_own):
                raise ValueError(f"{name} has {state[name].shape[1]} numbers, for {len(self._to_own)} joints.")
            state[name] = state[name][:, self._to_own]
        if "quat" in state:
            state["quat"] = _unit(state["quat"])
        state.update(actions=self.actions, seconds=self._steps * self.period)
        if self.clips:
            state.update(self.clips.at(self._steps[:, 0].astype(int), state.get("quat")))
        values = [self._term(term, state) for term in self._terms]
        for index, frames in enumerate(self._frames):
            frames[:] = np.concatenate([values[index][:, None], frames[:, :-1]], axis=1)  # newest first
        self.observations = np.hstack([frames.reshape(len(frames), -1) for frames in self._frames])
        if self.memory.size:
            self.actions, self.memory = self._session.run(None, {"obs": self.observations, "memory": self.memory})
        else:
            (self.actions,) = self._session.run(None, {"obs": self.observations})
        self._steps += 1
        batched = any(np.ndim(value) > 1 for value in given.values()) or len(self._steps) > 1
        outputs = self._outputs(state)
        return outputs if batched else outputs[0]

    def torques(self, outputs: Any, dof_pos: Any, dof_vel: Any) -> Any:
        """What the drives give for the `outputs` of `step`, within all their limits. Call it at the motors' rate."""
        if self.manifest["actions"]["kind"] == "user_defined":
            raise ValueError("step returns actions, which the task's own code turns into targets or forces.")
        given = np.array([outputs, dof_pos, dof_vel], float)
        if given.shape[-1] != len(self._to_own) or not np.isfinite(given).all():
            raise ValueError(f"torques takes three arrays of {len(self._to_own)} finite numbers for each robot.")
        outputs, position, speed = given[..., self._to_own]
        return np.clip(self.drives.wanted(outputs, position, speed), *self.drives.limits(speed))[..., self._to_given]

    def _term(self, term: Mapping[str, Any], state: Mapping[str, Any]) -> Any:
        try:
            value = term_value(state, term)
        except KeyError as error:
            raise ValueError(f"step needs {error.args[0]}, for the observation '{term['name']}'.") from None
        except IndexError:
            raise ValueError(f"step was given too few numbers for the observation '{term['name']}'.") from None
        if value.shape[1] != term["size"] or not np.isfinite(value).all():
            raise ValueError(f"The observation '{term['name']}' must be {term['size']} finite numbers, not {value[0]}.")
        return term["scale"] * limited(value, term)

    def _outputs(self, state: Mapping[str, Any]) -> Any:
        if self.manifest["actions"]["kind"] == "user_defined":
            return self.actions.copy()
        output = limited(unlimited_outputs(self.manifest, self.actions, state), self.manifest.get("output_limits", {}))
        output, self.controls = np.hsplit(output, [len(self._to_given)])
        if self._ramp and "dof_pos" in state:
            position, speed = state["dof_pos"], state.get("dof_vel", np.zeros_like(output))
            targets = self._ramp.step(self._steps[:, 0] == 1, position, speed, state.get("motion_dof_pos"))
            output = np.where(self._ramp.is_active[:, None], targets, output)
            self._forget(self._ramp.is_active)
        return output[:, self._to_given]


def _unit(quat: Any) -> Any:
    """An IMU that has not started sends zeros, which would pass for a level robot."""
    length = np.linalg.norm(quat, axis=1, keepdims=True)
    is_wrong = ~(np.abs(length[:, 0] - 1) <= QUAT_TOLERANCE) | (quat.shape[1] != 4)
    if is_wrong.any():
        raise ValueError(f"quat must be 4 finite numbers (x, y, z, w) of length 1, not {quat[is_wrong][0]}.")
    return quat / length


def check(folder: str | Path) -> float:
    """Replays reference.npz, a run in vecrl. Returns the largest error, relative to one or to the value if larger."""
    with np.load(Path(folder) / "reference.npz") as file:
        reference = dict(file)
    controller, errors = Controller(folder, count=reference["reset"].shape[1], ramp=False), []
    for step, reset in enumerate(reference["reset"]):
        groups: dict[str, dict[str, Any]] = {"inputs": {}, "terms": {}}
        for key, values in reference.items():
            group, _, name = key.partition("/")
            groups.get(group, {})[name] = values[step]
        controller.reset(reset)
        if controller.clips:
            controller.clips.starts[reset] = reference["motion_frame"][step, reset]
        outputs = controller.step(groups["terms"], **groups["inputs"])
        carried = {}  # a large scale magnifies the rounding of the actions, which are judged by themselves
        if controller.manifest["actions"]["kind"] != "user_defined":
            outputs = np.hstack([outputs, controller.controls])
            pair = np.array([controller.actions, reference["actions"][step]], float)
            carried["outputs"] = np.ptp(unlimited_outputs(controller.manifest, pair), axis=0)
        for name, value in {"obs": controller.observations, "actions": controller.actions, "outputs": outputs}.items():
            expected = reference[name][step]
            errors.append((np.abs(value - expected) - carried.get(name, 0)).max() / max(1, np.abs(expected).max()))
        controller.actions = reference["actions"][step].copy()  # or, with no robot to answer them, errors would grow
    return float(np.max(errors))


if __name__ == "__main__":
    error = check(Path(__file__).parent)
    print(f"The largest difference from the reference run is {error:.1e}.")
    raise SystemExit(0 if error <= TOLERANCE else 1)
