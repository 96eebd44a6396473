"""The units of what an evaluation reports."""

# A task's metrics carry no units, so these go by the names that the built-in tasks and parts use.
_NAMES_BY_UNIT = {
    "reward per episode": "mean_return common_return",
    "control steps": "mean_length",
    "count": "episodes",
    "m/s": "lin_vel_error foot_slip landing_speed speed push",
    "rad/s": "ang_vel_error",
    "m": "anchor_error body_error goal_distance jump_height drift standing_drift",
    "rad": "joint_error",
    "in an episode": "successes",
    "degrees": "veer",
    "steps in 10 s": "standing_steps",
    "share of a side's load": "load_imbalance",
    "W": "power",
    "kg": "payload",
    "s": "delay",
    "share of episodes": "fall_rate score_rate landing_rate success success_rate bump_rate drop_rate grip_rate",
    "share of steps": "min_air_share undesired_contact_rate",
    "share of joints": "torque_saturation speed_saturation joint_stop_rate",
    "factor on the torque": "motor_strength",
    "terrain level": "level",
}
_UNITS = {name: unit for unit, names in _NAMES_BY_UNIT.items() for name in names.split()}


def unit_of(name: str) -> str:
    """Empty for a name of a user's own. "success/boxes" has the unit of "success"."""
    return _UNITS.get(name.partition("/")[0], "")
