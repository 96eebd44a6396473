"""The deploy.yaml of Unitree's runner, for an export's manifest; and what that runner cannot express."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vecrl.deploy.fitting import listed
from vecrl.deploy.runner import Drives, numbers
from vecrl.deploy.unitree_motors import MotorOrder
from vecrl.deploy.unitree_network import MADE_FROM, TERMS
from vecrl.deploy.unitree_runner import COMMAND_AXES, STANDING_COMMAND
from vecrl.env.parts import Axis
from vecrl.errors import VecrlError

UNLIMITED = 1e6  # a clip has both of its ends
WHEELS = range(12, 16)  # the places of the only actions that a runner, the Go2W's, sends as speeds


def refuse_inexpressible(manifest: dict[str, Any], axes: Sequence[Axis]) -> None:
    """`axes` are those of the task's command."""
    terms, actions = manifest["observations"], manifest["actions"]
    reasons = []
    if unknown := [term["name"] for term in terms if term["source"] not in TERMS | MADE_FROM]:
        settings = " ".join(f"'observations.{name}={{groups: [critic], noise: 0}}'" for name in unknown)
        reasons.append(f"It has no term for the observation {', '.join(map(repr, unknown))}. Train with {settings}.")
    clocks = [term for term in terms if term["source"] == "clock"]
    for clock in clocks:
        if clock.get("least_command", 0) < STANDING_COMMAND:
            reasons.append(
                f"Its gait phase is zero while the command is shorter than {STANDING_COMMAND}, and the observation "
                f"'{clock['name']}' is not. Train a policy whose clock is, as those of Quadruped and Biped now are."
            )
    if len({clock["period"] for clock in clocks}) > 1:
        reasons.append("It has one gait phase, and the task's clocks differ in period.")
    if manifest["memory_size"]:
        reasons.append("It keeps no state for a recurrent network. Train with a history of observations instead.")
    if actions["kind"] != "targets" or "controls" in manifest:
        reasons.append("Each of its actions scales one joint's target, and the task's do something else.")
    listed_elsewhere = ("the observation", "what actions do (")
    reasons += [
        f"It cannot compute {part}." for part in manifest["user_defined"] if not part.startswith(listed_elsewhere)
    ]
    takes_speed = manifest["joints"].get("takes_speed", [])
    if takes_speed and (len(takes_speed), sum(takes_speed)) != (WHEELS.stop, len(WHEELS)):
        reasons.append("It sends speed targets only to the four wheels of a robot with twelve other joints.")
    if clocks or any(term["source"] == "command" for term in terms):
        reasons += _faults_of_command(axes)
    if reasons:
        lines = "".join(f"\n- {reason}" for reason in reasons)
        raise VecrlError(f"Unitree's runner cannot run this policy, so nothing was written.{lines}")


def _faults_of_command(axes: Sequence[Axis]) -> list[str]:
    if [axis.unit for axis in axes] != ["m/s", "m/s", "rad/s"]:
        return ["Its command is a VelocityCommand, and the task's is not."]
    return [
        f"It holds the sticks to the trained range, which for the {axis.name.lower()} command leaves out zero. "
        "The robot would move with the sticks released."
        for axis in axes
        if not axis.low <= 0 <= axis.high
    ]


def runners_joints(manifest: dict[str, Any]) -> list[str]:
    """The model's order, but with the wheels last."""
    names = manifest["joints"]["names"]
    takes_speed = dict(zip(names, manifest["joints"].get("takes_speed", ()), strict=False))
    return sorted(names, key=lambda name: takes_speed.get(name, False))


def deploy_config(
    manifest: dict[str, Any], motors: MotorOrder, shapes: dict[str, tuple[int, int]], axes: Sequence[Axis]
) -> dict[str, Any]:
    """`shapes` are the network's. The terms' scales and clamps are part of that."""
    names, joints = manifest["joints"]["names"], runners_joints(manifest)
    order, drives = [names.index(name) for name in joints], Drives(manifest)
    gains = np.zeros((2, len(motors.joints)))  # the runner takes these by motor, and all else by joint
    gains[:, [motors.joints.index(name) for name in names]] = drives.stiffness, drives.damping
    for motor, *held in motors.held:
        gains[:, motor] = held
    params: dict[str, Any] = {"command": {"command_name": "base_velocity"}}
    params |= {source: {"command_name": "motion"} for source in ("motion", "torso_turn")}
    for term in manifest["observations"]:
        if term["source"] == "clock":
            params["clock"] = {"period": term["period"]}
    ranges = {name: [axis.low, axis.high] for name, axis in zip(COMMAND_AXES, axes, strict=False)}
    return {
        "joint_ids_map": [motors.joints.index(name) for name in joints],
        "step_dt": manifest["period"],
        "stiffness": listed(gains[0]),
        "damping": listed(gains[1]),
        "default_joint_pos": [manifest["joints"]["default_pose"][index] for index in order],
        "commands": {"base_velocity": {"ranges": ranges | {"heading": None}}} if "command" in shapes else {},
        "actions": _actions(manifest, joints, order),
        "observations": {
            TERMS[source]: {
                "params": params.get(source, {}),
                "clip": None,
                "scale": [1.0] * size,
                "history_length": count,
            }
            for source, (count, size) in shapes.items()
        },
    }


def _actions(manifest: dict[str, Any], joints: list[str], order: list[int]) -> dict[str, Any]:
    scales = dict(zip(manifest["actions"]["joints"], manifest["actions"]["scale"], strict=True))
    limits = manifest["output_limits"]
    clips = np.transpose([numbers(limits["least"], -UNLIMITED), numbers(limits["most"], UNLIMITED)])[order]
    pose = np.array(manifest["joints"]["default_pose"])[order]

    def term(places: range, offsets: Any) -> dict[str, Any]:
        is_whole = len(places) == len(joints)
        return {
            "clip": clips[places].tolist() if (np.abs(clips[places]) < UNLIMITED).any() else None,
            "joint_names": [".*"] if is_whole else [joints[place] for place in places],
            "scale": [scales.get(joints[place], 0.0) for place in places],
            "offset": listed(offsets[places]),
            "joint_ids": None if is_whole else list(places),
        }

    if "takes_speed" not in manifest["joints"]:
        return {"JointPositionAction": term(range(len(joints)), pose)}
    return {"JointPositionAction": term(range(WHEELS.start), pose), "JointVelocityAction": term(WHEELS, 0 * pose)}
