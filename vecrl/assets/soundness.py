"""Checks an asset that no reader built, such as one from a checkpoint. Kernels follow its indices unchecked."""

from vecrl.assets.description import Asset
from vecrl.assets.hulls import MAX_HULL_VERTICES
from vecrl.errors import VecrlError


def check_asset(asset: Asset) -> None:
    bodies, links, dofs = asset.bodies, asset.links, [dof.name for dof in asset.dofs]
    shapes = [shape for link in links for shape in link.shapes]
    rules = {
        "a root": bodies and links and bodies[0].parent == -1 and bodies[0].joint is None,
        "a tree of joints": all(0 <= body.parent < i and body.joint for i, body in enumerate(bodies) if i),
        "links on its bodies": all(
            0 <= link.body < len(bodies) and -1 <= link.sensed_by < i for i, link in enumerate(links)
        ),
        "a tree of links": all(-1 <= link.parent < i for i, link in enumerate(links)),
        "bodies on its links": all(
            body.link == -1 or (0 <= body.link < len(links) and links[body.link].body == i)
            for i, body in enumerate(bodies)
        ),
        "sites on its links": all(0 <= site.link < len(links) for site in asset.sites),
        "actuators on its joints": all(actuator.drive or actuator.dof in dofs for actuator in asset.actuators),
        "whole keyframes": all(len(positions) == len(dofs) for _, positions in asset.keyframes),
        "sound hulls": all(
            len(s.vertices) <= MAX_HULL_VERTICES and bool(s.vertices) == (s.kind == "hull") for s in shapes
        ),
    }
    for rule, holds in rules.items():
        if not holds:
            raise VecrlError(f"the model '{asset.name}' lacks {rule}")
