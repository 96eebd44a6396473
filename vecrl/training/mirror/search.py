"""Looks for the mirror under which a task's joints, rewards, terminations and observations all agree.

The model says how to mirror the simulator. Most of a task's own state then follows by itself, as the twin steps. What
a reset draws, such as a command, does not: for that, and for the clock, guesses are tried until the two sides agree.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import torch

from vecrl.env.observations import LEARNER_GROUPS, Slot, columns_of
from vecrl.env.parts import commands_of, gaits_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.learn.symmetry import Mirror, Mirrors
from vecrl.robots.mirror import NotSymmetricError
from vecrl.training.mirror.matching import Comparison, compare, find_partners
from vecrl.training.mirror.state import AXIS, POINT, QUATERNION
from vecrl.training.mirror.twin import ENVS, JOINT_COLUMNS, STEPS, Guess, Results, Twin, twin_of

TOLERANCE = 0.15  # of a column's error; see `Comparison`
NEGLIGIBLE = 0.02
SEARCH_STEPS, SWEEPS = 2, 3
LONGEST_HALF_PERIOD = 100  # control steps, of a clock that is the task's own
FEW_COLUMNS = 8  # up to which each is tried on its own
LEAST_SAMPLES = 50
VELOCITY_COMMAND = (1.0, -1.0, -1.0)
TOTAL = "total_reward"
KINDS = {
    "joints": "the joint '{}' does not move as its partner does",
    "rewards": "the reward '{}' differs between the two sides",
    "terminations": "the termination '{}' differs between the two sides",
    "observations": "the observation '{}' has no mirror image among the observations",
}


class Finding(NamedTuple):
    mirrors: Mirrors
    unchecked: dict[str, list[str]]  # the terms that never varied, by their kind


def find_mirrors(task: VecTask) -> Finding:
    """Raises NotSymmetricError."""
    with twin_of(task) as twin:
        search = _Search(twin, task)
        comparisons = search.run()
        terms = search.terms
    unchecked = {}
    for kind in ("rewards", "observations"):
        varied = set(itertools.compress(terms[kind], comparisons[kind].has_varied.tolist()))
        unchecked[kind] = [term for term in dict.fromkeys(terms[kind]) if term not in varied | search.idle]
    seen = [
        _of_group(task, group, terms["observations"], comparisons["observations"].mirror) for group in LEARNER_GROUPS
    ]
    return Finding(Mirrors(seen[0], seen[1], twin.actions), unchecked)


class _Search:
    def __init__(self, twin: Twin, task: VecTask) -> None:
        self._twin, model = twin, twin.model
        self._dofs = Mirror(torch.tensor(model.dofs), torch.tensor(model.signs, dtype=torch.float32))
        self._offsets = torch.tensor(model.offsets, dtype=torch.float32)
        self.terms = {
            "joints": twin.robot.dof_names * len(JOINT_COLUMNS),
            "rewards": [*task.reward_weights, TOTAL],
            "terminations": twin.causes,
            "observations": runtime_of(twin.task).observations.term_of_each,
        }
        may_change = runtime_of(task).defines("update_curriculum")
        self.idle = {TOTAL, *(name for name, weight in task.reward_weights.items() if not weight and not may_change)}
        self._own = self._centred(twin.results)
        other = self._centred(twin.replay(None, other_draws=True))
        # Some columns are noisy in every step. The rest show where a rare draw, such as a push, was made.
        changes = [(first - second).abs() for first, second in zip(self._own, other, strict=True)]
        self._is_noisy = [(change[0] > 0).float().mean(0) > 0.5 for change in changes]
        self._noise = [change.mean((0, 1)) * noisy for change, noisy in zip(changes, self._is_noisy, strict=True)]
        self._is_sound = self._without_draws(self._own, other)

    def run(self) -> dict[str, Comparison]:
        guess = self._improved(self._first_guess())
        comparisons = self._check(guess)
        may_be_the_clock = self._fault(comparisons) and comparisons["joints"].errors.max() <= TOLERANCE
        if may_be_the_clock and (other := self._with_own_clock(guess)) != guess.steps_ahead:
            again = self._check(self._improved(guess._replace(steps_ahead=other)))
            comparisons = comparisons if self._fault(again) else again
        if fault := self._fault(comparisons):
            raise NotSymmetricError(fault)
        return comparisons

    def _first_guess(self) -> Guess:
        tensors, buffers = {}, runtime_of(self._twin.task).buffers.tensors
        if (commands := commands_of(self._twin.task)) and len(commands.axes) == len(VELOCITY_COMMAND):
            names = [name for name, each in buffers.items() if each is commands.value or each is commands.followed]
            tensors = dict.fromkeys(names, Mirror(torch.arange(3), torch.tensor(VELOCITY_COMMAND)))
        return Guess(tensors, self._clock_shifts()[0])

    def _clock_shifts(self) -> list[int]:
        task = self._twin.task
        return [*(round(gait.period / task.dt / 2) for gait in gaits_of(task)), 0]

    def _improved(self, guess: Guess) -> Guess:
        """Changes one thing at a time, and keeps each change that helps."""
        least = self._cost(guess)
        for _ in range(SWEEPS):
            before = guess
            for name, option in self._options():
                if least < NEGLIGIBLE:
                    return guess
                if isinstance(option, int):
                    other = guess._replace(steps_ahead=option)
                else:
                    other = guess._replace(tensors={**guess.tensors, name: _then(guess.tensors.get(name), option)})
                if (cost := self._cost(other)) < least - NEGLIGIBLE:
                    guess, least = other, cost
            if guess is before:
                break
        return guess

    def _options(self) -> Iterator[tuple[str, Mirror | int]]:
        yield from (("", shift) for shift in self._clock_shifts())
        for name, start in self._twin.start.items():
            values = start.cpu().view(ENVS, start[0].numel()).float()
            if name != "progress_buf" and (values != values[:1]).any():
                has_both_signs = (values > 0).any(0) & (values < 0).any(0)
                for mirror in self._mirrors_of_width(values.shape[1]):
                    is_alone = mirror.partners == torch.arange(values.shape[1])
                    if not (is_alone & (mirror.signs < 0) & ~has_both_signs & values.any(0)).any():
                        yield name, mirror

    def _mirrors_of_width(self, width: int) -> Iterator[Mirror]:
        """What a row of that many numbers may hold: joints, actions, feet, vectors, or a stack of one of those."""
        vectors = [Mirror(torch.arange(len(each)), torch.tensor(each)) for each in (POINT, AXIS, QUATERNION)]
        units = [self._dofs, self._dofs.unsigned(), self._twin.actions, *vectors]
        for gait in gaits_of(self._twin.task):
            feet = gait.feet.tolist()
            if sorted(images := [self._twin.model.links[foot] for foot in feet]) == sorted(feet):
                partners = torch.tensor([feet.index(image) for image in images])
                points = (3 * partners[:, None] + torch.arange(3)).flatten(), torch.tensor(POINT * len(feet))
                units += [Mirror(partners, torch.ones(len(feet))), Mirror(*points)]
        yield from (Mirror.joined(*[unit] * (width // size)) for unit in units if not width % (size := len(unit.signs)))
        for first, second in itertools.combinations_with_replacement(range(width * (width <= FEW_COLUMNS)), 2):
            partners, signs = Mirror.identity(width)
            partners[first], partners[second], signs[first] = second, first, -1 if first == second else 1
            if first == second or width <= FEW_COLUMNS // 2:
                yield Mirror(partners, signs)

    def _with_own_clock(self, guess: Guess) -> int:
        """The best shift, for a task that makes a clock of its own from `progress_buf`."""
        costs = {shift: self._cost(guess._replace(steps_ahead=shift)) for shift in (guess.steps_ahead, 3, 7)}
        if max(costs.values()) - min(costs.values()) > TOLERANCE:
            costs |= {shift: self._cost(guess._replace(steps_ahead=shift)) for shift in range(LONGEST_HALF_PERIOD)}
            return min(costs, key=costs.__getitem__)
        return guess.steps_ahead

    def _cost(self, guess: Guess) -> float:
        image = self._centred(self._twin.replay(guess, SEARCH_STEPS))
        comparisons = self._compare(image, self._is_sound[:SEARCH_STEPS], first_step=0)
        return sum(float((each.errors - NEGLIGIBLE).clamp(0, 2).sum()) for each in comparisons.values())

    def _check(self, guess: Guess) -> dict[str, Comparison]:
        """The first step is left out, since it may read what the task kept from before."""
        image, other = (self._centred(self._twin.replay(guess, STEPS, other_draws)) for other_draws in (False, True))
        return self._compare(image, self._is_sound & self._without_draws(image, other), first_step=1)

    def _compare(self, image: Results, is_sound: torch.Tensor, first_step: int) -> dict[str, Comparison]:
        if is_sound[first_step:].sum() < LEAST_SAMPLES:
            raise NotSymmetricError("nearly every trial step drew random numbers or blew up, so none can be compared")
        comparisons = {}
        for (kind, terms), *tables, noise in zip(self.terms.items(), self._own, image, self._noise, strict=False):
            own, other = (table[first_step : len(is_sound)][is_sound[first_step:]] for table in tables)
            if kind == "joints":
                mirror = Mirror.joined(*[self._dofs] * len(JOINT_COLUMNS))
                groups = [name for name in JOINT_COLUMNS for _ in self._offsets]
            else:
                mirror, groups = find_partners(own, other, terms, signed=kind == "observations"), terms
            if terms:
                comparisons[kind] = compare(own, other, groups, mirror, noise)
        is_idle = torch.tensor([name in self.idle - {TOTAL} for name in self.terms["rewards"]])
        comparisons["rewards"].errors.masked_fill_(is_idle, 0)
        return comparisons

    def _fault(self, comparisons: dict[str, Comparison]) -> str:
        for kind, each in comparisons.items():
            errors = each.errors.nan_to_num(torch.inf)
            if kind == "rewards" and errors[:-1].max() > TOLERANCE:  # a term says more than the total
                errors = errors[:-1]
            if errors.max() > TOLERANCE:
                return KINDS[kind].format(self.terms[kind][int(errors.argmax())])
        return ""

    def _without_draws(self, first: Results, second: Results) -> torch.Tensor:
        """(steps, envs): whether two replays with other random numbers have agreed so far."""
        differs = [((a != b) & ~noisy).any(2) for a, b, noisy in zip(first, second, self._is_noisy, strict=True)]
        return (torch.stack(differs).any(0) | first.faults.any(2)).cumsum(0) == 0

    def _centred(self, results: Results) -> Results:
        """Positions count from a pose that is its own mirror image."""
        centre = torch.cat([self._offsets / 2 * (name in ("dof_targets", "dof_pos")) for name in JOINT_COLUMNS])
        return results._replace(joints=results.joints - centre)


def _then(first: Mirror | None, second: Mirror) -> Mirror:
    return second if first is None else Mirror(first.partners[second.partners], second(first.signs))


def _of_group(task: VecTask, group: str, terms: list[str], mirror: Mirror) -> Mirror:
    """From the mirror of the terms' numbers, that of a group's columns, with their histories."""
    slots: dict[str, Slot] = {slot.name: slot for slot in runtime_of(task).observations.layout[group]}
    columns, settings = columns_of(list(slots.values())), task.settings.observations
    starts = {name: terms.index(name) for name in dict.fromkeys(terms)}
    scales = {name: settings[name].scale if name in settings else 1.0 for name in starts}
    partners, signs, numbers = [], [], list(zip(mirror.partners.tolist(), mirror.signs.tolist(), strict=True))
    for name, size, history in slots.values():
        for age, place in itertools.product(range(history), range(size)):
            partner, sign = numbers[starts[name] + place]
            other = terms[partner]
            if other not in slots or (slots[other].history, scales[other]) != (history, scales[name]):
                raise NotSymmetricError(
                    f"the observations '{name}' and '{other}' mirror each other, but differ in groups, scale or history"
                )
            partners.append(columns[other].start + age * slots[other].size + partner - starts[other])
            signs.append(sign)
    return Mirror(torch.tensor(partners), torch.tensor(signs))
