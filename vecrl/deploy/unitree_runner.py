"""Reads a folder in Unitree's format, and steps it as the C++ runner of unitree_rl_mjlab does.

It knows nothing of vecrl, so it also runs Unitree's own policies. Arrays of motors are in the SDK's order.
"""

from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import yaml
from scipy.spatial.transform import Rotation

NETWORK, CONFIG = "exported/policy.onnx", "params/deploy.yaml"
MOTION = "params/motion.npz"
WAIST_START = 12  # the place of the first joint of the waist, among the motors and in a clip
COMMAND_AXES = ("lin_vel_x", "lin_vel_y", "ang_vel_z")
STANDING_COMMAND = 0.1  # below this length, the gait phase reads (0, 0)
PHASE_LEAD = 2  # steps: the phase advances before it is read, once at the reset and once in every step


class LowState(NamedTuple):
    quaternion: Any  # of the IMU, as (w, x, y, z)
    gyroscope: Any
    q: Any
    dq: Any
    sticks: Any  # forward, to the left, and turning


class LowCommand(NamedTuple):
    """A motor gives kp (q - its position) + kd (dq - its speed)."""

    q: Any
    dq: Any
    kp: Any
    kd: Any


class UnitreeRunner:
    """`waist` has the axes of the joints from the IMU to the torso, which the runner of each robot knows."""

    def __init__(self, folder: Path, waist: str = "zxy") -> None:
        self.config = config = yaml.safe_load((folder / CONFIG).read_bytes())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(folder / NETWORK), options, ["CPUExecutionProvider"])
        self._motors: list[int] = config["joint_ids_map"]
        ranges = config["commands"].get("base_velocity", {}).get("ranges", {})
        self.command_ranges = np.transpose([ranges.get(axis, (0, 0)) for axis in COMMAND_AXES])
        self._waist, self.motion = waist, dict[str, Any]()
        if "motion_command" in config["observations"]:
            with np.load(folder / MOTION) as file:
                self.motion = dict(file)

    def reset(self, state: LowState, frame: int = 0) -> None:
        """Each history is filled with the present reading. A clip starts at `frame`, turned to the torso's heading."""
        self._frame = frame
        if self.motion:
            own, wanted = (np.arctan2(*each.apply((1, 0, 0))[1::-1]) for each in self._torsos(state))
            self._alignment = Rotation.from_euler("z", own - wanted)
        self.last_action, self._phase = np.zeros(len(self._motors)), 0.0
        self._histories = {}
        for name, term in self.config["observations"].items():
            length = term.get("history_length", 1)
            self._histories[name] = deque([self._observe(name, state)] * length, maxlen=length)

    def step(self, state: LowState) -> LowCommand:
        for name, history in self._histories.items():
            history.append(self._observe(name, state))
        self._frame = min(self._frame + 1, len(self.motion.get("joint_pos", ())) - 1)
        observations = np.concatenate([frame for history in self._histories.values() for frame in history])
        self.last_action = self._session.run(None, {"obs": observations[None].astype(np.float32)})[0][0]
        targets = {name: np.zeros(len(state.q)) for name in ("JointPositionAction", "JointVelocityAction")}
        start = 0
        for name, term in self.config["actions"].items():
            own = slice(start, start + len(term["joint_ids"] or self._motors))
            values = self.last_action[own] * term["scale"] + term["offset"]
            targets[name][self._motors[own]] = np.clip(values, *np.transpose(term["clip"] or [(-np.inf, np.inf)]))
            start = own.stop
        # The gains do not go through joint_ids_map.
        kp, kd = (np.array(self.config[gain], float) for gain in ("stiffness", "damping"))
        return LowCommand(targets["JointPositionAction"], targets["JointVelocityAction"], kp, kd)

    def _torsos(self, state: LowState) -> list[Rotation]:
        """The robot's, and the clip's."""
        of_clip = self.motion["body_quat_w"][self._frame, 0], self.motion["joint_pos"][self._frame]
        torsos = []
        for quaternion, positions in ((state.quaternion, state.q), of_clip):
            torsos.append(Rotation.from_quat(np.roll(quaternion, -1)))
            for axis, angle in zip(self._waist, positions[WAIST_START:], strict=False):
                torsos[-1] *= Rotation.from_euler(axis, angle)
        return torsos

    def _observe(self, name: str, state: LowState) -> Any:
        term = self.config["observations"][name]
        value = np.clip(self._reading(name, term["params"], state), *(term["clip"] or (-np.inf, np.inf)))
        return value * (term["scale"] or 1)

    def _reading(self, name: str, params: dict[str, Any], state: LowState) -> Any:
        command = np.clip(state.sticks, *self.command_ranges)
        match name:
            case "base_ang_vel":
                return state.gyroscope
            case "projected_gravity":
                return Rotation.from_quat(np.roll(state.quaternion, -1)).apply((0, 0, -1), inverse=True)
            case "velocity_commands":
                return command
            case "joint_pos_rel":
                return state.q[self._motors] - self.config["default_joint_pos"]
            case "joint_vel_rel":
                return state.dq[self._motors]
            case "last_action":
                return self.last_action
            case "motion_command":
                return np.concatenate([self.motion[key][self._frame] for key in ("joint_pos", "joint_vel")])
            case "motion_anchor_ori_b":
                own, wanted = self._torsos(state)
                return (own.inv() * self._alignment * wanted).as_matrix()[:, :2].ravel()
            case "gait_phase":
                self._phase = (self._phase + self.config["step_dt"] / params["period"]) % 1
                angle = 2 * np.pi * self._phase
                return np.array([np.sin(angle), np.cos(angle)]) * (np.linalg.norm(command) >= STANDING_COMMAND)
        raise ValueError(f"The observation '{name}' is not one that this reader knows.")
