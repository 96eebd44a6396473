"""Completes a robot's settings with what was found in its model."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from vecrl.assets.description import Joint
from vecrl.support import checks
from vecrl.support.rotations import Array


class Filler:
    """Fills in the settings that are None, and the joints that a mapping leaves out."""

    def __init__(self, cfg: Any, joints: list[str]) -> None:
        self._cfg, self._joints = cfg, joints
        self.found: list[str] = []

    def __call__(self, name: str, value: Any) -> None:
        given = getattr(self._cfg, name)
        if isinstance(given, dict) and name != "reward_scales":
            named = self.given(name)
            each = value if isinstance(value, dict) else dict.fromkeys(self._joints, value)
            rest = {joint: each[joint] for dof, joint in enumerate(self._joints) if dof not in named and joint in each}
            given, value = (None, rest | given) if rest else (given, value)
        if given is None:
            setattr(self._cfg, name, value)
            self.found.append(name)

    def given(self, name: str) -> dict[int, float]:
        """A per-joint setting, by dof."""
        given = getattr(self._cfg, name)
        patterns = given if isinstance(given, dict) else {} if given is None else {".*": given}
        return {dof: x for key, x in patterns.items() for dof in checks.matching(f"task.{name}", key, self._joints)}

    def per_joint(self, name: str, values: Array) -> None:
        each = dict(zip(self._joints, map(rounded, values), strict=True))
        self(name, each if len(set(each.values())) > 1 else rounded(values[0]))

    def pattern(self, name: str, dofs: Iterable[int]) -> None:
        self(name, "|".join(re.escape(self._joints[dof]) for dof in sorted(dofs)))


def within(dof: Joint, position: float) -> float:
    return min(max(position + 0.0, dof.range[0]), dof.range[1])


def rounded(value: float) -> float:
    return float(f"{value:.3g}")


def as_yaml(settings: dict[str, Any]) -> str:
    return "".join(
        yaml.safe_dump(
            {key: value}, default_flow_style=None if isinstance(value, dict | list) else False, sort_keys=False
        )
        for key, value in settings.items()
    )
