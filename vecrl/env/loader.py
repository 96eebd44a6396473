"""Finds task classes, by name or by path, and the settings that belong to them."""

import copy
import dataclasses
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from vecrl.assets.loading import AssetRecord, Model
from vecrl.config.built_in import BUILT_IN_FOLDER, CFG_FOLDER, built_in_tasks
from vecrl.config.convert import field_types
from vecrl.config.layers import dotted, resolve
from vecrl.config.settings import Settings
from vecrl.config.text import read_yaml
from vecrl.env.attributes import MODULE_PREFIX
from vecrl.env.generators import GlobalGenerators
from vecrl.env.hooks import check_hooks
from vecrl.env.runtime import Donor, Runtime
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, suggest
from vecrl.sim.sim import Sim
from vecrl.support.files import is_file, missing_file
from vecrl.support.shell import as_command

Task = str | os.PathLike[str] | type[VecTask]


def load_task(name_or_path: str | os.PathLike[str]) -> Any:
    """Returns the class of a built-in task, or of the one task in a file, or of `file.py:Class`."""
    if not isinstance(name_or_path, str | os.PathLike):
        raise VecrlError(f"A task is a built-in name or the path of a .py file, not {name_or_path!r}.")
    text = os.fspath(name_or_path)
    file, separator, class_name = text.rpartition(".py:")
    if separator or text.endswith(".py"):
        path = Path(f"{file}.py" if separator else text).expanduser()
        return _task_in(path, class_name if separator else None)
    if built_in := _built_in_file(text):
        return _task_in(built_in, None)
    tasks = built_in_tasks()
    raise VecrlError(f"There is no built-in task '{text}'. {suggest(text, tasks)} For your own, give its .py file.")


def class_of(task: Task) -> type[VecTask]:
    return task if isinstance(task, type) and issubclass(task, VecTask) else load_task(task)


def make(
    task: Task,
    num_envs: int | None = None,
    device: str | torch.device | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    num_threads: int | None = None,
) -> VecTask:
    """Returns a task, ready to step. `overrides` holds settings, under dotted keys or in nested dicts."""
    task_class = class_of(task)
    arguments = {key: value for key, value in {"env.num_envs": num_envs, "seed": seed}.items() if value is not None}
    return build(task_class, task_settings(task_class, dotted(overrides) | arguments), device, num_threads)


def build(
    task_class: type[VecTask],
    settings: Settings,
    device: str | torch.device | None,
    num_threads: int | None,
    saved_assets: Mapping[str, Model] | None = None,
    debug: bool = False,
    donor: Donor | None = None,
) -> VecTask:
    """`saved_assets` stand in for the files that they were read from."""
    check_hooks(task_class, VecTask)
    let_import_neighbours(task_class)
    folders = [path.parent for path in reversed(source_files(task_class))]
    make_sim = functools.partial(
        Sim, num_envs=settings.env.num_envs, device=device, num_threads=num_threads, debug=debug
    )
    with torch.inference_mode(False):
        runtime = Runtime(settings, AssetRecord(folders, saved_assets or {}), make_sim, donor)
        runtime.may_compile &= not debug
        return task_class(runtime)


def task_settings(task_class: type[VecTask], overrides: Mapping[str, Any]) -> Settings:
    return resolve(config_class(task_class), [read_yaml(path) for path in yaml_files(task_class)], overrides)


def yaml_files(task_class: type[VecTask]) -> list[Path]:
    return list(filter(None, map(_yaml_of, source_files(task_class))))


def config_class(task_class: type[VecTask]) -> type:
    """Joins the `Config` classes of a task and its bases, whether or not they inherit from each other."""
    return _joined(tuple(dict.fromkeys(vars(base)["Config"] for base in task_class.__mro__ if "Config" in vars(base))))


@functools.lru_cache(maxsize=64)
def _joined(configs: tuple[Any, ...]) -> type:
    for config in configs:
        owner = config.__qualname__
        if "__dataclass_fields__" not in vars(config):
            raise VecrlError(f"{owner} must be a dataclass. Put @dataclass above it.")
        for name, value in vars(config).items():
            is_value = not (name.startswith("_") or isinstance(value, type) or hasattr(value, "__get__"))
            if is_value and name not in config.__dataclass_fields__:
                raise VecrlError(f"{owner}.{name} has no type. Write it as '{name}: {type(value).__name__} = ...'.")
    frozen = any(config.__dataclass_params__.frozen for config in configs)
    bases = tuple(config for config in configs if config is not VecTask.Config)
    # Keyword-only fields may come in any order, so a subclass can add one that has no default.
    fields = {field.name: copy.copy(field) for config in reversed(bases) for field in dataclasses.fields(config)}
    hints = {name: hint for config in reversed(bases) for name, hint in field_types(config).items()}
    for field in fields.values():
        field.kw_only = True
    declared = [(name, hints[name], field) for name, field in fields.items()]
    return dataclasses.make_dataclass("Config", declared, bases=bases, frozen=frozen)


def source_files(task_class: type[VecTask]) -> list[Path]:
    """The files that define a task and its bases, the furthest base's first."""
    bases = (base for base in reversed(task_class.__mro__) if issubclass(base, VecTask) and base is not VecTask)
    return list(dict.fromkeys(filter(None, map(file_of_class, bases))))


def file_of_class(task_class: type[VecTask]) -> Path | None:
    """A class from a notebook has none."""
    file = getattr(inspect.getmodule(task_class), "__file__", None)
    return Path(file).resolve() if file and is_file(Path(file)) else None


def is_built_in(task_class: type[VecTask]) -> bool:
    """Whether the class's name is enough to load it again."""
    file = file_of_class(task_class)
    return file is not None and file == _built_in_file(task_class.__name__)


def let_import_neighbours(task_class: type[VecTask]) -> None:
    """A file that was loaded by its path can import the modules beside it, as a script can."""
    for base in task_class.__mro__:
        if base.__module__.startswith(MODULE_PREFIX) and (file := file_of_class(base)):
            _add_to_import_path(file.parent)


def _add_to_import_path(folder: Path) -> None:
    if folder != BUILT_IN_FOLDER and str(folder) not in sys.path:
        sys.path.append(str(folder))


def _built_in_file(name: str) -> Path | None:
    return {known.lower(): path for known, path in built_in_tasks().items()}.get(name.lower())


def _yaml_of(source: Path) -> Path | None:
    folder = CFG_FOLDER if source.parent == BUILT_IN_FOLDER else source.parent
    found = [path for suffix in (".yaml", ".yml") if (path := folder / (source.stem + suffix)).is_file()]
    if len(found) > 1:
        raise VecrlError(f"Both {found[0]} and {found[1]} exist. Remove one of them.")
    return found[0] if found else None


def _task_in(path: Path, class_name: str | None) -> type[VecTask]:
    module = _import_file(path)
    tasks = {
        value.__name__: value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, VecTask) and value.__module__ == module.__name__
    }
    if not tasks:
        raise VecrlError(f"{path} defines no task. Define a subclass of vecrl.VecTask in it.")
    if class_name is None and len(tasks) > 1:
        first = as_command(f"{path}:{next(iter(tasks))}")
        raise VecrlError(f"{path} defines several tasks: {', '.join(tasks)}. Choose one, as {first}.")
    if class_name is not None and class_name not in tasks:
        raise VecrlError(f"{path} defines no task '{class_name}'. {suggest(class_name, tasks)}")
    return tasks[class_name or next(iter(tasks))]


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise missing_file(path)
    path, source = path.resolve(), path.read_bytes()
    name = f"{MODULE_PREFIX}{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    _add_to_import_path(path.parent)
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            with GlobalGenerators(0).active():  # what it draws is the same whenever a run is trained or opened
                exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
