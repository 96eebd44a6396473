"""Plays an export in MuJoCo, under the task's own commands, resets and metrics.

The task keeps its simulator, but only as a place to read and write state: MuJoCo takes every physics step, and the
export's runner and manifest alone say what the joints do.
"""

from collections import deque
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import torch
from mujoco import rollout

from vecrl.deploy.mujoco_drives import ImplicitDrives, steady_springs
from vecrl.deploy.mujoco_inputs import CONTROL_SPEC, Inputs
from vecrl.deploy.recording import as_array, sensed
from vecrl.deploy.runner import Controller, to_local, unlimited_outputs
from vecrl.env.parts import robot_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.mujoco_bridge.force_sensors import write_force_sensors
from vecrl.mujoco_bridge.model import Member, build_model, refusal
from vecrl.mujoco_bridge.state import StateMap
from vecrl.physics.layout import PARAMETERS

DRIVE_PASSES = 100  # most steps settle in a few; a stiff drive at its limit takes dozens
DRIVE_TOLERANCE = 2e-3  # of the torque
# Fields of the table that MuJoCo's model does not follow, each with the only value that it may have.
LACKING = {
    "restitution": (0, "restitution"),
    "scale": (1, "a scale"),
    "dof_velocity_targets": (0, "velocity targets"),
    "has_placed_forces": (0, "set_body_forces with local or points"),
}


class MujocoEngine:
    """Takes over `task`'s physics. `act` is the policy to evaluate."""

    def __init__(self, task: VecTask, export: Path, threads: int) -> None:
        self._task, self._robot = task, robot_of(task)
        self._controller = Controller(export, self._robot.dof_names, task.num_envs)
        manifest = self._controller.manifest
        if runtime_of(task).defines("pre_physics_substep"):
            raise refusal(task, "it has an actuator model of its own, in pre_physics_substep")
        if manifest["actions"]["kind"] == "user_defined":
            raise refusal(task, "its pre_physics_step does not scale each action onto one joint, with a fixed delay")
        if any(term.noise for term in task.settings.observations.values()):
            raise refusal(task, "its observations have noise, which the runner does not add")
        self._own_terms = [term["name"] for term in manifest["observations"] if term["source"] == "user_defined"]
        self._rest = unlimited_outputs(manifest, np.zeros(task.num_actions))
        lag = round(manifest["actions"]["delay"] / task.sim.dt)
        self._on_the_way = deque((np.tile(self._rest, (task.num_envs, 1)) for _ in range(lag)), maxlen=lag + 1)

        self._threads = threads
        self._build()
        self._constants = {name: tensor[:1].clone() for name, tensor in self._must_not_vary().items()}
        self._check_constants()
        task.sim.core.backend = self._advance

    def _build(self) -> None:
        task, threads = self._task, self._threads
        self._model, self._members = model, _ = build_model(task)
        self._force_sensors = len(task.sim.core.force_sensors)
        self._maps = {member.actor: StateMap(model, member.actor, member.prefix) for member in self._members}
        # Implicit damping is added after compiling, since the constraints' softness ignores it.
        blueprint, places = task.sim.core.blueprint, self._maps[self._robot]
        for actor, own in self._maps.items():
            steady_springs(actor, blueprint, model, own)
        self._drives = ImplicitDrives(self._controller.drives, self._robot, blueprint, model, places)
        model.dof_armature += task.sim.dt * model.dof_damping * (blueprint.rules.joint_damping == "in_solve")
        self._pool, self._data = rollout.Rollout(nthread=threads), [mujoco.MjData(model) for _ in range(threads)]
        self._state = np.zeros((task.num_envs, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
        self._qpos, self._qvel = self._state[:, 1 : 1 + model.nq], self._state[:, 1 + model.nq :][:, : model.nv]
        self._acceleration = np.zeros((task.num_envs, model.nv))
        self._inputs = Inputs(task.sim, model, self._members, self._state[:, 1 + model.nq + model.nv :][:, : model.na])

    def act(self, _: torch.Tensor) -> torch.Tensor:
        """The runner builds its own observation."""
        task, fresh = self._task, as_array(self._task.progress_buf == 0)
        self._controller.reset(fresh)
        for waiting in self._on_the_way:
            waiting[fresh] = self._rest
        terms = runtime_of(task).observation_terms() if self._own_terms else {}
        outputs = self._controller.step({name: as_array(terms[name]) for name in self._own_terms}, **sensed(task))
        self._output = np.hstack([outputs, self._controller.controls])
        return torch.tensor(self._controller.actions, device=task.device)

    def _must_not_vary(self) -> dict[str, torch.Tensor]:
        """MuJoCo has one model for all environments."""
        sim, fields = self._task.sim, self._task.sim.core.table.fields
        fixed = [name for name, placed in sim.core.blueprint.actors.items() if placed.fixed_base and placed.collide]
        fixed = [name for name in fixed if sim.actor(name) not in self._inputs.mocaps]
        bases = {f"the base of '{name}'": fields["root_pos"][:, sim.actor_names.index(name)] for name in fixed}
        return {name: fields[name] for name in PARAMETERS} | bases

    def _check_constants(self) -> None:
        for name, tensor in self._must_not_vary().items():
            if (tensor != self._constants[name]).any():
                raise refusal(self._task, f"{name} differs between environments or over time")
        for field, (usual, what) in LACKING.items():
            if (self._task.sim.core.table.fields[field] != usual).any():
                raise refusal(self._task, f"it uses {what}")

    def _advance(self, steps: int, earlier_steps: int) -> None:
        self._check_constants()
        if self._force_sensors != len(self._task.sim.core.force_sensors):
            self._build()
        applied = np.zeros_like(self._acceleration)
        for member in self._members:
            self._read(member, applied)
        self._inputs.read()
        torques, forces = [], []
        for _ in range(steps):
            self._on_the_way.append(self._output.copy())
            torque, force = self._step(self._on_the_way.popleft(), applied)
            torques.append(torque)
            forces.append(force)
        self._robot.rows.fields["dof_force"].copy_(torch.from_numpy(np.mean(torques, axis=0)))
        self._inputs.write()
        contacts = self._model.nsensordata - 6 * self._force_sensors
        write_force_sensors(self._task.sim, forces[-1][:, contacts:])
        felt = iter(np.mean(forces, axis=0)[:, :contacts].reshape(len(applied), -1, 3).transpose(1, 0, 2))
        for member in self._members:
            contact_force = np.zeros(member.actor.contact_force.shape)
            for _, link in member.geoms:
                contact_force[:, link] += next(felt)
            member.actor.rows.fields["contact_force"].copy_(torch.from_numpy(contact_force))
            self._maps[member.actor].from_mujoco(self._qpos, self._qvel)

    def _step(self, told: Any, applied: Any) -> tuple[Any, Any]:
        """Returns the drives' torques and the sensors' forces."""
        drives, dofs = self._drives, self._maps[self._robot].dofs
        drives.begin(told[:, : len(dofs)], self._qpos, self._qvel)
        self._inputs.set_controls(self._robot, told[:, len(dofs) :])
        after, sensors = np.empty_like(self._state), np.empty((len(applied), self._model.nsensordata))
        envs, control = np.arange(len(applied)), applied.copy()
        for _ in range(DRIVE_PASSES):
            control[:, dofs] = used = drives.needed(self._acceleration[:, dofs])
            drives.apply(envs, used)
            states, readings = self._pool.rollout(
                self._model,
                self._data,
                self._state[envs],
                self._inputs.beside(control)[envs, None],
                control_spec=CONTROL_SPEC,
                initial_warmstart=self._acceleration[envs],
            )
            after[envs], sensors[envs] = states[:, 0], readings[:, 0]
            velocity = states[:, 0, 1 + self._model.nq :][:, : self._model.nv]
            self._acceleration[envs] = (velocity - self._qvel[envs]) / self._task.sim.dt
            needed = drives.needed(self._acceleration[:, dofs])
            envs = np.flatnonzero((np.abs(needed - used) > DRIVE_TOLERANCE * (1 + np.abs(used))).any(1))
            if not len(envs):
                break
        self._state[:] = after
        return needed - drives.armature * self._acceleration[:, dofs], sensors

    def _read(self, member: Member, applied: Any) -> None:
        """Takes the task's resets, pushes and forces into MuJoCo's state."""
        actor = member.actor
        self._maps[actor].to_mujoco(self._qpos, self._qvel)
        forces, torques = (as_array(actor.rows.fields[name]) for name in ("external_force", "external_torque"))
        is_point = not actor.dof_names and not actor.com.any() and not member.placement.fixed_base
        if (forces.any() or torques.any()) and not is_point:
            raise refusal(self._task, f"it applies set_body_forces to '{actor.name}', which is not one plain shape")
        drives = (actor.rows.fields[name] for name in ("added_force", "drive_stiffness", "drive_damping"))
        if actor is not self._robot and any(field.any() for field in drives):
            both = f"'{actor.name}' as well as those of '{self._robot.name}'"
            raise refusal(self._task, f"it drives the joints of {both}")
        if not member.placement.fixed_base:
            wrench = forces.sum(1), to_local(as_array(actor.root_quat), torques.sum(1))
            applied[:, self._maps[actor].root_dofs] = np.hstack(wrench)
