"""The `inspect` command."""

import argparse
import collections
import logging.handlers
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from vecrl.assets.clip_files import is_motion
from vecrl.assets.description import Asset, Joint, Shape
from vecrl.assets.geometry import overlapping_links
from vecrl.assets.loading import is_mjcf, load_with, load_world, read_options
from vecrl.cli.columns import aligned
from vecrl.config.convert import convert
from vecrl.errors import VecrlError, printable
from vecrl.support.files import is_file
from vecrl.support.shell import as_command


def run(arguments: argparse.Namespace) -> int:
    path = arguments.file.expanduser()
    if is_motion(path) or (os.path.isdir(path) and any(map(is_motion, path.iterdir()))):  # noqa: PTH112 (it may be too long)
        from vecrl.cli import inspect_clip  # which loads torch

        return inspect_clip.run(arguments, path)
    if arguments.robot or arguments.picture:
        raise VecrlError(
            f"--robot and --picture are for a clip, and {path} is not a .csv or .npz file. Leave them out."
        )
    settings = {key: value for key, value in arguments.overrides.items() if key.startswith("task.")}
    pose = {key: convert(float, value, key) for key, value in arguments.overrides.items() if key not in settings}
    options = read_options("inspect", arguments.density, arguments.asset_root, arguments.collision)
    if options.asset_root and is_file(options.asset_root / path):
        path = options.asset_root / path
    with _collected_notes() as notes:
        if is_mjcf(path):
            world = load_world(path, options)
            assets, rules = world.assets, world.rules
            grounds = ", ".join(ground.name for ground in world.grounds) or "none"
            print(f"Step {1000 * world.dt:g} ms, {rules.cone} cone, impratio {rules.impedance_ratio:g}.")
            _show(f"Grounds: {grounds}.", "")
        else:
            assets = (load_with(path, options),)
        robots = [asset for asset in assets if asset.joints]
        if arguments.overrides and len(robots) != 1:
            what = "A pose" if pose else "A setting"
            raise VecrlError(f"{what} is for a file with one robot, and {path} has {len(robots)}. Leave it out.")
        for asset in assets:
            _show(_summary(asset), "", aligned(_rows(asset)), *_extras(asset), "")
        verdicts = [line for asset in robots for line in _verdicts(asset, pose, settings)]
    _show("Repaired, replaced or left out:", *(dict.fromkeys(f"  {n.getMessage()}" for n in notes) or ["  nothing"]))
    _show("", *verdicts)
    return 0


def _show(*lines: str) -> None:
    print(printable("\n".join(lines)), flush=True)


@contextmanager
def _collected_notes() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("vecrl"), logging.handlers.BufferingHandler(capacity=sys.maxsize)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def _summary(asset: Asset) -> str:
    mass = sum(body.inertial.mass for body in asset.bodies)
    shapes = sum(len(link.shapes) for link in asset.links)
    base = "fixed or jointed to the world" if asset.anchored else "free"
    counts = f"{len(asset.dofs)} dofs, {len(asset.links)} links, {shapes} shapes"
    return f"{asset.name}: {mass:.3f} kg, {counts}; its base is {base}"


def _rows(asset: Asset) -> Iterator[Sequence[str]]:
    """A row for each link, or for each of its joints. The mass is that of the link with all that is merged into it."""
    yield "link", "kg", "joint", "kind", "range", "effort", "speed", "shapes"
    depths: dict[int, int] = {-1: -1}
    for index, link in enumerate(asset.links):
        body = asset.bodies[link.body]
        joints: list[Joint] = []
        mass, depth = "", depths.get(link.body, 0) + 1
        if body.link == index:
            mass, above = f"{body.inertial.mass:.3f}", link.body
            while above == link.body or (above >= 0 and asset.bodies[above].link < 0):
                joints[:0] = filter(None, [asset.bodies[above].joint])
                above = asset.bodies[above].parent
            depth = depths[link.body] = depths[above] + 1
        cells = [_joint_cells(joint) for joint in joints] or [("", "" if mass else "fixed", "", "", "")]
        shapes = collections.Counter(map(_shape_name, link.shapes))
        counted = ", ".join(f"{count} x {shape}" if count > 1 else shape for shape, count in shapes.items())
        yield "  " * depth + link.name, mass, *cells[0], counted
        yield from (("", "", *more, "") for more in cells[1:])


def _joint_cells(joint: Joint) -> tuple[str, ...]:
    lower, upper = joint.range
    span = "unlimited" if math.isinf(upper) else f"{0 if joint.kind == 'ball' else lower:.4g} to {upper:.4g}"
    limits = ("none" if limit is None else f"{limit:g}" for limit in (joint.effort_limit, joint.velocity_limit))
    return joint.name, joint.kind, span, *limits


def _shape_name(shape: Shape) -> str:
    if shape.ellipsoid:
        return f"ellipsoid({'/'.join(f'{2 * radius:.3g}' for radius in shape.ellipsoid[1])})"
    radius, _, half_length = shape.size
    extents = "/".join(f"{2 * half:.3g}" for half in shape.size)
    sizes = {"sphere": f"r {radius:.3g}", "box": extents, "hull": f"{extents}, {len(shape.vertices)} vertices"}
    return f"{shape.kind}({sizes.get(shape.kind, f'r {radius:.3g}, length {2 * half_length:.3g}')})"


def _extras(asset: Asset) -> Iterator[str]:
    lists: dict[str, Sequence[Any]] = {"Actuators": asset.actuators, "Sites": asset.sites, "Tendons": asset.tendons}
    lists |= {"Closed loops": asset.welds, "Couplings": asset.couplings}
    for title, named in lists.items():
        if named:
            yield f"\n{title}: {', '.join(item.name for item in named)}"
    if len(asset.bodies) > 1:
        effect = "the file's rules say whether they collide" if asset.contact_rules else "they never collide"
        yield f"\nLinks that overlap at rest ({effect}):"
        pairs = [f"  {asset.links[a].name} and {asset.links[b].name}" for a, b in overlapping_links(asset)]
        yield from pairs or ["  none"]


def _verdicts(asset: Asset, given: dict[str, float], settings: dict[str, Any]) -> Iterator[str]:
    from vecrl.cli.inspect_arm import as_arm_or_hand  # this loads torch and Warp, so the tables come first
    from vecrl.robots.stance import joint_positions
    from vecrl.robots.trial import TRIAL_SECONDS, try_standing

    if (yield from as_arm_or_hand(asset, given, settings)):
        return
    root_joints = asset.joints[: asset.links[0].body]
    if asset.anchored and not any(
        joint.kind == "slide" and asset.pose.rotation[2] @ joint.axis for joint in root_joints
    ):
        yield f"{asset.name} is held up by the world, so it need not stand."
        return
    middle = [float(np.mean(dof.range)) if np.isfinite(dof.range).all() else dof.start for dof in asset.dofs]
    poses = {f"keyframe '{name}'": list(positions) for name, positions in asset.keyframes}
    poses |= {"its start pose": joint_positions(asset, {}), "the middle of its ranges": middle}
    if given:
        poses = {"the given pose": joint_positions(asset, given)}
    yield f"{asset.name} on flat ground for {TRIAL_SECONDS:g} s, with stiff drives within its effort limits:"
    try:
        outcomes = try_standing(asset, list(poses.values()))
    except VecrlError as error:
        yield f"  it cannot stand. {error}"
        return
    for name, outcome in zip(poses, outcomes, strict=True):
        resting = ", ".join(outcome.links) or "nothing"
        state = f"{outcome.height:.3f} m high, tilted {outcome.tilt:.0f} degrees, on {resting}"
        yield f"  in {name} it {'stands' if outcome.stands else 'does not stand'}: {state}"
    if not any(outcome.stands for outcome in outcomes):
        example = as_command(f"{asset.dofs[-1].name}=0.5")
        yield f"  Try a pose of your own: vecrl inspect FILE {example} 'PATTERN=ANGLE' ..."
