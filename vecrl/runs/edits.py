"""What a run was made from, as hashes, and how a task that is built later differs from that."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from vecrl.assets.clip import Clips
from vecrl.config.convert import plain
from vecrl.config.text import read_yaml
from vecrl.env.loader import yaml_files
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, abridged
from vecrl.runs.checkpoint import Checkpoint, Sources
from vecrl.runs.code_digests import changed_code, changed_since_copy, code_digests, digest
from vecrl.runs.folders import source_folder_of
from vecrl.support.files import is_file

SHOWN = 6
PARAMETER = " after setup"


def sources_of(task: VecTask, earlier: Sources | None = None) -> Sources:
    """Call as soon as the task is built, since its files may be edited while it trains."""
    robots = {path: _yaml_digests([Path(path)]) for path in map(str, runtime_of(task).robot_yamls)}
    own = _yaml_digests(yaml_files(type(task)))
    return Sources(code_digests(type(task)), own, (earlier.robot_yamls if earlier else {}) | robots)


def edits_since(checkpoint: Checkpoint, task: VecTask, overridden: Collection[str]) -> Iterator[str]:
    """A line for each kind of file that no longer says what it did in the run."""
    if sources := checkpoint.header.sources:
        changed = changed_code(sources.code, code_digests(type(task)))
    else:
        changed = changed_since_copy(type(task), source_folder_of(checkpoint.path, checkpoint.header.iteration))
    if changed:
        yield (
            f"The task's code has changed since this run was trained: {abridged(changed, SHOWN)}. The present "
            "code is used, so the policy may not act as it did. The run's source folder has the old code."
        )
    if sources:
        groups = [(yaml_files(type(task)), sources.yaml, "")]
        groups += [([Path(path)], keys, "task.") for path, keys in sources.robot_yamls.items() if is_file(Path(path))]
        for files, before, section in groups:
            now = _yaml_digests(files)
            keys = [section + key for key in before | now if before.get(key) != now.get(key)]
            if keys := [key for key in keys if not any(f"{key}.".startswith(f"{each}.") for each in overridden)]:
                yield (
                    f"The YAML ({' or '.join(path.name for path in files) or 'now gone'}) has changed since this run "
                    f"was trained: {abridged(keys, SHOWN)}. The run keeps its own settings. To change one, pass it "
                    "as KEY=VALUE."
                )
    for path, saved, edited in runtime_of(task).assets.edited():
        yield (
            f"{path.name} has changed since this run was trained: {abridged(_differences(saved, edited))}. The "
            "run keeps the model that it stored. To train on the new one, start a run with --init_from"
            + (
                f", or resume with --{flag}."
                if hasattr(task.cfg, flag := "motion" if isinstance(saved, Clips) else "robot")
                else "."
            )
        )


def scene_digests(task: VecTask) -> dict[str, str]:
    """Of each part of the scene that saved environments depend on, by its name in a message."""
    scene = task.sim.core.blueprint
    parts: dict[str, Any] = {f"the actor '{name}'": placed for name, placed in scene.actors.items()}
    parts |= {"the order of the actors": list(scene.actors), "the ground": scene.planes, "gravity": scene.gravity}
    parts["the rules of contact"] = [scene.rules, sorted(map(sorted, scene.excluded))]
    if terrain := scene.terrain:
        parts["the terrain"] = [terrain.ground.surface, terrain.sha256[:16]]
    first = {f"the {name}{PARAMETER}": value for name, value in runtime_of(task).first_parameters.items()}
    return {name: digest(repr(_without_defaults(part))) for name, part in (parts | first).items()}


def scene_changes(before: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    """Parameters are named only if nothing else is, since a changed actor changes them too."""
    changed = [name for name in {**before, **now} if before.get(name) != now.get(name)]
    in_both = [name for name in changed if name in before and name in now]
    return [name for name in changed if not name.endswith(PARAMETER)] or in_both


def setting_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """Takes plain settings. Returns words for each that differs, by its dotted key."""
    old, new = dict(_flat(before)), dict(_flat(now))
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    return {key: f"{key} (from {old.get(key)} to {new.get(key)})" for key in keys}


def _flat(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _flat(item, f"{path}.{key}" if path else str(key))
    else:
        yield path, value


def _yaml_digests(files: list[Path]) -> dict[str, str]:
    try:
        return {key: digest(repr(value)) for path in files for key, value in _flat(plain(read_yaml(path)))}
    except VecrlError:  # a saved run does not need it
        return {}


def _without_defaults(value: Any) -> Any:
    """So that a field which a later release adds changes no hash."""
    if dataclasses.is_dataclass(value):
        given = {field: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {field.name: _without_defaults(item) for field, item in given.items() if item != field.default}
    return list(map(_without_defaults, value)) if isinstance(value, list | tuple) else plain(value)


def _differences(old: Any, new: Any, what: str = "it no longer loads", whose: str = "") -> Iterator[str]:
    """Between two models, by field and by the nearest name."""
    if old == new:
        return
    if dataclasses.is_dataclass(old) and type(old) is type(new):
        for field in dataclasses.fields(old):
            pair = getattr(old, field.name), getattr(new, field.name)
            if field.name == "bodies" and len(pair[0]) == len(pair[1]):  # a body goes by its link's name
                for first, second in zip(*pair, strict=True):
                    yield from _differences(first, second, "body", old.links[first.link].name)  # type: ignore[union-attr]
            else:
                yield from _differences(*pair, field.name, getattr(old, "name", "") or whose)
    elif isinstance(old, tuple) and old and dataclasses.is_dataclass(old[0]) and len(old) == len(new):
        for first, second in zip(old, new, strict=True):
            yield from _differences(first, second, what, whose)
    else:
        yield f"the {what} of '{whose}'" if whose else what
