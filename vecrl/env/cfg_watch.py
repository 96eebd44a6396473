"""Makes sure that a setting which changes after `setup` acts, by noting which hooks read each one."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator
from typing import Any

from vecrl.config.settings import Settings
from vecrl.env.attributes import Attributes, Place, attributes_of
from vecrl.errors import VecrlError, suggest

_FIXED_TABLES = {
    "rewards": "Set self.reward_weights[name].",
    "observations": "Scale a term, or add its noise, in compute_observations.",
    "randomize": "Set self.randomize_ranges[name], or change the nominal value with set_parameters or set_drive.",
}


class CfgWatch:
    """Settings go by their names below `cfg`, which are dotted for a dataclass inside it."""

    def __init__(self, settings: Settings, attributes: Attributes) -> None:
        self._settings, self._attributes = settings, attributes
        self._sections: dict[str, Any] = {}  # by the prefix of their fields
        self._read_by: dict[str, set[str]] = {"create_scene": set(), "setup": set(), "step": set()}
        self._reads = set[str]()
        self._followers: list[tuple[Callable[[], object], set[str]]] = []
        self._seen: dict[str, Any] = {}
        self._unjudged: dict[str, Any] = {}  # with their earlier values
        self.has_stepped = False
        self._watch("", settings.task)

    def reading_for(self, hook: str) -> contextlib.AbstractContextManager[None]:
        return self.noting(self._read_by.get(hook, self._read_by["step"]))

    @contextlib.contextmanager
    def noting(self, reads: set[str]) -> Iterator[None]:
        outer, self._reads = self._reads, reads
        try:
            yield
        finally:
            self._reads = outer

    def follow(self, apply: Callable[[], object]) -> None:
        self._followers.append((apply, reads := set[str]()))
        with self.noting(reads):
            apply()

    def call_followers(self, names: Collection[str]) -> None:
        for apply, reads in self._followers:
            if not reads.isdisjoint(names):
                with self.noting(reads):
                    apply()

    def only_followed(self) -> set[str]:
        return {name for _, reads in self._followers for name in reads} - self._read_by["step"]

    def take_changes(self, judges: bool = True) -> list[str]:
        """The settings that changed since the last call. If it `judges`, each must be one that can act."""
        now = self._values()
        if _is_same(now, self._seen):
            return []
        self._watch("", self._settings.task)  # a section may have been replaced
        before, self._seen = self._seen, _copy(now := self._values())
        changed = [name for name in now if name not in before or not _is_same([now[name]], [before[name]])]
        if judges:
            self._unjudged = {name: before.get(name) for name in changed} | self._unjudged
        return changed

    def judge(self, applied: Collection[str] = ()) -> None:
        """What a step reads is known only after the first. `applied` are those that their changer has seen to."""
        for name in list(self._unjudged):
            if name in self._read_by["create_scene"] or self.has_stepped:
                earlier = self._unjudged.pop(name)
                if reason := self._why_it_cannot_act(name, name in applied):
                    if name[0] != "/":
                        self._place(name).assign(earlier)  # a checkpoint must not claim what never acted
                        self.take_changes(judges=False)
                    raise VecrlError(reason)

    def _why_it_cannot_act(self, name: str, is_applied: bool) -> str:
        if name[0] == "/":
            return f"self.settings.{name[1:]} was changed, but it is read only once. {_FIXED_TABLES[name[1:]]}"
        if name in self._read_by["create_scene"]:
            return (
                f"cfg.{name} was changed, but create_scene has built the scene from it, and a scene is built once. "
                "Leave it as it is; set_parameters and set_root_state can change an actor."
            )
        if is_applied or name in self._read_by["step"] or any(name in reads for _, reads in self._followers):
            return ""
        owner, key, value = self._place(name)
        if isinstance(value, dict | list) and self._attributes.has_second_name(value):
            return ""
        if name in self._read_by["setup"]:
            return (
                f"cfg.{name} was changed, but only setup reads it, so that would have no effect. "
                "Read it in the hook that uses it, or apply it in a function that setup passes to self.follow_cfg."
            )
        if key not in (declared := [field.name for field in dataclasses.fields(owner)]):
            return f"cfg.{name} was set, but the task has no such setting. {suggest(key, declared)}"
        return ""

    def _place(self, name: str) -> Place:
        key = name.rpartition(".")[2]
        owner = self._sections[name.removesuffix(key)]
        return Place(owner, key, attributes_of(owner)[key])

    def _values(self) -> dict[str, Any]:
        values = {f"/{name}": getattr(self._settings, name) for name in _FIXED_TABLES}
        for prefix, section in self._sections.items():
            own = attributes_of(section)
            values |= {prefix + key: value for key, value in own.items()} if prefix else own
        return values | {prefix[:-1]: id(values.get(prefix[:-1])) for prefix in self._sections if prefix}

    def _watch(self, prefix: str, section: Any) -> None:
        declared = section.__class__

        def noted(instance: Any, name: str) -> Any:
            self._reads.add(prefix + name)
            return declared if name == "__class__" else object.__getattribute__(instance, name)

        if self._sections.get(prefix) is not section:
            members = {"__slots__": (), "__getattribute__": noted, "__module__": declared.__module__}
            object.__setattr__(section, "__class__", type(declared.__name__, (declared,), members))
            self._sections[prefix] = section
        for key, value in attributes_of(section).items():
            if dataclasses.is_dataclass(value) and not isinstance(value, type):
                self._watch(f"{prefix}{key}.", value)


def _copy(value: Any) -> Any:
    """Of the containers alone, so that comparing with it looks at no tensor that is still the same one."""
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copy, value))
    return value


def _is_same(first: Any, second: Any) -> bool:
    try:
        return first == second
    except (ValueError, RuntimeError):  # an array was replaced
        return False
