"""Writes a policy in Unitree's format, once a reader of that format has given the same targets as vecrl's runner."""

import contextlib
import hashlib
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from scipy.spatial.transform import Rotation

from vecrl.deploy import export as own_format
from vecrl.deploy.network import module_to_onnx
from vecrl.deploy.runner import TOLERANCE, Controller, unlimited_outputs
from vecrl.deploy.unitree_config import deploy_config, refuse_inexpressible, runners_joints
from vecrl.deploy.unitree_motion import check_waist, motion_file
from vecrl.deploy.unitree_motors import MotorOrder, motor_order
from vecrl.deploy.unitree_network import UnitreeNetwork
from vecrl.deploy.unitree_runner import CONFIG, MOTION, NETWORK, LowState, UnitreeRunner
from vecrl.env.parts import Axis, commands_of, motion_of, robot_of
from vecrl.env.task import VecTask
from vecrl.errors import RunError, VecrlError
from vecrl.learn.policy import Policy
from vecrl.support.replacing import replacing, undo_interrupted

logger = logging.getLogger(__name__)

FILES = (NETWORK, CONFIG)
DIGEST = b"# sha256 of the network and of the lines above, by which vecrl notices edits: "
STANDING_STEPS = slice(20, 30)  # of the check, in which the command is zero


def check_destination(folder: Path) -> None:
    """An earlier export may be replaced, and nothing else."""
    for path in (folder, *((folder / name).parent for name in FILES)):
        if path.exists() and not path.is_dir():
            raise VecrlError(f"--export needs {path} to be a folder, and it is a file. Give another folder.")
    with contextlib.suppress(OSError):  # the export itself says why it cannot write there
        undo_interrupted(folder, FILES)
    taken = [name for name in FILES if (folder / name).exists()]
    if taken and not ((folder / CONFIG).is_file() and b"vecrl_version" in (folder / CONFIG).read_bytes()):
        raise VecrlError(f"{folder} holds {' and '.join(taken)}, which vecrl did not write. Give another folder.")


def export(
    task: VecTask, policy: Policy, folder: Path, trained: Sequence[Axis], motors: Sequence[str] | None = None
) -> tuple[dict[str, Any], float]:
    """As `export.export`, but returns deploy.yaml's content. `trained` are the command's ranges in training."""
    order, commands = motor_order(robot_of(task).dof_names, motors), commands_of(task)
    axes = [
        axis._replace(low=max(axis.low, known.low), high=min(axis.high, known.high))
        for axis, known in zip(commands.axes if commands else (), trained, strict=True)
    ]
    with tempfile.TemporaryDirectory() as own:
        manifest, _ = own_format.export(task, policy, Path(own))
        refuse_inexpressible(manifest, axes)
        joints = runners_joints(manifest)
        files = {}
        if motion := motion_of(task):
            check_waist(order, joints)
            files[MOTION] = motion_file(motion.clips, list(map(robot_of(task).dof_names.index, joints)), task.dt)
        network = UnitreeNetwork(policy, manifest, joints, order)
        config = deploy_config(manifest, order, network.shapes, axes)
        origin = {key: manifest[key] for key in ("vecrl_version", "task", "robot")}
        config["origin"] = origin | {"motor_order": order.robots, "joints": joints}
        if motion:
            ends = task.dt * np.cumsum([0, *(len(clip.dof_pos) for clip in motion.clips)])
            spans = zip(motion.clips, ends[:-1].round(6).tolist(), (ends[1:] - task.dt).round(6).tolist(), strict=True)
            config["origin"]["clips"] = {
                clip.name: {"time_start": start, "time_end": end} for clip, start, end in spans
            }
        inputs = torch.zeros(1, sum(frames * size for frames, size in network.shapes.values()))
        files[NETWORK] = module_to_onnx(network, {"obs": inputs}, ["actions"])
        error = _write(folder, files, config, Path(own), order)
    return config, error


def _write(folder: Path, files: dict[str, bytes], config: dict[str, Any], own: Path, order: MotorOrder) -> float:
    text = yaml.safe_dump(config, default_flow_style=None, sort_keys=False, width=120, encoding="utf-8")
    files = files | {CONFIG: _signed(files.get(MOTION, b"") + files[NETWORK], text)}
    if MOTION in files and (folder / MOTION).exists() and not (folder / CONFIG).exists():
        raise VecrlError(f"{folder} holds {MOTION}, which vecrl did not write. Give another folder.")
    try:
        kept = own_format.unused_folder(folder) if _was_edited(folder) else None
        with replacing(folder, list(files), kept) as draft:
            for name, content in files.items():
                (draft / name).parent.mkdir(exist_ok=True)
                (draft / name).write_bytes(content)
            if not (error := largest_difference(draft, own, order)) <= TOLERANCE:
                raise RunError(f"In Unitree's format the policy differs by {error:.1e}, so nothing was written.")
    except OSError as fault:
        reason = fault.strerror or fault
        raise VecrlError(f"Cannot write the export to {folder}: {reason}. Nothing in it has changed.") from None
    if kept:
        logger.warning("The earlier export in %s may have been edited, so it is kept in %s.", folder, kept)
    return error


def _signed(network: bytes, text: bytes) -> bytes:
    return text + DIGEST + hashlib.sha256(network + text).hexdigest().encode() + b"\n"


def _was_edited(folder: Path) -> bool:
    motion, network, config = ((folder / n).read_bytes() if (folder / n).exists() else b"" for n in (MOTION, *FILES))
    network = motion * (b"motion_command" in config) + network
    return bool(network or config) and config != _signed(network, config.partition(DIGEST)[0])


def largest_difference(folder: Path, own: Path, order: MotorOrder) -> float:
    """Between the targets of both runners, on the readings of the reference run in `own`, the export in our format."""
    with np.load(own / "reference.npz") as file:
        resets, inputs = file["reset"], {name[7:]: file[name] for name in file.files if name.startswith("inputs/")}
        frames = file.get("motion_frame")
    inputs.setdefault("command", np.zeros((*resets.shape, 3)))[STANDING_STEPS] = 0
    ours, theirs, errors = Controller(own, ramp=False), UnitreeRunner(folder, order.waist or ""), []
    theirs.command_ranges = np.array([-np.inf, np.inf])
    joints, driven = runners_joints(ours.manifest), ours.manifest["actions"]["joints"]
    motors = [order.joints.index(name) for name in ours.joint_names]
    for env, step in np.ndindex(resets.T.shape):
        readings = {name: values[step, env] for name, values in inputs.items()}
        if ours.clips and resets[step, env]:
            # One runner takes its heading from the root and the other from the torso, which agree in the clip's pose.
            ours.clips.starts[:] = frames[step, env]
            first = ours.clips.at(np.zeros(1, int), readings["quat"][None])
            readings |= {"quat": first["motion_quat"][0], "dof_pos": first["motion_dof_pos"][0]}
        state = _low_state(readings, motors, order)
        if resets[step, env]:
            ours.reset()
            theirs.reset(state, frames[step, env] if ours.clips else 0)
        expected, told = ours.step(**readings), theirs.step(state)
        given = np.where(ours.drives.takes_speed, told.dq[motors], told.q[motors])
        errors.append(np.abs(given - expected).max() / max(1, np.abs(expected).max()))
        # With no robot to answer them, the two runners' rounding errors would grow.
        ours.actions = theirs.last_action[None, [joints.index(name) for name in driven]]
        if ours.clips:
            pair = (unlimited_outputs(ours.manifest, 0 * ours.actions, each) for each in (ours.clips.latest, None))
            centres = np.subtract(*pair)[:, list(map(ours.joint_names.index, driven))]
            ours.actions = ours.actions - centres / ours.manifest["actions"]["scale"]
    return float(np.max(errors))


def _low_state(readings: dict[str, Any], motors: list[int], order: MotorOrder) -> LowState:
    q, dq = np.zeros((2, len(order.joints)))
    q[motors], dq[motors] = readings["dof_pos"], readings["dof_vel"]
    angle, speed = (each[order.joints.index(order.imu_joint)] if order.imu_joint else 0 for each in (q, dq))
    mount = Rotation.from_rotvec((0, 0, angle))
    quaternion = np.roll((Rotation.from_quat(readings["quat"]) * mount).as_quat(), 1)
    gyroscope = mount.apply(readings["ang_vel"] + (0, 0, speed), inverse=True)
    return LowState(quaternion, gyroscope, q, dq, readings["command"])
