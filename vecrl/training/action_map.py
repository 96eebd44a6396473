"""How actions must change for a new action scale or default pose, so that the joints get the same targets."""

from collections.abc import Sequence

import torch

from vecrl.env.runtime import Donor
from vecrl.env.task import VecTask, runtime_of
from vecrl.locomotion import Motors
from vecrl.locomotion.robot import has_same_joints
from vecrl.robots.stance import joint_positions

Affine = tuple[float, float]  # a factor, and then an offset
UNCHANGED = 1.0, 0.0


class ActionMap:
    """A target is pose + scale * action. Another robot keeps the offsets from its own pose, which suit it better."""

    def __init__(self, donor: Donor | None, task: VecTask, actions: Sequence[str]) -> None:
        self.compensated: list[str] = []  # names of settings
        self._actions: dict[str, Affine] = {}
        self._terms: dict[str, dict[str, Affine]] = {}
        motors = next((part for part in runtime_of(task).parts if isinstance(part, Motors)), None)
        if not (donor and motors and isinstance(scale := donor.cfg.get("action_scale"), int | float)):
            return
        robot, moved = motors.robot, {}
        self.compensated.append("action_scale")
        same = next((model for model in donor.models if has_same_joints(model, robot.rows.asset)), None)
        if same and (pose := donor.cfg.get("default_pose")) is not None:
            self.compensated.append("default_pose")
            before = torch.tensor(joint_positions(same, pose)).tolist()  # rounded as the simulator's
            now = dict(zip(robot.dof_names, motors.default_pose.tolist(), strict=True))
            moved = {dof.name: position - now[dof.name] for dof, position in zip(same.dofs, before, strict=True)}
        factor = scale / motors.action_scale
        self._actions = {joint: (factor, moved.get(joint, 0.0) / motors.action_scale) for joint in actions}
        # A term is measured from the pose if opposite offsets from that give opposite values. What it shows in the
        # earlier pose, where it used to show zero, is then how far it has moved.
        offsets = torch.linspace(0.1, 0.2, len(robot.dof_names), device=task.device)
        to_earlier = offsets.new_tensor([moved.get(joint, 0.0) for joint in robot.dof_names])
        above, below, earlier = (
            _terms_at(task, motors, motors.default_pose + each) for each in (offsets, -offsets, to_earlier)
        )
        for name, term in above.items():
            if "action" in name:
                self._terms[name] = self._actions
            elif term.shape == offsets.shape and torch.allclose(term, -below[name], atol=1e-5):
                shifts = zip(robot.dof_names, earlier[name].tolist(), strict=True)
                self._terms[name] = {joint: (1.0, shift) for joint, shift in shifts}

    def of_action(self, joint: str) -> Affine:
        return self._actions.get(joint, UNCHANGED)

    def of_input(self, term: str, joint: str) -> Affine:
        return self._terms.get(term, {}).get(joint, UNCHANGED)


def _terms_at(task: VecTask, motors: Motors, pose: torch.Tensor) -> dict[str, torch.Tensor]:
    """What the first environment would observe in that pose."""
    with runtime_of(task).holding_still(torch.arange(task.num_envs, device=task.device)):
        motors.robot.set_dof_state(pos=pose)
        return {name: term[0].clone() for name, term in runtime_of(task).observation_terms().items()}
