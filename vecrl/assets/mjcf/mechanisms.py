"""What acts on one tree beyond its joints: equalities, tendons and the fluid around it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mujoco import mjtEq, mjtObj, mjtTrn

from vecrl.assets.description import Anchor, Asset, Coupling, Fluid, Pose, Tendon, Transmission, Weld, as_vector
from vecrl.assets.mjcf.compiling import name_of
from vecrl.assets.mjcf.shapes import pose_of, softness_of
from vecrl.assets.mjcf.support import active_equalities, disabled
from vecrl.assets.mjcf.transmissions import (
    anchor_on,
    joint_transmission,
    owner_of,
    site_anchor,
    tendon_bodies,
    tendon_transmission,
)

UNTURNED = np.array([1.0, 0.0, 0.0, 0.0])


def welds_of(model: Any, root: int) -> tuple[Weld, ...]:
    welds = []
    for index, ids, data in _equalities(model, mjtEq.mjEQ_CONNECT, mjtEq.mjEQ_WELD):
        is_weld, on_sites = model.eq_type[index] == mjtEq.mjEQ_WELD, model.eq_objtype[index] == mjtObj.mjOBJ_SITE
        if owner_of(model, model.site_bodyid[ids] if on_sites else ids) != root:
            continue
        if on_sites:
            first, second = (site_anchor(model, site) for site in ids)
        else:
            own, other = (data[3:6], data[:3]) if is_weld else (data[:3], data[3:6])
            first = anchor_on(model, ids[0], pose_of(own, data[6:10] if is_weld else UNTURNED))
            second = anchor_on(model, ids[1], pose_of(other, UNTURNED))
        softness = softness_of(model.eq_solref[index], model.eq_solimp[index])
        welds.append(Weld(name_of(model, "equality", index), first, second, float(data[10] * is_weld), softness))
    return tuple(welds)


def couplings_of(model: Any, root: int) -> tuple[Coupling, ...]:
    couplings = []
    for index, ids, data in _equalities(model, mjtEq.mjEQ_JOINT, mjtEq.mjEQ_TENDON):
        given = [each for each in ids if each >= 0]
        if model.eq_type[index] == mjtEq.mjEQ_JOINT:
            bodies, starts = model.jnt_bodyid[given], model.qpos0[model.jnt_qposadr[given]].tolist()
            sides = [joint_transmission(model, joint) for joint in given]
        else:
            bodies = [body for tendon in given for body in tendon_bodies(model, tendon)]
            starts, sides = model.tendon_length0[given].tolist(), [tendon_transmission(model, each) for each in given]
        if owner_of(model, bodies) == root:
            constant, *factors = data[:5].tolist()
            polynomial: Any = (constant + starts[0], *factors)
            leader, origin = (sides[1], starts[1]) if len(given) > 1 else (Transmission(), 0.0)
            softness = softness_of(model.eq_solref[index], model.eq_solimp[index])
            couplings.append(
                Coupling(name_of(model, "equality", index), sides[0], leader, polynomial, origin, softness)
            )
    return tuple(couplings)


def _equalities(model: Any, *kinds: Any) -> list[tuple[int, list[int], Any]]:
    """The index of each, those of its two elements, and its numbers."""
    chosen = active_equalities(model) & np.isin(model.eq_type, [int(kind) for kind in kinds])
    ids = np.stack([model.eq_obj1id, model.eq_obj2id], axis=1).tolist()
    return [(index, ids[index], model.eq_data[index]) for index in np.flatnonzero(chosen).tolist()]


def tendons_of(model: Any, root: int) -> tuple[Tendon, ...]:
    """Those that exert a force of their own."""
    tendons = []
    for index in range(model.ntendon):
        drivers = (model.actuator_trntype == mjtTrn.mjTRN_TENDON) & (model.actuator_trnid[:, 0] == index)
        damping = (
            model.tendon_damping[index] + (np.square(model.actuator_gear[:, 0]) * drivers) @ model.actuator_damping
        )
        is_limited = model.tendon_limited[index] and not disabled(model, "LIMIT", "CONSTRAINT")
        shortest, longest = model.tendon_lengthspring[index].tolist()
        tendon = Tendon(
            name=name_of(model, "tendon", index),
            transmission=Transmission(),
            limits=tuple(model.tendon_range[index].tolist()) if is_limited else None,
            margin=float(model.tendon_margin[index]),
            limit_softness=softness_of(model.tendon_solref_lim[index], model.tendon_solimp_lim[index]),
            stiffness=0.0 if disabled(model, "SPRING") else float(model.tendon_stiffness[index]),
            slack=(shortest, longest),
            damping=0.0 if disabled(model, "DAMPER") else float(damping),
            friction=0.0 if disabled(model, "FRICTIONLOSS", "CONSTRAINT") else float(model.tendon_frictionloss[index]),
            friction_softness=softness_of(model.tendon_solref_fri[index], model.tendon_solimp_fri[index]),
        )
        acts = tendon.limits or tendon.stiffness or tendon.damping or tendon.friction
        if acts and owner_of(model, tendon_bodies(model, index)) == root:
            transmission = tendon_transmission(model, index)
            is_cable = bool(transmission.stretches) and shortest == 0 < longest
            tendons.append(replace(tendon, transmission=transmission, is_cable=is_cable))
    return tuple(tendons)


def fluid_of(model: Any, bodies: Sequence[int]) -> Fluid | None:
    option, boxes = model.opt, []
    for body in bodies if option.density > 0 or option.viscosity > 0 else ():
        if model.body_mass[body] > 0 and owner_of(model, [body]) is not None:
            moments = model.body_inertia[body]
            sides = np.sqrt(6 * np.maximum(moments.sum() - 2 * moments, 0) / model.body_mass[body])
            anchor = anchor_on(model, body, pose_of(model.body_ipos[body], model.body_iquat[body]))
            boxes.append((anchor, as_vector(sides)))
    if not boxes:
        return None
    return Fluid(
        max(float(option.density), 0.0), max(float(option.viscosity), 0.0), as_vector(option.wind), tuple(boxes)
    )


def without_neighbours(asset: Asset, assets: Sequence[Asset]) -> Asset:
    """Ties to the world what is tied to the file's other trees, none of which has a joint."""
    places = {link.name: other.pose @ link.pose for other in assets if other is not asset for link in other.links}

    def moved(anchor: Anchor) -> Anchor:
        place: Pose | None = places.get(anchor.link or "")
        return Anchor(None, place @ anchor.pose) if place else anchor

    def tied(path: Transmission) -> Transmission:
        return replace(path, stretches=tuple((moved(a), moved(b), weight) for a, b, weight in path.stretches))

    return replace(
        asset,
        welds=tuple(replace(weld, first=moved(weld.first), second=moved(weld.second)) for weld in asset.welds),
        couplings=tuple(replace(c, follower=tied(c.follower), leader=tied(c.leader)) for c in asset.couplings),
        tendons=tuple(replace(tendon, transmission=tied(tendon.transmission)) for tendon in asset.tendons),
        actuators=tuple(
            replace(each, drive=replace(each.drive, transmission=tied(each.drive.transmission))) if each.drive else each
            for each in asset.actuators
        ),
    )
