"""The runs that --seeds, --vary and --variant ask for."""

import argparse
import hashlib
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from vecrl.config.text import parse_overrides
from vecrl.errors import VecrlError

MOST_SEEDS = 1000  # in one range; more is a slip
LONGEST_NAME = 70


class Member(NamedTuple):
    """One run of an experiment."""

    setting: str  # what it shares with its other seeds, in words
    name: str  # of its folder, after the time
    label: str | None  # that of its --variant
    seed: int | None
    overrides: dict[str, Any]


def is_experiment(arguments: argparse.Namespace) -> bool:
    return arguments.command == "train" and bool(arguments.seeds or arguments.vary or arguments.variant)


def members_of(arguments: argparse.Namespace) -> list[Member]:
    """Every setting gets its first seed before any gets its second, so that a stopped experiment can be compared."""
    axes = [_values_of(text) for text in arguments.vary or ()]
    robot = Path(arguments.robot).stem if arguments.robot else None
    settings = []
    for (label, *words), varied in itertools.product(arguments.variant or [[None]], itertools.product(*axes)):
        if label is not None and (not label.strip() or re.fullmatch(r"\w+\.[\w.]+=.*", label, re.DOTALL)):
            raise VecrlError(
                f"--variant needs a name before its settings, as in --variant mine {label or 'KEY=VALUE'}."
            )
        own = parse_overrides([*words, *varied])
        if repeated := [word for word in varied if word.partition("=")[0] in arguments.overrides]:
            raise VecrlError(f"{repeated[0].partition('=')[0]} is both set and varied. Keep one of them.")
        parts = [label, *(word.removeprefix("train.") for word in varied)]
        stem = _folder_name("_".join(filter(None, [arguments.run_name, robot, *parts])))
        settings.append((" ".join(filter(None, parts)), stem, label, arguments.overrides | own))
    members = [
        Member(words, "_".join(filter(None, [stem, f"seed{seed}" * (seed is not None)])), label, seed, overrides)
        for seed in (_seeds(arguments.seeds) if arguments.seeds else [arguments.seed])
        for words, stem, label, overrides in settings
    ]
    names = [member.name.casefold() for member in members]
    if len(set(names)) < len(names):
        raise VecrlError(f"The run {max(names, key=names.count)} is asked for twice. Remove the repeated value.")
    return members


def _seeds(words: Sequence[str]) -> list[int]:
    seeds: list[int] = []
    for word in " ".join(words).strip("[]").replace(",", " ").split():
        found = re.fullmatch("([0-9]{1,18})(?:-([0-9]{1,18}))?", word)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(span) <= MOST_SEEDS:
            raise VecrlError(f"--seeds takes whole numbers or a range, such as 0 1 2 or 0-4, not '{word}'.")
        seeds += span
    if not seeds:
        raise VecrlError("--seeds needs at least one number, such as --seeds 0 1 2.")
    return seeds


def _values_of(text: str) -> list[str]:
    """Turns "key=1,[2, 3]" into ["key=1", "key=[2, 3]"]."""
    key, _, values = text.partition("=")
    listed = f"[{values}]"
    items = parse_overrides([f"{key}={listed}"])[key] if key and values else None
    if not isinstance(items, list) or len(items) < 2:
        raise VecrlError(f"--vary takes a setting and two or more values, as in train.gamma=0.95,0.99, not '{text}'.")
    sequence: Any = yaml.compose(listed, yaml.SafeLoader)
    return [f"{key}={listed[node.start_mark.index : node.end_mark.index]}" for node in sequence.value]


def _folder_name(text: str) -> str:
    """A hash stands for what a folder's name cannot hold."""
    safe = re.sub(r"[^\w.+=,-]+", "-", text).encode()[:LONGEST_NAME].decode(errors="ignore").strip("-.")
    return text if safe == text else f"{safe}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"
