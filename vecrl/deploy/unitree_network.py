"""A policy behind the inputs and outputs of Unitree's runner.

That runner has a fixed set of terms, each at most once. Its histories have the oldest frame first, and start full.
It wants an action for every joint. The network makes up each difference, so the policy sees what it saw in training.
"""

import math
from typing import Any

import torch

from vecrl.deploy.runner import numbers
from vecrl.deploy.unitree_motion import turn_of_root
from vecrl.deploy.unitree_motors import MotorOrder
from vecrl.deploy.unitree_runner import PHASE_LEAD
from vecrl.learn.policy import Policy

TERMS = {
    "ang_vel": "base_ang_vel",
    "gravity": "projected_gravity",
    "command": "velocity_commands",
    "clock": "gait_phase",
    "dof_pos": "joint_pos_rel",
    "dof_vel": "joint_vel_rel",
    "actions": "last_action",
    "motion": "motion_command",
    "torso_turn": "motion_anchor_ori_b",
}
# vecrl's sources that the network works out from those above.
MADE_FROM = {
    "motion_dof_pos": ["motion"],
    "motion_dof_vel": ["motion"],
    "motion_error": ["motion", "dof_pos"],
    "motion_turn": ["motion", "dof_pos", "torso_turn"],
}


class UnitreeNetwork(torch.nn.Module):
    """`joints` are the names in the runner's order. `shapes` has the frames and the size of each source."""

    def __init__(self, policy: Policy, manifest: dict[str, Any], joints: list[str], order: MotorOrder) -> None:
        super().__init__()
        self.policy, self._manifest, self._terms = policy, manifest, manifest["observations"]
        names, driven = manifest["joints"]["names"], manifest["actions"]["joints"]
        self._imu_joint, self._waist = names.index(order.imu_joint) if order.imu_joint else None, order.waist or ""
        self._leads, self._to_joints = manifest["actions"].get("motion_lead"), [names.index(name) for name in joints]
        self._to_own, self._driven = ([joints.index(name) for name in each] for each in (names, driven))
        self._to_runners = [driven.index(name) if name in driven else len(driven) for name in joints]
        sizes = {"ang_vel": 3, "gravity": 3, "command": 3, "clock": 2, "motion": 2 * len(joints), "torso_turn": 6}
        frames = self._frames_needed()
        self.shapes = {source: (frames[source], sizes.get(source, len(joints))) for source in TERMS if frames[source]}

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        """For one robot. A held joint's action is zero."""
        sources = self._sources(obs)
        (actions,) = self.policy.act(torch.cat([self._term(term, sources).reshape(1, -1) for term in self._terms], 1))
        if self._leads:
            actions = actions + sources["centres"][:1]
        return torch.cat([actions, torch.zeros(1, 1)], dim=1)[:, self._to_runners]

    def _frames_needed(self) -> dict[str, int]:
        frames = dict.fromkeys(TERMS, 0)
        for term in self._terms:
            source, history = term["source"], term["history"]
            needs = {"actions": history - 1} | dict.fromkeys(MADE_FROM.get(source, [source]), history)
            if "least_command" in term:
                needs["command"] = history
            if self._imu_joint is not None and source in ("ang_vel", "gravity"):
                needs |= {"dof_pos": history, "dof_vel": history}
            frames |= {name: max(frames[name], count) for name, count in needs.items()}
        if self._leads:  # each earlier action is from that step's frame of the clip
            frames["motion"] = max(frames["motion"], frames["actions"] + 1)
        return frames

    def _sources(self, obs: torch.Tensor) -> dict[str, torch.Tensor]:
        """As vecrl's runner has them. Each is (frames, numbers), newest first."""
        parts = obs[0].split([math.prod(shape) for shape in self.shapes.values()])
        found = {
            source: part.reshape(shape)[list(reversed(range(shape[0])))]
            for (source, shape), part in zip(self.shapes.items(), parts, strict=True)
        }
        for source, columns in {"dof_pos": self._to_own, "dof_vel": self._to_own, "actions": self._driven}.items():
            if source in found:
                found[source] = found[source][:, columns]
        if "dof_pos" in found:
            found["dof_pos"] = found["dof_pos"] + torch.tensor(self._manifest["joints"]["default_pose"])
        if "motion" in found:
            self._add_motion(found)
        for source in ("ang_vel", "gravity") if self._imu_joint is not None else ():
            if source in found:
                angle, speed = (
                    found[name][: self.shapes[source][0], self._imu_joint] for name in ("dof_pos", "dof_vel")
                )
                x, y, z = found[source].unbind(1)
                turned = x * angle.cos() - y * angle.sin(), x * angle.sin() + y * angle.cos()
                found[source] = torch.stack([*turned, z - speed if source == "ang_vel" else z], dim=1)
        return found

    def _add_motion(self, found: dict[str, torch.Tensor]) -> None:
        wanted, speeds = found["motion"].split(len(self._to_own), dim=1)
        found |= {"motion_dof_pos": wanted[:, self._to_own], "motion_dof_vel": speeds[:, self._to_own]}
        if count := min(self.shapes.get(source, (0, 0))[0] for source in ("dof_pos", "motion")):
            found["motion_error"] = found["dof_pos"][:count] - found["motion_dof_pos"][:count]
        if count := self.shapes.get("torso_turn", (0, 0))[0]:
            own = found["dof_pos"][:count, self._to_joints]
            found["motion_turn"] = turn_of_root(found["torso_turn"], own, wanted[:count], self._waist)
        if self._leads:
            # The runner's actions are offsets from the default pose, and the policy's are from the clip.
            pose = torch.tensor(self._manifest["joints"]["default_pose"])[self._to_joints]
            offsets = (wanted - pose)[:, self._driven] + torch.tensor(self._leads) * speeds[:, self._driven]
            found["centres"] = offsets / torch.tensor(self._manifest["actions"]["scale"])
            if (last := found.get("actions")) is not None:
                has_acted = (last.abs().sum(1, keepdim=True) > 0).float()
                found["actions"] = (last - found["centres"][1 : self.shapes["actions"][0] + 1]) * has_acted

    def _term(self, term: dict[str, Any], sources: dict[str, torch.Tensor]) -> torch.Tensor:
        history = term["history"]
        value = sources[term["source"]][:history]
        if term["source"] == "clock":
            lead = math.tau * PHASE_LEAD * self._manifest["period"] / term["period"]
            value = value @ torch.tensor([[math.cos(lead), math.sin(lead)], [-math.sin(lead), math.cos(lead)]])
        if "columns" in term:
            padded = torch.cat([value, torch.zeros(history, 1)], dim=1)
            value = padded[:, [-1 if column is None else column for column in term["columns"]]]
        if "least_command" in term:
            length = sources["command"][:history].square().sum(1, keepdim=True).sqrt()
            value = value * (length > term["least_command"]).float()
        value = value - torch.tensor(term.get("offset", 0.0))
        if "least" in term:
            least, most = torch.tensor(numbers(term["least"], -math.inf)), torch.tensor(numbers(term["most"]))
            value = value.maximum(least.float()).minimum(most.float())
        if history > 1:
            # A frame is from before the reset, and so zero in training, if the next one has no action yet.
            has_acted = sources["actions"][: history - 1].abs().sum(1, keepdim=True) > 0
            value = value * torch.cat([torch.ones(1, 1), has_acted.float()])
        return term["scale"] * value
