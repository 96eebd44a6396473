"""The engine's table as torch tensors, and the guard on the views that users hold."""

import functools
from collections.abc import Mapping, Sequence

import torch

from vecrl.compute.reads import write_count
from vecrl.compute.tracing import tracer
from vecrl.errors import VecrlError
from vecrl.physics.compiler import Variant
from vecrl.physics.engine import Engine, row_stride
from vecrl.physics.layout import DERIVED, FIELDS, OPTIONAL_STATE, PARAMETERS, QUEUES, REQUESTS, SAVED_WITH, STATE
from vecrl.physics.model import Model
from vecrl.sim.contact_filters import SAVED_PREFIX, ContactFilters, Filtered
from vecrl.sim.dynamics import Dynamics
from vecrl.sim.launch import current_stream


class Table:
    """`fields[name]` is a writable view of shape (envs, entries), or (envs, entries, width)."""

    def __init__(self, model: Model, num_envs: int, device: torch.device, threads: int, variant: Variant) -> None:
        self._device, self._model = device, model
        self.memory = torch.from_numpy(model.initial).to(device)[:, None].repeat(1, row_stride(num_envs))
        rows = model.layout.rows
        self.fields = {
            name: self.memory[rows[name], :num_envs].T.unflatten(1, (model.layout.counts[field.owner], *field.shape))
            for name, field in FIELDS.items()
        }
        self._engine = Engine(model, self.memory.data_ptr(), num_envs, str(device), threads, variant)
        requests = [rows[name] for name in REQUESTS]
        self.dynamics = Dynamics(self._engine, self.memory[requests[0].start : requests[-1].stop], num_envs)
        self.contact_filters = ContactFilters(self._engine, self.memory, num_envs)
        self.memory[rows["needs_weights"]] = 1  # in the spare columns too
        self.launch()

    @property
    def memories(self) -> list[torch.Tensor]:
        """All that a physics step changes. Each has a column for every environment."""
        return [self.memory, *(each.memory for each in self.contact_filters)]

    def launch(self, steps: int = 0, earlier_steps: int = 0) -> None:
        if not steps:
            self.dynamics.note_requests()
        self._advance(steps, earlier_steps)
        self.dynamics.renew(everywhere=steps > 0)

    def _advance(self, steps: int = 0, earlier_steps: int = 0) -> None:
        if tracing := tracer():
            work = functools.partial(self._advance, steps, earlier_steps)
            if steps and self.contact_filters:
                tracing.launch(work, self.memories)
            else:
                tracing.advance(work, self.memory)
        else:
            self._engine.launch(steps, earlier_steps, current_stream(self._device))

    def serve(self, request: str) -> None:
        """In a compiled step, new poses wait until one is read, since any later launch finds them too."""
        if request == "needs_poses" and not self.dynamics.is_used and (tracing := tracer()):
            stale = [self.fields[name] for name in (*DERIVED, "needs_reset", "needs_weights")]
            tracing.advance(self._advance, self.memory, only_for=stale)
        else:
            self.launch()

    def sense_forces(self) -> None:
        """Turns the force sensors on. If they were off, their readings come from taking the last step again."""
        flag, wrench = self.fields["has_force_sensor"], self.fields["frame_wrench"]
        is_settled = (flag > 0) | self.fields["was_placed"].all(1, keepdim=True)
        flag.fill_(1)
        (found,) = self._from_last_step([wrench])
        wrench.copy_(torch.where(is_settled[..., None], wrench, found))

    def filter_contacts(self, links: range, others: tuple[int, ...]) -> Filtered:
        """Until the next step, its forces come from taking the last physics step again."""
        added = self.contact_filters.add(links, others)
        self._recover([added.force])
        return added

    def _recover(self, filtered: Sequence[torch.Tensor]) -> None:
        if filtered and (touches := self.fields["contact_force"].flatten(1).any(1)).any():
            for force, found in zip(filtered, self._from_last_step(filtered), strict=True):
                force.copy_(torch.where(touches[:, None, None], found, 0))
        else:
            for force in filtered:
                force.zero_()

    def _from_last_step(self, readings: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Takes the last physics step again, and returns copies of what it left in those. Nothing is changed."""
        fields, kept = self.fields, [memory.clone() for memory in self.memories]
        for index, tree in enumerate(self._model.trees):
            if tree["first_joint"] > tree["first_dof"]:
                fields["root_pos"][:, index] -= self._model.dt * fields["dof_vel"][:, tree["first_dof"] :][:, :3]
        for name in ("root_quat", "dof_pos", "dof_vel"):
            fields[name].copy_(fields[f"last_{name}"])
        self._advance(1)
        found = [reading.clone() for reading in readings]
        for memory, before in zip(self.memories, kept, strict=True):
            memory.copy_(before)
        return found

    def ground_height(self, points: torch.Tensor) -> torch.Tensor:
        heights = points.new_empty(points.shape[:-1])
        if tracing := tracer():
            tracing.compute(self._find_heights, points, heights)
        else:
            self._find_heights(points, heights)
        return heights

    def _find_heights(self, points: torch.Tensor, heights: torch.Tensor) -> None:
        if count := heights.numel():
            self._engine.find_heights(
                points.data_ptr(), count, points.shape[-1], heights.data_ptr(), current_stream(self._device)
            )

    def rows_of(self, view: torch.Tensor) -> torch.Tensor:
        """The row of `memory` that holds each number of one environment of a view of it."""
        length = self.memory.stride(0)
        strides = [stride // length for stride in view.stride()[1:]]
        return torch.arange(len(self.memory)).as_strided(view.shape[1:], strides, int(view.storage_offset()) // length)

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Queues and optional state are cut to their used part, which is seldom any."""
        used = int(self.fields["queued_wait"].flatten(0, 1).any(0).sum())
        lacking = () if self.fields["controls"].shape[1] else ("controls", "activations")
        parts = {name: self.fields[name] for name in STATE | PARAMETERS if name not in lacking}
        parts |= {name: self.fields[name] for name in (*OPTIONAL_STATE, "has_force_sensor") if self.fields[name].any()}
        parts |= {name: self.fields[name][..., :used] for name in QUEUES if used}
        parts |= self.contact_filters.saved_forces()
        return {name: part.clone(memory_format=torch.contiguous_format) for name, part in parts.items()}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        if not isinstance(state, Mapping) or not state:
            raise VecrlError("The saved state is empty, or is not a dict. Pass what state_dict() returned.")
        places = {name: self.fields[name] for name in (*STATE, *PARAMETERS, *SAVED_WITH)}
        places |= (filtered := self.contact_filters.saved_forces())
        # A simulator that has not asked for a filtered force does not need it.
        state = {name: state[name] for name in state if name in filtered or not str(name).startswith(SAVED_PREFIX)}
        for name, saved in state.items():
            if name in QUEUES and torch.is_tensor(saved) and saved.ndim:
                places[name] = self.fields[name][..., : saved.shape[-1]]
            if name not in places or not torch.is_tensor(saved) or saved.shape != places[name].shape:
                raise VecrlError(f"The saved '{name}' does not fit. Load it into the same scene and number of envs.")
        for name in QUEUES:
            self.fields[name].zero_()
        sensed_forces = bool(self.fields["has_force_sensor"].any())
        for name in (name for name, other in SAVED_WITH.items() if other in state):
            first = torch.from_numpy(self._model.initial[self._model.layout.rows[name]])
            places[name].copy_(first.view(places[name].shape[1:]))
        for name, saved in state.items():
            places[name].copy_(saved)
        self.fields["needs_weights"].fill_(1)
        self.launch()
        if sensed_forces and not self.fields["has_force_sensor"].all():
            self.sense_forces()
        if "contact_force" in state:
            self._recover([force for name, force in filtered.items() if name not in state])


class ViewGuard:
    """Hands out views, and notices writes to them by their version counters, which needs no synchronisation."""

    def __init__(self) -> None:
        self._views: list[tuple[torch.Tensor, str]] = []
        self._versions: list[int] = []

    def guarded(self, source: torch.Tensor, complaint: str) -> torch.Tensor:
        with torch.inference_mode(False):
            view = source.data  # the same memory, with a version counter of its own
        self._views.append((view, complaint))
        self._versions.append(write_count(view))
        return view

    def check(self) -> None:
        for index, (view, complaint) in enumerate(self._views):
            if write_count(view) != self._versions[index]:
                self._versions[index] = write_count(view)
                raise VecrlError(complaint)
