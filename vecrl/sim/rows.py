"""One actor's share of the simulator's table."""

import bisect

import torch

from vecrl.assets.description import Pose
from vecrl.errors import VecrlError
from vecrl.physics.layout import FIELDS
from vecrl.sim.core import Core
from vecrl.support import checks


class ActorRows:
    """`fields[name]` is writable and unchecked. Users get `views`, which are guarded against writes."""

    def __init__(self, core: Core, name: str) -> None:
        self.index = index = list(core.blueprint.actors).index(name)
        self.core, self.name, self.asset = core, name, core.blueprint.actors[name].asset
        self.tree = tree = core.model.trees[index]
        self.is_fixed: bool = tree["first_dof"] == tree["first_joint"]
        self.root_is_jointed = self.asset.bodies[0].link < 0
        first_joint = bisect.bisect_left(core.model.joint_dofs, tree["first_joint"])
        first_drive = sum(len(actor.asset.drives) for actor in core.model.actors[:index])
        own = {
            "env": 0,
            "tree": index,
            "body": slice(tree["first_body"], tree["end_body"]),
            "link": slice(tree["first_link"], tree["end_link"]),
            "frame": slice(tree["first_frame"], tree["end_frame"]),
            "dof": slice(tree["first_joint"], tree["end_dof"]),
            "joint": slice(first_joint, first_joint + tree["end_dof"] - tree["first_joint"]),
            "drive": slice(first_drive, first_drive + len(self.asset.drives)),
            "weld": slice(0),  # these may span actors
            "transmission": slice(0),
        }
        self.fields = {key: core.table.fields[key][:, own[field.owner]] for key, field in FIELDS.items()}
        for key in ("lin_vel", "ang_vel", *(("pos", "quat") if self.root_is_jointed else ())):
            self.fields[f"root_{key}"] = self.fields[f"body_{key}"][:, 0]
        self.free_velocity = core.table.fields["dof_vel"][:, tree["first_dof"] : tree["first_joint"]]
        self.views: dict[str, torch.Tensor] = {}

    def find_frame(self, what: str, pattern: str) -> tuple[int, int, Pose]:
        """Returns its index among the links and then the sites, its link, and its pose on that."""
        frames = [(link.name, index, Pose()) for index, link in enumerate(self.asset.links)]
        frames += [(site.name, site.link, site.pose) for site in self.asset.sites]
        places = {name: index for index, (name, _, _) in enumerate(frames)}
        matches = [list(places)[index] for index in checks.matching(what, pattern, list(places))]
        if len(matches) > 1:
            raise VecrlError(f"{what}: {pattern!r} matches {', '.join(matches)}. Name one frame.")
        return places[matches[0]], *frames[places[matches[0]]][1:]
