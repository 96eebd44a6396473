"""The mirror image of a simulator's state, in the world's plane y = 0."""

import torch

from vecrl.physics.layout import DERIVED, FIELDS
from vecrl.robots.mirror import ModelMirror, NotSymmetricError, mirror_of
from vecrl.sim.actor import Actor
from vecrl.sim.sim import Sim

POINT, AXIS, QUATERNION = (1.0, -1.0, 1.0), (-1.0, 1.0, -1.0), (-1.0, 1.0, -1.0, 1.0)
SIGNS = {
    **dict.fromkeys(("root_pos", "gravity", "contact_force", "external_force"), POINT),
    **dict.fromkeys(("root_quat", "last_root_quat"), QUATERNION),
    "external_torque": AXIS,
}
POSITIONS = ("dof_pos", "last_dof_pos", "dof_targets", "waiting_targets", "queued_targets", "dof_pos_limits")
RATES = ("dof_vel", "last_dof_vel", "warm_start", "dof_velocity_targets", "added_force", "dof_force")
MOMENTS = (0, 1, 2, 1, 0, 0), (0, 1, 2, 2, 2, 1)  # the places of `gyration` in a matrix

# The two sides' parameters may differ by a share of the larger, and by a small amount.
SHARE = 0.1
OF_JOINTS = {
    "drive_stiffness": ("stiffness", 1e-6),
    "drive_damping": ("damping", 1e-6),
    "drive_strength": ("motor strength", 0.0),
    "dof_effort_limits": ("effort limit", 0.0),
    "dof_vel_limits": ("speed limit", 0.0),
    "armature": ("armature", 1e-4),
    "joint_damping": ("joint damping", 0.01),
    "joint_friction": ("joint friction", 0.01),
    "dof_pos_limits": ("range", 0.02),
}
MASS_TOLERANCE, MOMENT_TOLERANCE = 0.01, 0.02  # shares of the actor's mass, and of that times its size
STANDARD_ERRORS = 5.0  # by which a mean of random draws may be off


class StateMirror:
    """Raises NotSymmetricError if an actor's model has no mirror."""

    def __init__(self, sim: Sim) -> None:
        self._sim, self._table = sim, sim.core.table
        self.models = {name: mirror_of(sim.actor(name).rows.asset) for name in sim.actor_names}
        count = len(self._table.memory)
        self._sources, self._signs, self._offsets = torch.arange(count), torch.ones(count), torch.zeros(count)
        for name, signs in SIGNS.items():
            self._signs[self._table.rows_of(self._table.fields[name])] = torch.tensor(signs)
        for name, model in self.models.items():
            self._pair_rows(sim.actor(name), model)
        self._sources = self._sources.to(sim.device)
        self._signs, self._offsets = self._signs.to(sim.device)[:, None], self._offsets.to(sim.device)[:, None]

    def load(self, memory: torch.Tensor, mirrored: bool) -> None:
        """Takes a copy of the table's memory."""
        table = self._table
        table.memory.copy_(memory[self._sources] * self._signs + self._offsets if mirrored else memory)
        for name, model in self.models.items() if mirrored else ():
            _turn_inertials(self._sim.actor(name), model)
        table.fields["needs_weights"].fill_(1)
        table.launch()
        self._sim.core.update_sensors()

    def check_parameters(self) -> None:
        """Their means over the environments, so that a draw which favours one side counts too."""
        memory, fields = self._table.memory.clone(), []
        for mirrored in (True, False):
            self.load(memory, mirrored)
            actors = map(self._sim.actor, self.models)
            wanted = (*OF_JOINTS, "mass", "com", "gravity")
            fields.append([{key: actor.rows.fields[key].to("cpu", copy=True) for key in wanted} for actor in actors])
        for (name, model), image, own in zip(self.models.items(), *fields, strict=True):
            _check_parameters(self._sim.actor(name), model, own, image)

    def _pair_rows(self, actor: Actor, model: ModelMirror) -> None:
        rows_of, tree = self._table.rows_of, actor.rows.tree
        partners = {"dof": model.dofs, "joint": model.dofs, "link": model.links, "body": model.bodies}
        signs, offsets = (torch.tensor(each, dtype=torch.float32) for each in (model.signs, model.offsets))
        for name, field in FIELDS.items():
            if name in DERIVED or not partners.get(field.owner):
                continue
            rows = rows_of(actor.rows.fields[name]).view(len(partners[field.owner]), -1)
            sources = rows[partners[field.owner]]
            if name == "dof_pos_limits":
                sources = torch.where(signs[:, None] < 0, sources.flip(1), sources)
            self._sources[rows] = sources
            if name in POSITIONS + RATES:
                self._signs[rows], self._offsets[rows] = signs[:, None], offsets[:, None] * (name in POSITIONS)
        for name in () if actor.rows.is_fixed else RATES:
            free = self._table.fields[name][:, tree["first_dof"] : tree["first_joint"]]
            self._signs[rows_of(free)] = torch.tensor(POINT + AXIS)


def _turn_inertials(actor: Actor, model: ModelMirror) -> None:
    """They were taken from each partner, and are still along its axes."""
    fields = actor.rows.fields
    turns = fields["com"].new_tensor(model.turns)
    of_links = turns[[link.body for link in actor.rows.asset.links]]
    for name in ("com", "force_point"):
        fields[name].copy_((of_links * fields[name][:, :, None]).sum(3))
    inertia = fields["gyration"][..., [0, 5, 4, 5, 1, 3, 4, 3, 2]].unflatten(2, (3, 3))
    fields["gyration"].copy_((turns @ inertia @ turns.mT)[:, :, *MOMENTS])


def _check_parameters(
    actor: Actor, model: ModelMirror, own: dict[str, torch.Tensor], image: dict[str, torch.Tensor]
) -> None:
    def differing(name: str, tolerance: torch.Tensor | float) -> list[int]:
        change = (own[name] - image[name]).nan_to_num(0, 1e9, -1e9)  # two limits may both be infinite
        if not change.any():
            return []
        excess = change.mean(0).abs() - STANDARD_ERRORS * change.std(0) / len(change) ** 0.5 - tolerance
        return (excess > 0).nonzero()[:, 0].tolist()

    def share_of_larger(name: str) -> torch.Tensor:
        return SHARE * torch.maximum(own[name].abs(), image[name].abs()).nan_to_num(0, 0, 0).mean(0)

    def refuse(what: str, names: list[str], index: int, partner: int) -> NotSymmetricError:
        other = "is not symmetric" if index == partner else f"does not mirror that of '{names[partner]}'"
        return NotSymmetricError(f"the {what} '{names[index]}' {other}")

    for name, (words, least) in OF_JOINTS.items():
        for dof in differing(name, share_of_larger(name) + least):
            raise refuse(f"{words} of the joint", actor.dof_names, dof, model.dofs[dof])
    masses = own["mass"].mean(0)
    whole = float(masses.sum())
    for link in differing("mass", share_of_larger("mass") + MASS_TOLERANCE * whole):
        raise refuse("mass of the link", actor.body_names, link, model.links[link])
    for link in differing("com", MOMENT_TOLERANCE * whole * model.size / masses[:, None].clamp_min(1e-12)):
        raise refuse("centre of mass of the link", actor.body_names, link, model.links[link])
    if differing("gravity", 0.01 * own["gravity"].mean(0).norm()):
        raise NotSymmetricError("gravity pulls to one side")
