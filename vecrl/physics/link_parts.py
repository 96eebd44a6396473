"""Where each link hangs, and its share of the body that it is merged into. Force sensors need both."""

import numpy as np

from vecrl.assets import inertia
from vecrl.assets.description import Asset, Inertial
from vecrl.physics.records import Record
from vecrl.support.rotations import Array


def gyration_of(inertial: Inertial) -> Array:
    """The inertia per unit mass: xx, yy, zz, yz, xz, xy."""
    return np.divide(inertial.inertia, inertial.mass or 1.0)[(0, 1, 2, 1, 0, 0), (0, 1, 2, 2, 2, 1)]


def part_record(asset: Asset, index: int, first_link: int) -> Record:
    link = asset.links[index]
    body = asset.bodies[link.body]
    record: Record = {"parent": first_link + _parent(asset, index)}
    if body.link == index or not link.own_inertial:
        return record
    own = inertia.moved(link.own_inertial, link.pose)
    gyration, whole_com = gyration_of(own), asset.links[body.link].pose.apply(body.inertial.com)
    return record | {
        "mass_share": own.mass / body.inertial.mass,
        "offset": np.subtract(own.com, whole_com),
        "moments": gyration[:3],
        "products": gyration[3:],
    }


def _parent(asset: Asset, index: int) -> int:
    """An asset that does not know hangs each link from the nearest link above that carries a body."""
    link = asset.links[index]
    if link.parent >= 0 or index == 0:
        return link.parent
    body = link.body
    while body > 0 and asset.bodies[body].link in (index, -1):
        body = asset.bodies[body].parent
    return max(asset.bodies[body].link, 0)
