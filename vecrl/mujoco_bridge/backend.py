"""MuJoCo as a task's physics backend.

The task keeps its simulator as the place where it reads and writes state. Each call takes all that the task has written
there into MuJoCo, steps, and writes back what vecrl's kernel would have.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco import rollout

from vecrl.env.task import VecTask
from vecrl.errors import RunError, VecrlError
from vecrl.mujoco_bridge.delays import DelayedTargets
from vecrl.mujoco_bridge.drives import Drives
from vecrl.mujoco_bridge.inputs import CONTROL_SPEC, Inputs
from vecrl.mujoco_bridge.members import UnsupportedError
from vecrl.mujoco_bridge.model import Translation
from vecrl.mujoco_bridge.parameters import model_inputs
from vecrl.mujoco_bridge.sensors import average_into, requests_of
from vecrl.sim.capacity import check_memory
from vecrl.support.rotations import Array

DRIVE_PASSES = 100  # most steps settle in a few; a stiff drive at its limit takes dozens
DRIVE_TOLERANCE = 2e-3  # of the torque
START_TIME = 1.0  # of every step. When a step diverges, MuJoCo starts again from zero, which gives it away


def take_over(task: VecTask, threads: int) -> None:
    """From now on, MuJoCo takes every physics step of `task`."""
    with _refusing(task):
        task.sim.core.backend = MujocoBackend(task, threads)


@contextlib.contextmanager
def _refusing(task: VecTask) -> Iterator[None]:
    try:
        yield
    except UnsupportedError as reason:
        name = type(task).__name__
        raise VecrlError(f"--engine mujoco cannot reproduce {name}: {reason}. Play it with vecrl's engine.") from None


class MujocoBackend:
    """Environments with the same parameters share a model."""

    def __init__(self, task: VecTask, threads: int) -> None:
        self._task, self._core, self._threads = task, task.sim.core, threads
        self._pool = rollout.Rollout(nthread=threads)
        self._build()

    def __call__(self, steps: int, earlier_steps: int) -> None:
        with _refusing(self._task):
            if self._scene.sensors.requests != requests_of(self._task.sim):
                self._build()
            self._drives.read()
            self._update_models()
        for places in self._scene.maps.values():
            places.to_mujoco(self._qpos, self._qvel)
        self._inputs.read()
        targets, has_imu = DelayedTargets(self._core), bool(self._core.table.fields["tree_has_imu"].any())
        torques, readings, before = [], [], {}
        for step in range(steps):
            if step and (self._inputs.pushes_bodies or (has_imu and step == steps - 1)):
                self._write_state()
            if self._inputs.pushes_bodies:
                self._inputs.read_body_forces(self._models)
            if has_imu:
                before = {name: self._core.table.fields[name].clone() for name in ("root_quat", "dof_pos", "dof_vel")}
            torque, reading = self._step(targets.acting)
            targets.count_down()
            torques.append(torque)
            readings.append(reading)
        targets.write()
        self._inputs.write()
        self._write_state()
        self._write_forces(np.mean(torques, axis=0), readings, steps / (steps + earlier_steps))
        if has_imu:
            self._write_last_step(before)

    def _build(self) -> None:
        sim = self._task.sim
        self._scene = scene = Translation(self._task)
        model = scene.model
        self._dofs = [dof for places in scene.maps.values() for dof in places.dofs]
        self._drives, self._data = Drives(sim.core, self._dofs), [mujoco.MjData(model) for _ in range(self._threads)]
        self._state = np.zeros((sim.num_envs, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        self._qpos, self._qvel, activations, _ = np.hsplit(
            self._state[:, 1:], np.cumsum([model.nq, model.nv, model.na])
        )
        self._acceleration = np.zeros((sim.num_envs, model.nv))
        self._inputs = Inputs(sim, model, scene.members, activations)
        self._by_parameters: dict[bytes, Any] = {}

    def _update_models(self) -> None:
        keys = [row.tobytes() for row in model_inputs(self._scene.members)]
        envs = {key: env for env, key in enumerate(keys)}
        self._models = []
        self._by_parameters = known = {key: model for key, model in self._by_parameters.items() if key in envs}
        if len(envs) - len(known) > 1:
            size = self._scene.model.nbuffer
            check_memory(torch.device("cpu"), len(envs), size, already_held=len(known) * size)
        for key in envs.keys() - known.keys():
            known[key] = self._scene.model_for(envs[key])
            self._drives.prepare(known[key], envs[key])
        self._models = [known[key] for key in keys]

    def _step(self, targets: Array) -> tuple[Array, Array]:
        """Returns the drives' torques and `sensordata`."""
        drives, dofs, model = self._drives, self._dofs, self._scene.model
        position = np.hstack([places.dof_pos(self._qpos) for places in self._scene.maps.values()])
        drives.begin(targets, position, self._qvel[:, dofs], drives.pivots(self._models, self._data[0], self._qpos))
        self._state[:, 0] = START_TIME
        after, sensors = np.empty_like(self._state), np.empty((len(targets), model.nsensordata))
        envs, forces = np.arange(len(targets)), np.zeros_like(self._acceleration)
        for _ in range(DRIVE_PASSES):
            forces[:, dofs] = used = drives.needed(self._acceleration[:, dofs])
            drives.apply(envs, used)
            states, readings = self._pool.rollout(
                [self._models[env] for env in envs],
                self._data,
                self._state[envs],
                self._inputs.beside(forces)[envs, None],
                control_spec=CONTROL_SPEC,
                initial_warmstart=self._acceleration[envs],
            )
            for env in envs[states[:, 0, 0] < START_TIME]:
                raise RunError(f"MuJoCo's simulation diverged in environment {env}. Try a smaller sim.dt.")
            after[envs], sensors[envs] = states[:, 0], readings[:, 0]
            velocity = states[:, 0, 1 + model.nq :][:, : model.nv]
            self._acceleration[envs] = (velocity - self._qvel[envs]) / self._task.sim.dt
            needed = drives.needed(self._acceleration[:, dofs])
            envs = np.flatnonzero((np.abs(needed - used) > DRIVE_TOLERANCE * (1 + np.abs(used))).any(1))
            if not len(envs):
                break
        self._state[:] = after
        return needed - drives.armature * self._acceleration[:, dofs], sensors

    def _write_state(self) -> None:
        for places in self._scene.maps.values():
            places.from_mujoco(self._qpos, self._qvel)

    def _write_forces(self, torques: Array, readings: list[Array], share: float) -> None:
        field = self._core.table.fields["dof_force"]
        of_all_dofs = np.zeros(field.shape)
        of_all_dofs[:, self._core.model.joint_dofs] = torques
        average_into(field, of_all_dofs, share)
        self._scene.sensors.write(np.mean(readings, axis=0), readings[-1], share)

    def _write_last_step(self, before: dict[str, torch.Tensor]) -> None:
        """The kernel finds what an accelerometer reads from the state before that step, and its accelerations."""
        fields = self._core.table.fields
        for name, value in before.items():
            fields[f"last_{name}"].copy_(value)
        fields["warm_start"].copy_((fields["dof_vel"] - before["dof_vel"]) / self._task.sim.dt)
        fields["needs_weights"].fill_(1)  # the one request that leaves those rows alone
        self._core.table.launch()
