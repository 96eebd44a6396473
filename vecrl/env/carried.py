"""What training changes in a task outside its `state_dict`, and how that reaches a resumed or an evaluated run."""

import contextlib
import json
import math
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from numbers import Real
from types import SimpleNamespace
from typing import Any

import torch

from vecrl.compute.reads import write_count
from vecrl.env.attributes import Attributes, Place
from vecrl.env.cfg_watch import CfgWatch
from vecrl.env.encoding import Decoder, LostError, Node, encode, has_hidden_state, is_data, tensors_in
from vecrl.env.fitting import SIMULATOR, FittingDecoder, is_shared, view_node
from vecrl.env.randomizer import Randomizer
from vecrl.env.terms import Terms
from vecrl.physics.layout import PARAMETERS
from vecrl.sim.core import Core

INDEX = "index"  # the tensor that holds the JSON
CFG = "self.cfg."
MOST_LOGGED = 8  # items of one container; a longer one is a history
DELETED = {"deleted": True}
SHARED = ("type(self).", "module.")  # with every other task of that class or file in the process

_modules_in_training: list[str] = []


class Carried:
    """Only what differs from the end of `setup` is saved, so the rest follows the settings of whoever restores it."""

    def __init__(
        self,
        attributes: Attributes,
        cfg: CfgWatch,
        randomizer: Randomizer,
        core: Core,
        buffers: Terms,
        lasting: Collection[str],
    ) -> None:
        """`lasting` names the buffers that the task's own code keeps from one episode to the next."""
        self._attributes, self._cfg, self._randomizer, self._core = attributes, cfg, randomizer, core
        self._buffers, self._lasting = buffers, {id(buffers[name]) for name in lasting}
        # The physical parameters that the curriculum has set, with NaN for the entries that it has not.
        self._parameters = attributes.roots["sim"] = SimpleNamespace()
        self._at_start: dict[str, str] = {}
        self._first_tensors: dict[int, torch.Tensor] = {}
        self._first_objects: dict[str, Any] = {}
        self._take_as_start(attributes.places())
        self._by_curriculum = set[str]()
        # What the curriculum's last call replaced, with which the policy was still trained. None is the first value.
        self._replaced: dict[str, list[Node] | None] = {}
        self._replaced_tensors: Terms = {}
        self._watching = contextlib.ExitStack()
        self._is_in_curriculum = False
        self._changed = set[str]()  # by the curriculum's present call

    def apply_settings(self) -> None:
        """Makes what was changed in `cfg` act."""
        if changed := self._cfg.take_changes():
            self._cfg.judge()
            self._call_followers(changed)

    def run_curriculum(self, hook: Callable[[], None]) -> None:
        earlier: dict[str, list[Node]] = {}
        tensors: dict[str, Terms] = {}
        for name, place in self._attributes.places().items():
            # The next task of this process would not start from the first value of what is shared.
            if name in self._by_curriculum or (name.startswith(SHARED) and not list(tensors_in(place.value))):
                earlier[name] = [encode(place.value, self._storing(tensors.setdefault(name, {}), f"before/{name}/"))]
        self._changed, reads, self._is_in_curriculum = set(), set[str](), True
        try:
            with self._watching, self._cfg.noting(reads):
                self._watching.enter_context(self._noting_changes())
                hook()
        finally:
            self._is_in_curriculum = False
            self._by_curriculum |= self._changed
            self._replaced = {name: earlier.get(name) for name in sorted(self._changed)}
            self._replaced_tensors = {k: v for name in self._replaced for k, v in tensors.get(name, {}).items()}
        if changed := self._cfg.take_changes():
            # The hook may have handed a setting on to the simulator itself.
            self._cfg.judge(reads if any(name.startswith("sim.") for name in self._changed) else ())
            self._call_followers(changed)

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        """Meanwhile a run that is opened, as in a callback, leaves the values of this task's class and file alone."""
        _modules_in_training.append(self._module())
        try:
            yield
        finally:
            _modules_in_training.remove(self._module())

    @contextlib.contextmanager
    def resetting(self) -> Iterator[None]:
        """What a reset changes is not the work of the curriculum that asked for it."""
        self._watching.close()
        self.apply_settings()
        yield
        if self._is_in_curriculum:
            self._watching.enter_context(self._noting_changes())

    def curriculum_numbers(self) -> dict[str, float]:
        """The plain numbers that the curriculum has set so far, as they are now. A range is NAME/0 and NAME/1."""
        numbers: dict[str, float] = {}
        places = self._attributes.places() if self._by_curriculum else {}
        for name in sorted(self._by_curriculum & places.keys()):
            value = places[name].value
            short = f"task.{name.removeprefix(CFG)}" if name.startswith(CFG) else name.removeprefix("self.")
            items = dict(enumerate(value)) if isinstance(value, list | tuple) else value
            named = (
                {f"{short}/{key}": each for key, each in items.items()} if isinstance(items, dict) else {short: value}
            )
            if len(named) <= MOST_LOGGED:
                numbers |= {key: float(each) for key, each in named.items() if isinstance(each, Real)}
        return numbers

    def state_dict(self, reads_tensors: bool = True) -> Terms:
        """It is empty if nothing has changed."""
        places, tensors = self._attributes.places(), dict(self._replaced_tensors) if reads_tensors else {}
        places = {name: each for name, each in places.items() if reads_tensors or not list(tensors_in(each.value))}
        values = {
            name: encode(place.value, self._storing(tensors, ""))
            for name, place in sorted(places.items())
            if name in self._by_curriculum
            or has_hidden_state(place.value)
            or (self._may_be_saved(place.value) and self._at_start.get(name) != self._checksum(place.value))
        }
        for name in sorted(self._first_objects.keys() & places.keys()):
            if self._attributes.is_stand_in(self._first_objects[name], places[name].value):
                values[name] = {"object": f"a new {type(places[name].value).__name__}", "state": None}
        for name in sorted(self._at_start.keys() - places.keys()):
            above, _, key = name.rpartition(".")
            owner = places[above].value if above in places else self._attributes.roots.get(above)
            if key.isidentifier() and self._attributes.may_add(owner, key) and not hasattr(owner, key):
                values[name] = DELETED
        index = {
            "num_envs": self._core.num_envs,
            "values": values,
            "replaced": {name: node for name, node in self._replaced.items() if name in values},
            "by_curriculum": sorted(self._by_curriculum),
        }
        text = torch.frombuffer(bytearray(json.dumps(index).encode()), dtype=torch.uint8)
        return tensors | {INDEX: text} if values else {}

    def load_state_dict(
        self, state: Mapping[str, torch.Tensor], kept: Collection[str], *, as_trained: bool, same_envs: bool
    ) -> dict[str, str]:
        """Returns what could not be restored: what each was, by its name. `kept` are settings that stay as they are.

        `as_trained` leaves out the curriculum's last call. Unless these are the `same_envs` as were saved, what has a
        row for each of them stays as `setup` made it, unless the curriculum set it.
        """
        index = json.loads(state[INDEX].numpy().tobytes())
        nodes = {name: node for name, node in _nodes(index, as_trained).items() if not _is_among(name, kept)}
        if self._module() in _modules_in_training:
            nodes = {name: node for name, node in nodes.items() if not name.startswith(SHARED)}
        self._by_curriculum = set(index["by_curriculum"])
        lost = {}
        with self._randomizer.at_nominal(refuses=False):
            for of_cfg in (True, False):
                places = self._attributes.places()
                for name in (name for name in nodes if name.startswith(CFG) == of_cfg):
                    spreads = same_envs or name in self._by_curriculum
                    decoder = FittingDecoder(state, self._core, self._memories(), index["num_envs"], spreads)
                    try:
                        self._restore(name, nodes[name], places, decoder)
                    except LostError as error:
                        lost[name] = str(error)
                if of_cfg:
                    self._follow(self._cfg.take_changes(judges=False))
            self._set_parameters()
        return {name: kind for name, kind in lost.items() if not _is_inside(name, lost)}

    def load_plain_values(self, values: Mapping[str, Any], kept: Collection[str]) -> None:
        """Those of an older header, by their names below `self`. A setting that needs a follower never acted then."""
        places, kept = self._attributes.places(), [*kept, *self._cfg.only_followed()]
        for name, value in values.items():
            with contextlib.suppress(LostError):
                if not _is_among(f"self.{name}", kept):
                    self._place(f"self.{name}", places).assign(value)
        self._cfg.take_changes(judges=False)

    def _module(self) -> str:
        return str(self._attributes.roots["type(self)"].__module__)

    def _restore(self, name: str, node: Node, places: Mapping[str, Place], decoder: Decoder) -> None:
        place = self._place(name, places)
        if node == DELETED:
            if name in places:
                delattr(place.owner, place.key)
        elif (value := decoder(node, place.value)) is not place.value or name not in places:
            if isinstance(place.owner, tuple):
                raise LostError("an item of a tuple")
            place.assign(value)

    def _place(self, name: str, places: Mapping[str, Place]) -> Place:
        """It may be an attribute that does not exist yet."""
        if name in places:
            return places[name]
        above, _, key = name.rpartition(".")
        owner = places[above].value if above in places else self._attributes.roots.get(above)
        if not (key.isidentifier() and self._attributes.may_add(owner, key)):
            raise LostError("part of an object that setup does not create")
        return Place(owner, key, None)

    def _set_parameters(self) -> None:
        for name, values in vars(self._parameters).items():
            if name in PARAMETERS and (field := self._core.table.fields[name]).shape == values.shape:
                field.copy_(torch.where(values.isnan(), field, values))
                self._core.table.fields["needs_weights"].fill_(1)
                self._core.table.launch()

    @contextlib.contextmanager
    def _noting_changes(self) -> Iterator[None]:
        table = self._core.table
        with self._randomizer.at_nominal(refuses=True):
            parameters = {name: table.fields[name].clone() for name in PARAMETERS}
            stamps, writes = self._attributes.stamps(), write_count(table.memory)
            try:
                yield
            finally:
                for name, before in parameters.items() if write_count(table.memory) != writes else ():
                    if (moved := table.fields[name] != before).any():
                        earlier = getattr(self._parameters, name, math.nan)
                        setattr(self._parameters, name, torch.where(moved, table.fields[name], earlier))
                self._changed |= self._attributes.changed_since(stamps)

    def _call_followers(self, settings: Collection[str]) -> None:
        with self._randomizer.at_nominal(refuses=True):
            self._follow(settings)

    def _follow(self, settings: Collection[str]) -> None:
        """What followers do is not saved, since they do it again for whatever the settings are then."""
        stamps = self._attributes.stamps()
        self._cfg.call_followers(settings)
        changed, places = self._attributes.changed_since(stamps), self._attributes.places()
        self._take_as_start({name: places[name] for name in changed})
        self._by_curriculum -= changed

    def _take_as_start(self, places: Mapping[str, Place]) -> None:
        self._at_start |= {name: self._checksum(place.value) for name, place in places.items()}
        self._first_objects |= {name: place.value for name, place in places.items() if not is_data(place.value)}
        self._first_tensors |= {id(each): each for place in places.values() for each in tensors_in(place.value)}

    def _may_be_saved(self, value: Any) -> bool:
        """The task's `state_dict` has the buffers. One that every environment shares is wanted without that too."""
        return is_shared(value) if id(value) in self._lasting else not self._is_buffer(value)

    def _is_buffer(self, value: Any) -> bool:
        return any(value is buffer for buffer in self._buffers.values())

    def _memories(self) -> Terms:
        """What the task's `state_dict` restores. The task may hold views of it."""
        sensors = {f"sensor {number}": sensor.force for number, sensor in enumerate(self._core.contact_sensors)}
        return {SIMULATOR: self._core.table.memory} | sensors | self._core.readings | self._buffers

    def _checksum(self, value: Any) -> str:
        def of_tensor(tensor: torch.Tensor) -> Node:
            if id(tensor) not in self._lasting and (view := view_node(tensor, self._memories())):
                return view
            dense = tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
            return [tensor.shape, zlib.crc32(dense.view(-1).view(torch.uint8).numpy().data)]

        return json.dumps(encode(value, of_tensor))

    def _storing(self, tensors: Terms, prefix: str) -> Callable[[torch.Tensor], Node]:
        def store(tensor: torch.Tensor) -> Node:
            is_buffer = self._is_buffer(tensor)
            if not is_buffer and (view := view_node(tensor, self._memories())):
                return view
            tensors[name := f"{prefix}{len(tensors)}"] = tensor.detach().clone()
            is_first = is_buffer or id(tensor) in self._first_tensors
            return {"tensor": name, "in_place": is_first, "on_host": tensor.device != self._core.device}

        return store


def trained_settings(state: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    """The fields of `cfg` that training had changed, for a caller who has no task to restore them into."""
    nodes = _nodes(json.loads(state[INDEX].numpy().tobytes()), as_trained=True) if state else {}
    settings = {}
    for name in (name for name in nodes if name.startswith(CFG)):
        with contextlib.suppress(LostError):
            settings[name.removeprefix(CFG)] = Decoder(state)(nodes[name])
    return settings


def _nodes(index: Mapping[str, Any], as_trained: bool) -> dict[str, Node]:
    values = {name: [node] for name, node in index["values"].items()} | (index["replaced"] if as_trained else {})
    return {name: node[0] for name, node in values.items() if node}


def _is_among(name: str, settings: Collection[str]) -> bool:
    return any(f"{name}.".startswith(f"{CFG}{key}.") or f"{CFG}{key}".startswith(f"{name}.") for key in settings)


def _is_inside(name: str, others: Collection[str]) -> bool:
    return any(name.startswith((f"{other}.", f"{other}[")) for other in others)
