"""Writes config-reference.md from the dataclasses of the settings, their comments, and the tasks' YAML files."""

import ast
import dataclasses
import inspect
import itertools
import textwrap
import types
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import yaml

import vecrl
from vecrl.config import settings
from vecrl.config.built_in import built_in_tasks
from vecrl.config.convert import field_types, plain
from vecrl.env.loader import task_settings
from vecrl.locomotion import MotionConfig, RobotConfig
from vecrl.robots.arm import ArmConfig, ServoConfig
from vecrl.robots.config import ModelConfig
from vecrl.robots.hand import HandConfig

PAGE = Path(__file__).with_name("config-reference.md")
HEAD = """# Config reference

Look up any setting and its default here. To change one, join its section and its key with a dot:

```sh
python train.py --task Quadruped train.gamma=0.98 task.action_scale=0.3
```

You can also [put settings in a YAML file](training.md#changing-settings). Each built-in task's YAML in `cfg/` overrides
some of the general defaults, while the table of each task shows the values that the task really uses.
`python -m docs.make_reference` generates this page from the source, so do not edit it by hand.
"""
SECTIONS = {
    "Top level": settings.Settings,
    "sim": settings.SimSettings,
    "env": settings.EnvSettings,
    "observations.TERM": settings.ObservationSettings,
    "randomize.NAME": settings.RandomizeSettings,
    "train": settings.TrainSettings,
    "train.sac": settings.SacSettings,
    "play": settings.PlaySettings,
    "play.trials.NAME": settings.TrialSettings,
    "play.camera": settings.CameraSettings,
    "task, for a robot's file": ModelConfig,
    "task, for a legged robot": RobotConfig,
    "task, for a motion clip": MotionConfig,
    "task, for an arm or a hand": ServoConfig,
    "task, for an arm": ArmConfig,
    "task, for a hand": HandConfig,
}
WORDS = {bool: "true or false", int: "whole number", float: "number", str: "text", Any: "any", types.NoneType: "null"}


def meanings(kind: type) -> dict[str, str]:
    """Of the class's own fields: the comments above each, and the one after it."""
    source = textwrap.dedent(inspect.getsource(kind))
    lines, found = source.splitlines(), {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            above = list(itertools.takewhile(lambda line: line.lstrip()[:1] == "#", lines[node.lineno - 2 :: -1]))
            comments = [line.partition("# ")[2] for line in (*above[::-1], lines[node.lineno - 1])]
            found[node.target.id] = " ".join(comments).strip()
    return found


def described(kind: Any) -> str:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        bounds = str(arguments[1]).removesuffix(f" and at most {2**63:g}")
        return described(arguments[0]) + f" {bounds}" * (bounds != "finite")
    if origin in (typing.Union, types.UnionType):
        return ", or ".join(map(described, arguments))
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in arguments)
    if origin is tuple:
        if get_origin(arguments[0]) is tuple:
            return f"{len(arguments)} lists of {described(arguments[0])}"
        return "list" if ... in arguments else f"{len(arguments)} numbers"
    return "mapping" if origin is dict or dataclasses.is_dataclass(kind) else WORDS[kind]


def shown(value: Any) -> str:
    if dataclasses.is_dataclass(value):
        return ""
    return f"`{yaml.safe_dump([plain(value)], default_flow_style=True, sort_keys=False, width=999).strip()[1:-1]}`"


def table(title: str, columns: list[str], rows: list[list[str]]) -> Iterator[str]:
    yield f"## {title}\n"
    yield from (f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *rows))
    yield ""


def page() -> str:
    lines = [HEAD]
    for title, kind in SECTIONS.items():
        defaults, kinds = kind(), field_types(kind)
        rows = [
            [f"`{k}`", described(kinds[k]), shown(getattr(defaults, k)), text] for k, text in meanings(kind).items()
        ]
        lines += table(title, ["Key", "Takes", "Default", "Meaning"], rows)
    for name in built_in_tasks():
        task = vecrl.load_task(name)
        resolved, base = task_settings(task, {}), task.__base__
        own, inherited = meanings(task.Config), vars(task_settings(base, {}).task)
        changed = {key: "" for key, value in inherited.items() if value != getattr(resolved.task, key)}
        played = {key: shown(value) for key, value in resolved.play.task.items()}
        rows = [
            [f"`{key}`", shown(getattr(resolved.task, key)), played.get(key, ""), own.get(key, "")]
            for key in own | changed
        ]
        title = f"task, for {name}" + f", beyond {base.__name__}'s" * (base is not vecrl.VecTask)
        lines += table(title, ["Key", "Default", "In `play.py`", "Meaning"], rows)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
