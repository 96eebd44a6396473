"""Finds what a task's actions do to its joints."""

from typing import Any

import numpy as np

from vecrl.deploy.fitting import FIT, explain, fits, is_inside, listed
from vecrl.deploy.origins import ACTIONS, MOTION, joined
from vecrl.deploy.probing import Probe
from vecrl.deploy.recording import LONGEST_DELAY, Recording, as_array
from vecrl.env.parts import explanations_of, motion_of, robot_of
from vecrl.env.task import VecTask, runtime_of


def control_names(task: VecTask) -> list[str]:
    return [actuator.name for actuator in robot_of(task).rows.asset.actuators if actuator.drive]


def describe_actions(task: VecTask, runs: list[Recording], probe: Probe) -> tuple[dict[str, Any], Any]:
    """Looks for a delay after which each action scales one joint's target or force, or one control.

    Also returns the default pose, and after it each control's offset.
    """
    robot = robot_of(task)
    columns = [*robot.dof_names, *(f"control of {name}" for name in control_names(task))]
    is_joint = np.arange(len(columns)) < len(robot.dof_names)
    held_targets, has_model = runs[0].targets[0, 0, 0], runtime_of(task).defines("pre_physics_substep")
    # Actions must set one of the two alone. An actuator model's forces are listed apart.
    only_targets = has_model or not any(run.forces[..., is_joint].any() for run in runs)
    only_forces = all((run.targets == held_targets)[..., is_joint].all() for run in runs)
    is_speed = np.append(runs[0].takes_speed, np.zeros(len(columns) - len(robot.dof_names), bool))
    lags = range(LONGEST_DELAY * task.settings.sim.decimation)
    speed_lag, sets_speed = _speed_actions(runs[0], is_speed, lags, task.sim.dt)
    held_pose = np.where(is_speed, 0, held_targets)
    if only_targets and not is_speed.any() and (around := _around_motion(task, runs, probe, lags)):
        return around
    for kind in ["targets"] * only_targets + ["forces"] * only_forces:
        origin = probe.origins[kind] if has_model else joined(probe.origins[each] for each in ("targets", "forces"))
        has_offset = ~is_joint | (~is_speed & (kind == "targets"))
        for lag in lags:
            each_lag = np.where(sets_speed, speed_lag, lag)
            pairs = [_delayed(run, getattr(run, kind), each_lag, task.sim.dt) for run in runs]
            causes, told = (np.concatenate(side).astype(float) for side in zip(*pairs, strict=True))
            if fit := _one_joint_each(causes, told, probe.bounds[kind], has_offset):
                if origin.obstacle or origin.inputs != {ACTIONS}:
                    others = "they depend on more than actions" * bool(origin.inputs - {ACTIONS})
                    explain(f"The joints' {kind} follow the actions", origin.obstacle or others)
                    break
                driven, scale, offset = fit
                names = [columns[index] for index in driven]
                found = {"kind": kind, "joints": names, "scale": listed(scale), "delay": round(lag * task.sim.dt, 9)}
                if sets_speed.any():
                    found["speed_delay"] = round(speed_lag * task.sim.dt, 9)
                return found, np.where(has_offset, offset, held_pose)
    explained = explanations_of(task)
    pose = explained.pop("default_pose", held_pose[is_joint])
    return {"kind": "user_defined", **explained}, np.r_[pose, held_pose[~is_joint]]


def _around_motion(
    task: VecTask, runs: list[Recording], probe: Probe, lags: range
) -> tuple[dict[str, Any], Any] | None:
    """As `describe_actions`, if each action scales the offset of one joint's target from a clip."""
    motion, origin, names = motion_of(task), probe.origins["targets"], robot_of(task).dof_names
    if not motion or origin.obstacle or origin.inputs != {ACTIONS, MOTION} or origin.clamps or control_names(task):
        return None
    lead, is_held = as_array(motion.lead), np.ptp(runs[0].targets, axis=(0, 1, 2)) == 0
    for lag in lags:
        pairs = []
        for run in runs:
            centres = (run.samples["motion_dof_pos"] + lead * run.samples["motion_dof_vel"]) * ~is_held
            delayed = np.roll(centres.repeat(run.targets.shape[1], axis=0), lag, axis=0).reshape(run.targets.shape)
            pairs.append(_delayed(run, run.targets - delayed, np.full(task.num_actions, lag), task.sim.dt))
        causes, told = (np.concatenate(side).astype(float) for side in zip(*pairs, strict=True))
        if fit := _one_joint_each(causes, told, probe.bounds["targets"], is_held):
            driven, scale, held_pose = fit
            found: dict[str, Any] = {
                "kind": "targets",
                "joints": [names[dof] for dof in driven],
                "scale": listed(scale),
            }
            found |= {"delay": round(lag * task.sim.dt, 9), "motion_lead": listed(lead[driven])}
            return found, np.where(is_held, held_pose, motion.clips[0].dof_pos[0])
    return None


def _speed_actions(run: Recording, is_speed: Any, lags: range, dt: float) -> tuple[int, Any]:
    """Speed targets may have a delay of their own. Returns the likeliest, and whether each action sets one."""
    sets_speed = np.zeros(run.actions.shape[2], bool)
    speeds = run.targets[..., is_speed & run.targets.any((0, 1, 2))]
    if not speeds.size:
        return 0, sets_speed

    def correlations(lag: int) -> Any:
        causes, told = _delayed(run, speeds, np.full(len(sets_speed), lag), dt)
        return np.abs(causes.T @ told) / np.outer(*(np.linalg.norm(each, axis=0) for each in (causes, told))).clip(
            1e-12
        )

    lag = max(lags, key=lambda lag: correlations(lag).max(0).sum())
    sets_speed[correlations(lag).argmax(0)] = True
    return lag, sets_speed


def _delayed(run: Recording, told: Any, lags: Any, dt: float) -> tuple[Any, Any]:
    """What the drives were told at each physics step, beside each action as of its lag earlier in that episode."""
    decimation = told.shape[1]
    age = np.concatenate(np.rint(run.samples["seconds"][:, None, :, 0] / dt) + np.arange(decimation)[:, None])
    actions, is_old_enough = np.repeat(run.actions, decimation, axis=0), age >= lags.max()
    earlier = np.stack([np.roll(actions[..., index], lag, axis=0) for index, lag in enumerate(lags)], axis=2)
    return earlier[is_old_enough], np.concatenate(told)[is_old_enough]


def _one_joint_each(
    actions: Any, told: Any, bounds: tuple[Any, Any], has_offset: Any
) -> tuple[list[int], Any, Any] | None:
    """Fits a line to each pair of an action and a joint, over the samples that no clamp has changed."""
    if not told.shape[1] or len(actions) <= 2 * actions.shape[1]:
        return None
    inside = is_inside(told, bounds).astype(float)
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
    return (driven, scale, offset) if unique and fits(np.clip(predicted, *bounds), told) else None
