"""One actor across all environments: live views of its state, and the setters that change it."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import torch

from vecrl.compute.tracing import untraced
from vecrl.errors import VecrlError
from vecrl.physics.layout import FIELDS
from vecrl.physics.records import BIAS_FORCE, JACOBIAN, MASS_MATRIX
from vecrl.sim.actuators import stage_controls, stage_targets
from vecrl.sim.contact_filters import other_links
from vecrl.sim.forces import stage_body_forces
from vecrl.sim.parameters import check_friction, check_inertial, check_restitution, stage_scale
from vecrl.sim.rows import ActorRows
from vecrl.sim.selection import Envs, Names, index_tensor, select_names
from vecrl.sim.sensors import ContactSensor, ForceSensor, Imu
from vecrl.sim.writes import Transaction, Values, Write
from vecrl.support import checks

Others: TypeAlias = "Actor | str | Sequence[Actor | str]"


class _Read:
    """An attribute that is a live, read-only view."""

    def __init__(self, setter: str | None) -> None:
        self._remedy = f"Use {setter} to change it" if setter else "The simulator alone sets it"

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, actor: "Actor", owner: type | None = None) -> torch.Tensor:
        if actor is None:
            return self  # looked up on the class, as help() does
        rows = actor.rows
        if self._name not in rows.views:
            complaint = self._complaint(actor, "was written in place")
            rows.views[self._name] = rows.core.guard.guarded(rows.fields[self._name], complaint)
        return rows.views[self._name]

    def __set__(self, actor: "Actor", value: Any) -> NoReturn:
        raise VecrlError(self._complaint(actor, "cannot be assigned"))

    def _complaint(self, actor: "Actor", misuse: str) -> str:
        return (
            f"{actor.name}.{self._name} {misuse}: it is a view of the simulator. {self._remedy}; .clone() gives a copy."
        )


class Actor:
    """Get one from `Sim.actor`. Tensors are float32 with the environment first; quaternions are (x, y, z, w).

    Setters take `envs` (ids or a bool mask) and values that are a number, one row for all, or a row per selected
    environment. Per-joint and per-link values may also be {pattern: value}. What is left out stays as it is.
    """

    # (envs, 3), or (envs, 4) for the quaternion.
    root_pos = _Read("set_root_state(pos=...)")
    root_quat = _Read("set_root_state(quat=...)")
    root_lin_vel = _Read("set_root_state(lin_vel=...)")
    root_ang_vel = _Read("set_root_state(ang_vel=...)")
    root_lin_vel_local = _Read("set_root_state(lin_vel=...)")
    root_ang_vel_local = _Read("set_root_state(ang_vel=...)")
    gravity_local = _Read("set_root_state(quat=...)")
    # (envs, dofs), or (envs, dofs, 2) for the position limits.
    dof_pos = _Read("set_dof_state(pos=...)")
    dof_vel = _Read("set_dof_state(vel=...)")
    dof_force = _Read("set_dof_forces")
    dof_targets = _Read("set_dof_targets")
    dof_velocity_targets = _Read("set_dof_velocity_targets")
    dof_pos_limits = _Read("set_parameters(pos_limits=...)")
    dof_vel_limits = _Read("set_drive(speed_limit=...)")
    dof_effort_limits = _Read("set_drive(effort_limit=...)")
    drive_stiffness = _Read("set_drive(stiffness=...)")
    drive_damping = _Read("set_drive(damping=...)")
    drive_strength = _Read("set_drive(strength=...)")
    drive_corner_speed = _Read("set_drive(corner_speed=...)")
    armature = _Read("set_parameters(armature=...)")
    joint_damping = _Read("set_parameters(joint_damping=...)")
    joint_friction = _Read("set_parameters(joint_friction=...)")
    # (envs, bodies, 3), (envs, bodies, 4) for the quaternion, and (envs, bodies) for mass and the last two.
    body_pos = _Read("set_root_state or set_dof_state")
    body_quat = _Read("set_root_state or set_dof_state")
    body_lin_vel = _Read("set_root_state or set_dof_state")
    body_ang_vel = _Read("set_root_state or set_dof_state")
    contact_force = _Read(None)
    mass = _Read("set_parameters(mass=...)")
    com = _Read("set_parameters(com=...)")
    friction = _Read("set_parameters(friction=...)")
    restitution = _Read("set_parameters(restitution=...)")
    # (envs,).
    scale = _Read("set_parameters(scale=...)")

    rows: ActorRows  # for vecrl's own tools

    def __init__(self, rows: ActorRows) -> None:
        vars(self)["rows"] = rows
        self._core, self._asset, self._fields = rows.core, rows.asset, rows.fields
        self._dof_names = [dof.name for dof in rows.asset.dofs]
        self._body_names = [link.name for link in rows.asset.links]
        self._sensors: dict[tuple[str, tuple[int, ...]], torch.Tensor] = {}
        self._imus: dict[int, Imu] = {}
        self._frame_names = self._body_names + [site.name for site in rows.asset.sites]
        self._width: int = rows.tree["end_dof"] - rows.tree["first_dof"]  # of a Jacobian

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_") and not isinstance(vars(Actor).get(name), _Read):
            setters = ", ".join(method for method in vars(Actor) if method.startswith("set_"))
            raise VecrlError(f"Assigning to {self.name}.{name} would change nothing. Use one of {setters}.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"Actor({self.name!r}, {self._asset!r})"

    @property
    def name(self) -> str:
        return self.rows.name

    @property
    def dof_names(self) -> list[str]:
        return list(self._dof_names)

    @property
    def body_names(self) -> list[str]:
        """Every link of the asset, including those that are merged into another."""
        return list(self._body_names)

    @property
    def actuator_names(self) -> list[str]:
        """Those of an MJCF file, in its order."""
        return [actuator.name for actuator in self._asset.actuators]

    def find_dofs(self, pattern: str) -> torch.Tensor:
        """Returns int64 indices of the joints whose whole name matches the regular expression."""
        found = checks.matching(f"{self.name}.find_dofs", pattern, self._dof_names)
        return index_tensor(tuple(found), self._core.device)

    def find_bodies(self, pattern: str) -> torch.Tensor:
        """Returns int64 indices of the links whose whole name matches the regular expression."""
        found = checks.matching(f"{self.name}.find_bodies", pattern, self._body_names)
        return index_tensor(tuple(found), self._core.device)

    def contact_force_from(self, other: Others, other_bodies: Names = None) -> torch.Tensor:
        """Returns a live (envs, bodies, 3) view: the part of `contact_force` that comes from `other`.

        That is an actor, a pattern of actors' names, "ground", or a list of those. `other_bodies` narrows each actor
        to the matching links and those fixed below them.
        """
        return self._filtered(self._other_links(f"{self.name}.contact_force_from", other, other_bodies))

    def contact_sensor(self, pattern: str, other: "Others | None" = None, other_bodies: Names = None) -> torch.Tensor:
        """Returns a live (envs, matches, 3) view: the contact force on each matching link and those fixed below it.

        Links that the file marks `dont_collapse` count only for themselves. With `other`, only the force from that
        counts, as in `contact_force_from`.
        """
        what = f"{self.name}.contact_sensor"
        if other is None and other_bodies is not None:
            raise VecrlError(f"{what}: other_bodies are links of the actor `other`. Give that too.")
        others = () if other is None else self._other_links(what, other, other_bodies)
        if not isinstance(pattern, str) or (pattern, others) not in self._sensors:
            matches = checks.matching(what, pattern, self._body_names)
            forces = self._filtered(others) if others else self._fields["contact_force"]
            with torch.inference_mode(False):
                sensor = ContactSensor(what, self._asset.links, matches, forces)
            self._core.contact_sensors.append(sensor)
            complaint = f"{what}({pattern!r}) was written in place: it is a live view. Write to a .clone() of it."
            self._sensors[pattern, others] = self._core.guard.guarded(sensor.force, complaint)
        return self._sensors[pattern, others]

    def imu(self, frame: str) -> Imu:
        """Returns live readings at a link or an MJCF site. A site wins over a link of the same name."""
        what = f"{self.name}.imu"
        index = self.rows.find_frame(what, frame)[0]
        if index not in self._imus:
            self._fields["tree_has_imu"].fill_(1)
            self._fields["frame_has_imu"][:, index] = 1
            self._core.commit(self._begin("imu", None), "needs_weights")  # any request has them written
            complaint = f"{what}({frame!r}) was written in place: it is a live view. Write to a .clone() of it."
            views = (self._fields[f"imu_{name}"][:, index] for name in Imu._fields)
            self._imus[index] = Imu(*(self._core.guard.guarded(view, complaint) for view in views))
        return self._imus[index]

    def force_sensor(self, link: str) -> ForceSensor:
        """Returns the live force and torque that a link got from its parent in the last physics step.

        They are in its own frame, or in that of an MJCF site on it, if `link` names one.
        """
        what = f"{self.name}.force_sensor"
        frame, index, _ = self.rows.find_frame(what, link)
        own = self._asset.links[index]
        if own.parent < 0 and self._asset.bodies[own.body].link != index:
            raise VecrlError(f"{what}: the run's stored model lacks the mass of '{own.name}'. Start a new run.")

        def sense() -> torch.Tensor:
            if not self._core.force_sensors:
                self._core.table.sense_forces()
            self._core.force_sensors.append((self.name, frame))
            return self._fields["frame_wrench"][:, frame]

        wrench = self._reading(f"force_sensor({self._frame_names[frame]!r})", sense)
        return ForceSensor(wrench[:, :3], wrench[:, 3:])

    def jacobian(self, frame: str) -> torch.Tensor:
        """Returns a live (envs, 6, n) view: the linear and then the angular velocity of a link or an MJCF site, along
        the world's axes, for a unit of each generalised velocity.

        Those n are `dof_vel`, after `root_lin_vel` and `root_ang_vel` if the base is free.
        """
        index = self.rows.find_frame(f"{self.name}.jacobian", frame)[0]
        return self._dynamics(f"jacobian({self._frame_names[index]!r})", JACOBIAN, index, 6)

    @property
    def mass_matrix(self) -> torch.Tensor:
        """A live (envs, n, n) view, with the armature. Its n are as in `jacobian`."""
        return self._dynamics("mass_matrix", MASS_MATRIX, 0, self._width)

    @property
    def bias_force(self) -> torch.Tensor:
        """A live (envs, n) view: the generalised force that cancels gravity and the Coriolis and centrifugal forces."""
        return self._dynamics("bias_force", BIAS_FORCE, 0)

    def set_root_state(
        self,
        pos: Values | None = None,
        quat: Values | None = None,
        lin_vel: Values | None = None,
        ang_vel: Values | None = None,
        *,
        envs: Envs = None,
    ) -> None:
        """All four are in the world's frame. A fixed base can be moved, but its velocity stays zero."""
        call = self._begin("set_root_state", envs)
        if self.rows.root_is_jointed:
            raise VecrlError(f"{call.what}: joints hold '{self._body_names[0]}' to the world. Use set_dof_state.")
        call.stage_vector("pos", self._fields["root_pos"], pos)
        for write in call.stage_vector("quat", self._fields["root_quat"], quat):
            if write.value.shape[-1:] != (4,):
                raise VecrlError(f"{write.what} must be four numbers, (x, y, z, w).")
            length = write.value.square().sum(-1, keepdim=True).double().sqrt().float()  # the same on every device
            call.forbid(write, length == 0, "is zero. No rotation is (0, 0, 0, 1).")
            # A unit quaternion keeps its bits, so that a state that was read can be written back exactly.
            write.value = torch.where((length - 1).abs() > 1e-6, write.value / length, write.value)
        velocity = (
            self.rows.free_velocity.new_empty(self._core.num_envs, 6) if self.rows.is_fixed else self.rows.free_velocity
        )
        writes = call.stage_vector("lin_vel", velocity[:, :3], lin_vel)
        writes += call.stage_vector("ang_vel", velocity[:, 3:], ang_vel)
        for write in writes if self.rows.is_fixed else ():
            call.forbid(write, write.value != 0, "must be zero: the base is fixed. Move it with pos and quat.")
        self._core.commit(call, "needs_poses", self.rows.index)

    def set_dof_state(
        self, pos: Values | None = None, vel: Values | None = None, *, envs: Envs = None, dofs: Names = None
    ) -> None:
        call = self._begin("set_dof_state", envs)
        self._stage(call, dofs, dof_pos=("pos", pos), dof_vel=("vel", vel))
        self._core.commit(call, "needs_poses", self.rows.index)

    def set_dof_targets(
        self, targets: Values, *, envs: Envs = None, dofs: Names = None, delay: Values | None = None
    ) -> None:
        """The positions that the drives pull towards, until they are set again.

        They act after `delay` seconds, rounded to physics steps: one number, or one per environment. Earlier
        targets that are still on their way arrive in turn, unless these overtake them.
        """
        call = self._begin("set_dof_targets", envs)
        columns = select_names(f"{call.what}: dofs", dofs, self._dof_names, self._core.device)
        writes = call.parse("targets", self._fields["dof_targets"], _given(call, targets), columns, self._dof_names)
        stage_targets(call, self._fields, writes, delay, self._core.model.dt)
        self._core.commit(call)

    def set_dof_velocity_targets(self, targets: Values, *, envs: Envs = None, dofs: Names = None) -> None:
        """The velocities that the drives' damping pulls towards, until they are set again."""
        call = self._begin("set_dof_velocity_targets", envs)
        self._stage(call, dofs, dof_velocity_targets=("targets", _given(call, targets)))
        call.stage_vector("targets", self._fields["has_velocity_targets"][:, None], 1.0)
        self._core.commit(call)

    def set_dof_forces(self, forces: Values, *, envs: Envs = None, dofs: Names = None) -> None:
        """Added to the drive until set again. The sum obeys the effort limit."""
        call = self._begin("set_dof_forces", envs)
        self._stage(call, dofs, added_force=("forces", _given(call, forces)))
        self._core.commit(call)

    def set_controls(self, controls: Values, *, envs: Envs = None) -> None:
        """One for each of `actuator_names`, with the file's gear and range. They set dof targets or dof forces.

        An actuator on a tendon or a site, or one with dynamics, keeps a control of its own instead.
        """
        call = self._begin("set_controls", envs)
        if not self._asset.actuators:
            raise VecrlError(f"{call.what}: it has no MJCF actuators. Use set_dof_targets or set_dof_forces.")
        stage_controls(call, self._asset.actuators, self._dof_names, self._fields, _given(call, controls))
        self._core.commit(call)

    def set_body_forces(
        self,
        forces: Values | None = None,
        torques: Values | None = None,
        local: bool = False,
        points: Values | None = None,
        *,
        envs: Envs = None,
        bodies: Names = None,
    ) -> None:
        """They act until set again. All three are in the world's frame, or with `local` in each link's own.

        A force acts at its point, which then moves with the link. Without one, it acts at `com`; on a merged link, at
        its own centre of mass.
        """
        call = self._begin("set_body_forces", envs)
        columns = select_names(f"{call.what}: bodies", bodies, self._body_names, self._core.device)
        given, local = (
            {"forces": forces, "torques": torques, "points": points},
            checks.flag(f"{call.what}: local", local),
        )
        stage_body_forces(call, self._fields, columns, self._body_names, given, local)
        self._core.commit(call)

    def set_drive(
        self,
        stiffness: Values | None = None,
        damping: Values | None = None,
        effort_limit: Values | None = None,
        *,
        speed_limit: Values | None = None,
        corner_speed: Values | None = None,
        strength: Values | None = None,
        envs: Envs = None,
        dofs: Names = None,
    ) -> None:
        """The drive gives strength (stiffness (target - position) + damping (velocity target - velocity) + force).

        That is clipped to `effort_limit`. In the direction of motion, the limit falls linearly from `corner_speed` to
        zero at `speed_limit`. A strength below 1 lowers the limit too.
        """
        call = self._begin("set_drive", envs)
        call.spreads_columns = True
        gains = self._stage(call, dofs, drive_stiffness=("stiffness", stiffness), drive_damping=("damping", damping))
        call.forbid_negative(gains)
        limits = self._stage(
            call,
            dofs,
            dof_effort_limits=("effort_limit", effort_limit),
            dof_vel_limits=("speed_limit", speed_limit),
            drive_corner_speed=("corner_speed", corner_speed),
        )
        for write in limits:
            call.forbid(write, ~(write.value >= 0), "must be zero or more; use math.inf for no limit.")
        for write in self._stage(call, dofs, drive_strength=("strength", strength)):
            call.forbid(write, ~((write.value > 0) & write.value.isfinite()), "must be finite, and above zero.")
        self._core.commit(call)

    def set_parameters(
        self,
        *,
        mass: Values | None = None,
        com: Values | None = None,
        friction: Values | None = None,
        restitution: Values | None = None,
        scale: Values | None = None,
        armature: Values | None = None,
        joint_damping: Values | None = None,
        joint_friction: Values | None = None,
        pos_limits: Values | None = None,
        envs: Envs = None,
        bodies: Names = None,
        dofs: Names = None,
    ) -> None:
        """`bodies` narrows the first four, and `dofs` the last four. Resets leave parameters alone.

        `mass` and `com` (in the link's frame) are those of the merged body, and are zero for a link that is merged
        into another. Inertia scales with mass.

        `scale` multiplies the lengths of an actor of one body, `com` among them. Its mass stays.
        """
        call = self._begin("set_parameters", envs)
        call.spreads_columns = True
        on_bodies = self._stage_inertial(call, bodies, "mass", mass)
        on_bodies += (frictions := self._stage(call, bodies, friction=("friction", friction)))
        check_friction(self.rows, frictions)
        check_restitution(call, self.rows, self._stage(call, bodies, restitution=("restitution", restitution)))
        if scale is not None:
            stage_scale(call, self.rows, scale)
        on_dofs = self._stage(
            call,
            dofs,
            armature=("armature", armature),
            joint_damping=("joint_damping", joint_damping),
            joint_friction=("joint_friction", joint_friction),
        )
        call.forbid_negative(on_bodies + on_dofs)
        for write in self._stage_inertial(call, bodies, "com", com):
            call.forbid(write, ~write.value.isfinite(), "must be finite.")
        for write in self._stage(call, dofs, dof_pos_limits=("pos_limits", pos_limits)):
            if write.value.ndim == 0:
                raise VecrlError(f"{write.what} must be pairs of (lower, upper).")
            call.forbid(write, ~(write.value[..., :1] <= write.value[..., 1:]), "must have lower at most upper.")
        if bodies is not None and not on_bodies and com is None and restitution is None:
            raise VecrlError(
                f"{call.what}: bodies= narrows mass, com, friction and restitution. For joints, use dofs=."
            )
        if dofs is not None and not on_dofs and pos_limits is None:
            raise VecrlError(f"{call.what}: dofs= narrows the joints' parameters. For links, use bodies=.")
        reweigh = any(value is not None for value in (mass, com, armature, restitution, scale))
        self._core.commit(call, "needs_weights" if reweigh else None)

    def _begin(self, setter: str, envs: Envs) -> Transaction:
        return self._core.begin(f"{self.name}.{setter}", envs)

    def _stage(self, call: Transaction, selection: Names, **arguments: tuple[str, Values | None]) -> list[Write]:
        """Each keyword is a field of the table, with the argument's name and value. All have the same owner."""
        per_dof = FIELDS[next(iter(arguments))].owner == "dof"
        keyword, names = ("dofs", self._dof_names) if per_dof else ("bodies", self._body_names)
        columns = select_names(f"{call.what}: {keyword}", selection, names, self._core.device)
        return [
            write
            for field, (argument, value) in arguments.items()
            for write in call.stage(argument, self._fields[field], value, columns, names)
        ]

    def _stage_inertial(self, call: Transaction, bodies: Names, field: str, value: Values | None) -> list[Write]:
        writes = self._stage(call, bodies, **{field: (field, value)})
        for write in writes:
            check_inertial(call, self.rows, write, field == "mass", bodies is None and not isinstance(value, dict))
        return writes

    def _reading(self, name: str, begin: Callable[[], torch.Tensor]) -> torch.Tensor:
        """`begin` has the simulator keep a tensor up to date from now on, and is called only the first time."""
        what = f"{self.name}.{name}"
        if what not in self._core.readings:
            with torch.inference_mode(False), untraced():
                complaint = f"{what} was written in place: it is a live view. Write to a .clone() of it."
                self._core.readings[what] = self._core.guard.guarded(begin(), complaint)
        return self._core.readings[what]

    def _other_links(self, what: str, other: Others, bodies: Names) -> tuple[int, ...]:
        given = other if isinstance(other, list | tuple) else [other]
        names = [each.name if isinstance(each, Actor) else each for each in given]
        return other_links(what, self._core.model, self.name, names, bodies, self._core.device)

    def _filtered(self, others: tuple[int, ...]) -> torch.Tensor:
        links, add = range(self.rows.tree["first_link"], self.rows.tree["end_link"]), self._core.table.filter_contacts
        return self._reading(f"contact_force_from(links {list(others)})", lambda: add(links, others).force)

    def _dynamics(self, name: str, kind: int, frame: int, *rows: int) -> torch.Tensor:
        tree, add = self.rows.tree, self._core.table.dynamics.add
        return self._reading(
            name, lambda: add(self.rows.index, kind, tree["first_frame"] + frame, (*rows, self._width))
        )


def _given(call: Transaction, value: Values | None) -> Values:
    if value is None:
        raise VecrlError(f"{call.what} was given None. Pass a number or a tensor.")
    return value
