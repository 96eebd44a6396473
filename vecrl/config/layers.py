"""Merges layers of settings, from defaults through YAML files to overrides."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args, get_origin

from vecrl.config.algorithms import layers_for_algorithm
from vecrl.config.convert import convert, field_types, plain
from vecrl.config.isaac import refuse_isaac_keys
from vecrl.config.settings import IDEAL_SENSOR, Settings
from vecrl.config.text import Entry, expand_dotted, located, refuse_repeats
from vecrl.errors import VecrlError

# These tables gather entries from every layer, and null removes one. Any other table is replaced whole.
_TABLES = ("rewards", "observations", "randomize")
_GATHERING = (*_TABLES, "play.task")


def resolve(task_config: type, files: Sequence[Mapping[str, Any]], overrides: Mapping[str, Any]) -> Settings:
    """`task_config` is the dataclass of the `task` section. Keys of `overrides` may be dotted."""
    schema = _schema(task_config)
    data = _defaults(schema) | {"task": _defaults(task_config)}
    files = layers_for_algorithm(files, expand_dotted(overrides))
    for layer in files:
        data = _laid_over(schema, data, [layer])
    from_files = data["env"]["episode_length"] if any("episode_length" in (f.get("env") or {}) for f in files) else None
    data = _laid_over(schema, data, expand_dotted(overrides))
    # Evaluation keeps the files' episode length, out of the reach of training's overrides.
    data["play"]["episode_length"] = data["play"]["episode_length"] or from_files or data["env"]["episode_length"]
    settings: Settings = convert(schema, data, "")
    convert(task_config, _merge(task_config, data["task"], data["play"]["task"], "play.task"), "play.task")
    for name, trial in settings.play.trials.items():
        path = f"play.trials.{name}.task"
        convert(task_config, _merge(task_config, data["task"], trial.task, path), path)
    return settings


def dotted(overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """Takes overrides as Python code gives them. Nested sections become dotted keys, and paths become text."""
    if not isinstance(overrides, Mapping | None) or not all(isinstance(key, str) for key in overrides or ()):
        raise VecrlError(f"overrides must be a dict, such as {{'env.episode_length': 100}}, not {overrides!r}.")
    refuse_repeats(overrides or {})
    flat: dict[str, Any] = {}
    for key, value in (overrides or {}).items():
        is_section = key in field_types(Settings) and isinstance(value, Mapping) and value
        flat |= {f"{key}.{name}": item for name, item in value.items()} if is_section else {key: value}
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in flat.items()}


def with_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    schema, data = type(settings), plain(settings)
    # The command that started a run may resume it, and what that command removed is gone already.
    present = {f"{table}.{name}" for table in _TABLES for name in data[table]}
    gone = [key for key, value in overrides.items() if value is None and key.rpartition(".")[0] in _TABLES]
    layers = expand_dotted({key: value for key, value in overrides.items() if key in present or key not in gone})
    result: Settings = convert(schema, _laid_over(schema, data, layers), "")
    return result


def for_evaluation(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Applies the `play` section, and then `overrides`."""
    for key in overrides:
        if key.split(".")[0] == "train":
            raise VecrlError(f"{key} has no effect on evaluation. Leave it out.")
        twin = f"play.{key.removeprefix('env.')}"
        if key in ("seed", "env.num_envs", "env.episode_length") and twin in overrides:
            raise VecrlError(f"{key}= and {twin} (or its flag or argument) set the same thing. Keep one of them.")
    play = with_overrides(settings, overrides).play
    length = play.episode_length or settings.env.episode_length
    pinned = {"seed": play.seed, "env": {"num_envs": play.num_envs, "episode_length": length}, "task": play.task}
    if not play.observation_noise:
        settings = with_ideal_sensors(settings)
    if not play.randomize:
        settings = replace(settings, randomize={})
    return with_overrides(with_overrides(settings, pinned), overrides)


def with_ideal_sensors(settings: Settings) -> Settings:
    terms = {name: replace(term, **IDEAL_SENSOR) for name, term in settings.observations.items()}
    return replace(settings, observations=terms)


@functools.lru_cache(maxsize=64)
def _schema(task_config: type) -> type:
    task = ("task", task_config, dataclasses.field(default=None))
    return dataclasses.make_dataclass("Settings", [task], bases=(Settings,), frozen=True)


def _defaults(kind: type) -> dict[str, Any]:
    defaults = {}
    for field in dataclasses.fields(kind):
        value = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if field.init and value is not dataclasses.MISSING:
            defaults[field.name] = plain(value)
    return defaults


def _laid_over(schema: type, data: Any, layers: Sequence[Mapping[str, Any]]) -> Any:
    refuse_isaac_keys(schema, layers)
    earlier = data.get("observations", {})
    for layer in layers:
        data = _merge(schema, data, layer, "")
    data = data | {"observations": _without_idle_errors(earlier, data.get("observations", {}))}
    env_keys = {key for layer in layers if isinstance(env := layer.get("env"), Mapping) for key in env}
    if "num_envs" in env_keys and "max_gpu_envs" not in env_keys:  # whoever names a number means it on every device
        data = data | {"env": data["env"] | {"max_gpu_envs": None}}
    return data


def _without_idle_errors(earlier: Mapping[str, Any], terms: Any) -> Any:
    """A term that is now the critic's alone sheds the bias and the delay that a lower layer gave it."""

    def shed(name: str, term: Any) -> Any:
        groups = term.get("groups") if isinstance(term, Mapping) else None
        if not isinstance(groups, list | tuple) or any(group != "critic" for group in groups):
            return term
        inherited = [key for key in ("bias", "delay") if key in term and term[key] is earlier.get(name, {}).get(key)]
        return {key: value for key, value in term.items() if key not in inherited}

    return {name: shed(name, term) for name, term in terms.items()} if isinstance(terms, Mapping) else terms


def _merge(kind: Any, base: Any, update: Any, path: str) -> Any:
    is_section = isinstance(kind, type) and dataclasses.is_dataclass(kind)
    if update is None and (is_section or path in _GATHERING):
        return base  # a heading with nothing under it
    if not isinstance(update, Mapping):
        if is_section:
            raise located(update, f"{path} is a section. Set the keys inside it, as in {path}.KEY=VALUE.")
        return update
    if not (is_section or path in _GATHERING or isinstance(update, Entry)):
        return update
    merged = dict(base) if isinstance(base, Mapping) else {}
    for key, value in update.items():
        name = f"{path}.{key}" if path else str(key)
        if name == "randomize" and (value == {} or (value is None and isinstance(update, Entry))):
            merged[key] = {}
        elif is_section:
            merged[key] = _merge(field_types(kind).get(key), merged.get(key), value, name)
        elif value is None and key in merged and path != "play.task":
            del merged[key]
        else:
            item_kind = get_args(kind)[1] if get_origin(kind) is dict else None
            merged[key] = _merge(item_kind, merged.get(key, {}), value, name)
    return merged
