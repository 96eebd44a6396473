"""The model's welds, couplings, tendons, drives and fluid, as sparse rows over its dofs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vecrl.assets.description import Anchor, Coupling, Drive, Fluid, Pose, Softness, Tendon, Transmission, Weld
from vecrl.assets.geometry import link_poses
from vecrl.errors import VecrlError
from vecrl.physics.blueprint import Blueprint, Placement
from vecrl.physics.records import Record, softness_record

UNBOUNDED = 1e30
UNSTABLE = 4.0  # the share from which a spring or a damper blows up: see `kernels/stiff_joints.py`
RIGID_IMPEDANCE = 0.999
RIGID_CLOSING = 0.8  # the share of its gap that a rigid equality closes in a step ...
RIGID_SPEED = 4.0  # ... at no more than this many m/s or rad/s
WORLD: Record = {"body": -1, "link": -1}


def rigid_softness(softness: Softness, blueprint: Blueprint) -> Softness | None:
    """Outside MJCF scenes, an equality is rigid unless its file makes it softer than MuJoCo's default."""
    time_constant = softness.solref[0] if softness.solref[0] > 0 else 1 / math.sqrt(-softness.solref[0] or 1e-9)
    if blueprint.follows_mujoco or time_constant > Softness().solref[0] or softness.solimp[1] < Softness().solimp[0]:
        return None
    solref = -RIGID_CLOSING / blueprint.dt**2, -1 / blueprint.dt
    return Softness(solref, (RIGID_IMPEDANCE, RIGID_IMPEDANCE, *softness.solimp[2:]))


class MechanismTables:
    """Each list of records is named as in `kernels/mechanisms/tables.py`."""

    def __init__(self, blueprint: Blueprint, trees: Sequence[Record], bodies: Sequence[Record]) -> None:
        self._blueprint, self._bodies = blueprint, bodies
        self._trees = dict(zip(blueprint.actors, trees, strict=True))
        self.entries: list[Record] = []
        self.lines: list[Record] = []
        self.row_lines: list[int] = []
        self.stretches: list[Record] = []
        self.transmissions: list[Record] = []
        self.welds: list[Record] = []
        self.couplings: list[Record] = []
        self.tendons: list[Record] = []
        self.drives: list[Record] = []
        self.boxes: list[Record] = []
        self._sizes = sizes = [tree["end_dof"] - tree["first_dof"] for tree in trees]
        self.moving_trees = sorted((index for index, size in enumerate(sizes) if size), key=sizes.__getitem__)
        self.tied_to = list(range(len(trees)))
        self.dof_places, self.place_trees = _dof_places(trees, self.moving_trees)

        actors = blueprint.actors.values()
        self._known: dict[tuple[str, Transmission], int] = {}  # transmissions come first among the lines
        for actor in actors:
            for transmission in actor.asset.transmissions:
                self._add_transmission(actor, transmission)
        for actor in actors:
            self._add_mechanisms(actor)
        is_implicit = self.boxes and blueprint.rules.drive_damping != "explicit"
        self.fluid_step = blueprint.dt if is_implicit else 0.0

    @property
    def record(self) -> Record:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def mounted_bodies(self) -> set[int]:
        """Those on which something acts at a fixed point."""
        ends = [each[end] for each in (*self.welds, *self.stretches) for end in ("first", "second")]
        others = [*(each["site"] for each in self.transmissions), *(each["mount"] for each in self.boxes)]
        return {mount["body"] for mount in ends + others}

    @property
    def pool_lengths(self) -> dict[str, int]:
        """Of the kernel's arrays in `records.POOLED`."""
        dofs = len(self.dof_places)
        return {
            "islands": len(self.tied_to),
            "levers": dofs,
            "columns": dofs,
            "readings": len(self.transmissions),
            "rows": len(self.row_lines),
            "jacobian": len(self.entries),
            "arms": 2 * len(self.welds),
            "drags": len(self.boxes) * bool(self.fluid_step),
            "solution": dofs,
            "masses": sum(size * (size + 1) // 2 for size in self._sizes),
            "matrix": max(dofs * (dofs + 1) // 2, 1),
        }

    def _add_mechanisms(self, actor: Placement) -> None:
        asset, tree = actor.asset, self._trees[actor.name]
        for weld in asset.welds:
            self._add_weld(actor, weld)
        for coupling in asset.couplings:
            self._add_coupling(actor, coupling)
        for tendon in asset.tendons:
            self._add_tendon(actor, tendon)
        for drive in asset.drives:
            self._add_drive(actor, drive)
        if asset.fluid and tree["end_dof"] > tree["first_dof"]:
            self._add_fluid(actor, asset.fluid)

    def _add_line(self, weights: Mapping[int, float]) -> int:
        """One with no dof, which a fixed base can leave, acts on nothing."""
        entries = [
            {"dof": dof, "place": self.dof_places[dof]["place"], "weight": weights[dof]} for dof in sorted(weights)
        ]
        trees = [self.place_trees[int(entry["place"])] for entry in entries]
        tied = {self.tied_to[tree] for tree in trees}
        self.tied_to = [min(tied) if first in tied else first for first in self.tied_to]
        first_entry = len(self.entries) + 1
        self.entries += [{"dof": -1}, *entries]
        tree = next(iter(trees or self.moving_trees), 0)
        self.lines.append({"tree": tree, "first_entry": first_entry, "end_entry": len(self.entries)})
        return len(self.lines) - 1

    def _add_rows(self, *lines: int) -> int:
        self.row_lines += lines
        return len(self.row_lines) - len(lines)

    def _add_transmission(self, actor: Placement, transmission: Transmission) -> None:
        if self._known.setdefault((actor.name, transmission), len(self.lines)) < len(self.lines):
            return
        weights: dict[int, float] = defaultdict(float)
        for name, weight in transmission.dofs:
            weights[self._dof(actor, name)] += weight
        site = self._mount(actor, transmission.site) if transmission.site else WORLD
        moved, first_stretch = self._carriers(site), len(self.stretches)
        for *ends, weight in transmission.stretches:
            first, second = (self._mount(actor, end) for end in ends)
            moved |= self._carriers(first) ^ self._carriers(second)
            (start, first_root), (end, second_root) = (self._reference(actor, end) for end in ends)
            direction = np.subtract(start.pos, end.pos) / (math.dist(start.pos, end.pos) or 1)
            directions = {"first_direction": direction @ first_root.rotation}
            directions["second_direction"] = direction @ second_root.rotation
            self.stretches.append({"first": first, "second": second, "weight": weight} | directions)
        self._add_line(dict.fromkeys(moved, 0.0) | weights)
        last = max(dofs := moved | weights.keys(), default=-1)
        carrier = next((index for index, body in enumerate(self._bodies) if body["end_dof"] > last), -1)
        gear: Record = {"force": transmission.gear[:3], "torque": transmission.gear[3:]}
        gear["is_chain"] = dofs <= self._carriers({"body": carrier})
        self.transmissions.append(
            {"first_stretch": first_stretch, "end_stretch": len(self.stretches), "site": site} | gear
        )

    def _equality(self, softness: Softness, dofs: Iterable[int], rows: int) -> Record:
        blueprint, rigid = self._blueprint, rigid_softness(softness, self._blueprint)
        lines = [self._add_line(dict.fromkeys(dofs, 0.0)) for _ in range(rows)]
        return {
            "softness": softness_record(rigid or softness, blueprint.least_time_constant),
            "curving": 0.5 if rigid else 1.0,  # a step along straight lines in the dofs opens a gap of dt^2 / 2 of it
            "most_correction": RIGID_SPEED / blueprint.dt if rigid else UNBOUNDED,
            "line": lines[0],
            "row": self._add_rows(*lines),
        }

    def _add_weld(self, actor: Placement, weld: Weld) -> None:
        first, second = self._mount(actor, weld.first), self._mount(actor, weld.second)
        if dofs := self._carriers(first) | self._carriers(second):
            equality = self._equality(weld.softness, dofs, 6 if weld.torque_scale else 3)
            self.welds.append(
                {"equality": equality, "first": first, "second": second, "torque_scale": weld.torque_scale}
            )

    def _add_coupling(self, actor: Placement, coupling: Coupling) -> None:
        follower, leader = (self._known[actor.name, side] for side in (coupling.follower, coupling.leader))
        lines = self.lines[follower], self.lines[leader]
        dofs = {entry["dof"] for line in lines for entry in self.entries[line["first_entry"] : line["end_entry"]]}
        self.couplings.append(
            {
                "equality": self._equality(coupling.softness, dofs, 1),
                "follower": follower,
                "leader": leader,
                "origin": coupling.origin,
                "constant": coupling.polynomial[0],
                "factors": coupling.polynomial[1:],
            }
        )

    def _add_tendon(self, actor: Placement, tendon: Tendon) -> None:
        line, least_time_constant = self._known[actor.name, tendon.transmission], self._blueprint.least_time_constant
        friction = softness_record(tendon.friction_softness, least_time_constant)
        self.tendons.append(
            {
                "transmission": line,
                "spring_row": self._add_rows(line) if tendon.stiffness or tendon.damping else -1,
                "friction_row": self._add_rows(line) if tendon.friction else -1,
                "limit_row": self._add_rows(line, line) if tendon.limits else -1,
                **{name: getattr(tendon, name) for name in ("stiffness", "slack", "damping", "is_cable", "friction")},
                "stable_share": UNSTABLE if self._blueprint.follows_mujoco else self._blueprint.stable_share,
                "friction_weight": friction["low"] / (1 - friction["low"]),
                "friction_damping": friction["damping"],
                "limits": np.add(tendon.limits or 0.0, (tendon.margin, -tendon.margin)),
                "limit": softness_record(tendon.limit_softness, least_time_constant),
            }
        )

    def _add_drive(self, actor: Placement, drive: Drive) -> None:
        line, dt, follows = (
            self._known[actor.name, drive.transmission],
            self._blueprint.dt,
            self._blueprint.follows_mujoco,
        )
        rate = dt / max(drive.time_constant, 1e-15)
        decays = {"filter": rate if follows and rate < 2 else min(rate, 1.0), "filterexact": -math.expm1(-rate)}
        self.drives.append(
            {
                "transmission": line,
                "row": self._add_rows(line),
                "gain": drive.gain,
                "bias": drive.bias,
                "force_range": np.clip(drive.force_range or (-np.inf, np.inf), -UNBOUNDED, UNBOUNDED),
                # A drive with a limit cannot blow up.
                "stable_share": self._blueprint.stable_share
                if not follows
                else 1e20
                if drive.force_range
                else UNSTABLE,
                "has_activation": drive.dynamics != "none",
                "acts_early": drive.acts_early,
                "uptake": decays.get(drive.dynamics, dt),
                "decay": decays.get(drive.dynamics, 0.0),
                "activation_range": drive.activation_range or (-np.inf, np.inf),
            }
        )

    def _add_fluid(self, actor: Placement, fluid: Fluid) -> None:
        for anchor, lengths in fluid.boxes:
            sides, diameter = np.array(lengths), sum(lengths) / 3
            first, second = np.roll(sides, 1), np.roll(sides, 2)
            self.boxes.append(
                {
                    "mount": self._mount(actor, anchor),
                    "wind": fluid.wind,
                    "viscous": 3 * math.pi * diameter * fluid.viscosity,
                    "drag": fluid.density * first * second / 2,
                    "turning_viscous": math.pi * diameter**3 * fluid.viscosity,
                    "turning_drag": fluid.density * sides * (first**4 + second**4) / 64,
                }
            )

    def _find(self, actor: Placement, kind: str, name: str) -> tuple[Placement, int]:
        """One of an asset's "links" or "dofs": the actor's own, or that of another tree of the scene's file."""
        actors, in_file = self._blueprint.actors, self._blueprint.file_actors
        for holder in [actor, *(actors[other] for other in actors if {other, actor.name} <= in_file)]:
            if name in (names := [each.name for each in getattr(holder.asset, kind)]):
                return holder, names.index(name)
        raise VecrlError(
            f"Actor '{actor.name}' is tied to '{name}', which is not among its {kind}. "
            "Load its whole file with Scene.from_mjcf."
        )

    def _dof(self, actor: Placement, name: str) -> int:
        holder, index = self._find(actor, "dofs", name)
        return int(self._trees[holder.name]["first_joint"] + index)

    def _mount(self, actor: Placement, anchor: Anchor) -> Record:
        if anchor.link is None:
            pose = self._reference(actor, anchor)[0]
            return WORLD | {"pos": pose.pos, "quat": pose.quat}
        holder, index = self._find(actor, "links", anchor.link)
        tree, link = self._trees[holder.name], holder.asset.links[index]
        pose = link.pose @ anchor.pose
        return {
            "body": tree["first_body"] + link.body,
            "link": tree["first_link"] + index,
            "pos": pose.pos,
            "quat": pose.quat,
        }

    def _reference(self, actor: Placement, anchor: Anchor) -> tuple[Pose, Pose]:
        """Where an anchor is at the start, and the root that carries it. The world's go with the actor's placement."""
        if anchor.link is None:
            return actor.pose @ actor.asset.pose.inverse @ anchor.pose, Pose()
        holder, index = self._find(actor, "links", anchor.link)
        poses = link_poses(holder.asset, [dof.reference or 0.0 for dof in holder.asset.dofs])
        return holder.pose @ poses[index] @ anchor.pose, holder.pose

    def _carriers(self, mount: Record) -> set[int]:
        """The dofs that move it."""
        dofs, index = set[int](), mount["body"]
        while index >= 0:
            body = self._bodies[index]
            dofs, index = dofs.union(range(body["first_dof"], body["end_dof"])), body["parent"]
        return dofs


def _dof_places(trees: Sequence[Record], order: Sequence[int]) -> tuple[list[Record], list[int]]:
    """Returns a record for each dof, and the tree of each place in Newton's matrix."""
    records, place_trees, filled = {}, list[int](), 0
    for index in order:
        first_dof = trees[index]["first_dof"]
        for dof in range(first_dof, trees[index]["end_dof"]):
            records[dof] = {"place": len(place_trees), "mass_start": filled - first_dof}
            place_trees.append(index)
            filled += dof - first_dof + 1
    return [records[dof] for dof in sorted(records)], place_trees
