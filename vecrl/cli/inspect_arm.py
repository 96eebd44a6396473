"""What `inspect` says of an arm or a hand."""

import textwrap
from collections.abc import Generator, Mapping
from typing import Any

from vecrl.assets.description import Asset
from vecrl.config.convert import convert, field_types, plain
from vecrl.errors import VecrlError, suggest
from vecrl.robots.arm import ArmConfig, NoArmError, ServoConfig, fill_arm
from vecrl.robots.config import ModelConfig
from vecrl.robots.filler import as_yaml
from vecrl.robots.hand import HandConfig, NoHandError, fill_hand

MOST_HAND_MASS = 5.0  # kg


def as_arm_or_hand(asset: Asset, pose: dict[str, float], settings: Mapping[str, Any]) -> Generator[str, None, bool]:
    """Returns whether it is either. An arm that is free counts only if it has a gripper or five joints."""
    is_meant = bool(asset.anchored or settings)
    if asset.bodies[0].link < 0 and not settings:
        return False
    try:
        chain, found = fill_arm(asset, arm := _config(ArmConfig, pose, settings))
    except NoArmError as no_arm:
        try:
            found = fill_hand(asset, hand := _config(HandConfig, pose, settings))
        except VecrlError as no_hand:
            if settings:
                raise VecrlError(f"{no_arm} As a hand: {no_hand}") from None
            if is_meant and len(asset.dofs) >= 5 and isinstance(no_hand, NoHandError):
                yield from (f"As an arm: {no_arm}", f"As a hand: {no_hand}")
            return False
        if is_hand := is_meant or sum(body.inertial.mass for body in asset.bodies) < MOST_HAND_MASS:
            yield f"{asset.name} is a hand that lies palm up. Reorient finds these task settings:"
            yield _listed(hand, found)
        return is_hand
    except VecrlError as error:
        if settings:
            raise
        yield from [f"As an arm: {error}"] * asset.anchored
        return False
    opening = chain.gripper.opening
    if not (is_meant or opening or len(chain.dofs) >= 5):
        return False
    gripper = f"its gripper opens to {1000 * opening:.0f} mm" if opening else "it has no gripper"
    gripper = "its fingers leave no gap" if opening < 0 else gripper
    summary = f"{asset.name} is an arm of {len(chain.dofs)} joints. It reaches {chain.reach():.2f} m, and {gripper}."
    yield f"{summary} Reach and Lift find these task settings:"
    yield _listed(arm, found)
    return True


def _config(kind: Any, pose: dict[str, float], settings: Mapping[str, Any]) -> Any:
    types = {name: each for name, each in field_types(kind).items() if name not in field_types(ModelConfig)}
    del types["self_collision"]
    cfg = kind(default_pose=pose or None)
    for key, value in settings.items():
        if (name := key.removeprefix("task.")) not in types:
            raise NoArmError(f"{key} is not found from such a model. {suggest(key, [f'task.{n}' for n in types])}")
        setattr(cfg, name, convert(types[name], value, key))
    return cfg


def _listed(cfg: ServoConfig, found: list[str]) -> str:
    return textwrap.indent(as_yaml({name: plain(getattr(cfg, name)) for name in found}).rstrip(), "  ")
