"""One workload for vecrl, MuJoCo and MuJoCo Warp: robots on their feet, under new random controls every few steps."""

from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
import warp as wp
from mujoco import rollout

import vecrl
from vecrl.assets.loading import is_mjcf
from vecrl.bench import standing
from vecrl.bench.figures import Request, per_second
from vecrl.errors import VecrlError
from vecrl.mujoco_bridge.oracle import Twin, mjcf_model
from vecrl.mujoco_bridge.state import get_state, set_state
from vecrl.support.rotations import Array

# A robot with no position drives falls, so it is timed only while it is still up. Its controls are this share of
# their range.
LIMP_SECONDS, LIMP_NOISE = 0.3, 0.1
LONGEST_DROP = 1000  # steps
WARP_CPU_ENVS, WARP_CPU_CONTROL_STEPS = 256, 10  # it is slow there, and no faster with more


class Contest:
    """`model` is MuJoCo's, `start` a qpos, and `controls` is (control steps, envs, actuators)."""

    def __init__(self, path: Path, num_envs: int, request: Request) -> None:
        if is_mjcf(path):
            self.sim = sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), num_envs, request.device, request.threads)
            self.model = mjcf_model(path)
            self.start = _on_its_feet(self.model, path)
            set_state(sim, self.model, np.tile(self.start, (num_envs, 1)), np.zeros((num_envs, self.model.nv)))
            self.controls = self._mjcf_controls().to(sim.device)
        else:
            self.sim = sim = standing.standing_sim(path, num_envs, request.device, request.threads)
            gains = {"stiffness": standing.STIFFNESS, "damping": standing.DAMPING, "armature": standing.ARMATURE}
            self.model = Twin(path, standing.DT, **gains).mujoco_model()  # type: ignore[arg-type]
            sim.actor("robot").set_drive(speed_limit=np.inf)  # as in MuJoCo
            self.start, self.controls = get_state(sim, self.model)[0][0], standing.random_targets(sim)
        self._state = self.sim.state_dict()

    def steps_per_second(self) -> float:
        self.sim.load_state_dict(self._state)
        return standing.steps_per_second(self.sim, self.controls)

    def distance_from(self, qpos: Array, control_steps: int | None = None) -> float:
        """Runs as far as a peer did. The median is over the environments that the peer has."""
        self.sim.load_state_dict(self._state)
        standing.follow(self.sim, self.controls[:control_steps])
        return float(np.median(np.abs(get_state(self.sim, self.model)[0][: len(qpos)] - qpos).max(1)))

    def _mjcf_controls(self) -> torch.Tensor:
        model, generator = self.model, torch.Generator().manual_seed(0)
        held = bool(model.actuator_biasprm[:, 1].all())
        steps = standing.CONTROL_STEPS if held else max(round(LIMP_SECONDS / self.sim.dt / standing.DECIMATION), 1)
        noise = torch.randn(steps, self.sim.num_envs, model.nu, generator=generator)
        if held:
            pose = self.start[model.jnt_qposadr[model.actuator_trnid[:, 0]]]
            return torch.tensor(pose).float() + standing.TARGET_NOISE * noise
        return LIMP_NOISE * torch.tensor(np.ptp(model.actuator_ctrlrange, axis=1)).float() * noise


def _on_its_feet(model: Any, path: Path) -> Array:
    """The first keyframe; or else the file's pose, dropped until it touches."""
    kinds = model.jnt_type.tolist()
    is_robot = kinds[:1] == [mujoco.mjtJoint.mjJNT_FREE] and model.nq == len(kinds) + 6
    if not is_robot or not model.nu:
        raise VecrlError(f"{path} must hold one free robot with actuators and no ball joints, and a floor.")
    if model.nkey:
        return model.key_qpos[0].copy()
    data = mujoco.MjData(model)
    for _ in range(LONGEST_DROP):
        mujoco.mj_step(model, data)
        if any(0 in model.geom_bodyid[contact.geom] for contact in data.contact):
            return data.qpos.copy()
    raise VecrlError(f"The robot of {path} never reaches the ground. Give the file a floor, or a keyframe.")


class Rollout:
    def __init__(self, contest: Contest, threads: int) -> None:
        self._contest, self.num_envs = contest, contest.sim.num_envs
        model = contest.model
        self._states = np.tile(np.hstack([0, contest.start, np.zeros(model.nv)]), (self.num_envs, 1))
        per_step = contest.controls.cpu().double().transpose(0, 1).repeat_interleave(standing.DECIMATION, 1)
        self._controls = np.ascontiguousarray(per_step)
        self._history = np.ones((*per_step.shape[:2], self._states.shape[1]))  # touched outside the timing
        self._pool, self._data = rollout.Rollout(nthread=threads), [mujoco.MjData(model) for _ in range(threads)]

    def steps_per_second(self) -> float:
        arguments = self._contest.model, self._data, self._states, self._controls
        return per_second(self._history[..., 0].size, lambda: self._pool.rollout(*arguments, state=self._history))

    def difference(self) -> float:
        return self._contest.distance_from(self._history[:, -1, 1 : 1 + self._contest.model.nq])


class OnWarp:
    """On a CPU it uses one thread, which is all that it can. On a GPU each step is a graph, as its authors advise."""

    def __init__(self, contest: Contest, mujoco_warp: Any, device: torch.device) -> None:
        self._contest, self._device = contest, device
        on_cpu = device.type == "cpu"
        self._controls = contest.controls[:WARP_CPU_CONTROL_STEPS, :WARP_CPU_ENVS] if on_cpu else contest.controls
        self.num_envs = self._controls.shape[1]
        start = mujoco.MjData(contest.model)
        start.qpos = contest.start
        mujoco.mj_forward(contest.model, start)
        with wp.ScopedDevice(str(device)):
            model = mujoco_warp.put_model(contest.model)
            self._data = data = mujoco_warp.put_data(contest.model, start, nworld=self.num_envs)
            self._step = lambda: mujoco_warp.step(model, data)
            self._start = [(array, wp.clone(array)) for array in (data.qpos, data.qvel, data.qacc_warmstart)]
            if not on_cpu:
                self._step()
                with wp.ScopedCapture() as capture:
                    self._step()
                self._step = lambda: wp.capture_launch(capture.graph)

    def steps_per_second(self) -> float:
        def run() -> None:
            for controls in self._controls:
                wp.copy(self._data.ctrl, wp.from_torch(controls))
                for _ in range(standing.DECIMATION):
                    self._step()

        with wp.ScopedDevice(str(self._device)):
            for array, saved in self._start:
                wp.copy(array, saved)
            return per_second(self.num_envs * len(self._controls) * standing.DECIMATION, run, self._device)

    def difference(self) -> float:
        return self._contest.distance_from(self._data.qpos.numpy(), len(self._controls))
