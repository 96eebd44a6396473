"""Automatic domain randomisation (OpenAI 2019): each end of a range moves out while the policy copes with it.

Half of the episodes are drawn with one entry at one end of its range. Their return is compared with that of the other
half, so no task needs a threshold of its own. It is estimated from the reward per step and the rate of terminations,
since a run may be only a few episodes long.
"""

import math

import torch

from vecrl.env.ranges import operation_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.learn.collectives import Peers
from vecrl.learn.learner import Tensors

COPES, FAILS = 0.1, 0.25  # shortfalls of an end's return, as shares of the usual one
DEFAULT_WIDENING, STEPS_ACROSS = 4.0, 16  # the limits' width over the range's, and the moves from one to the other
LEAST_EPISODES, LEAST_ITERATIONS = 8, 10  # for a verdict, which also needs the steps of two whole episodes
STILL_LEARNING = 0.2  # a gain of this share since the last verdict; until then a policy fails everywhere alike
STEPS, REWARD, TERMINATIONS, EPISODES = range(4)


class AutoRandomize:
    """Ends are numbered 2 * entry for the lower, and one more for the upper."""

    def __init__(self, task: VecTask, peers: Peers) -> None:
        self._randomizer, self._peers, self._length = (
            runtime_of(task).randomizer,
            peers,
            task.settings.env.episode_length,
        )
        self._ranges, self._entries = self._randomizer.ranges, task.settings.randomize
        if not self._entries:
            raise VecrlError("train.auto_randomize needs entries under randomize, whose ranges it starts from.")
        self._randomizer.probes_ends = True
        ends = 2 * len(self._entries)
        self._sums = torch.zeros(3, task.num_envs, device=task.device)  # of the episode that an iteration began in
        self._goes_on = torch.ones_like(task.reset_buf)
        self._probed = torch.zeros(task.num_envs, dtype=torch.int64)
        self.state: Tensors = {
            "started": torch.full((task.num_envs,), -1),  # the iteration in which each episode was drawn
            "since": torch.zeros(ends, dtype=torch.int64),  # the first iteration that counts for each end
            "totals": torch.zeros(2, ends, 4, dtype=torch.float64),  # at the end, and inside the ranges
            "last_return": torch.zeros(ends, dtype=torch.float64),
        }

    def begin_iteration(self) -> None:
        self._sums.zero_()
        self._goes_on.fill_(True)
        self._probed = self._randomizer.probed_ends(self._randomizer.drawn_keys).cpu().long()

    def add(self, reward: torch.Tensor, terminated: torch.Tensor, truncated: torch.Tensor) -> None:
        """Part of each step."""
        self._sums += torch.stack([torch.ones_like(reward), reward, terminated.float()]) * self._goes_on
        self._goes_on &= ~(terminated | truncated)

    def end_iteration(self, iteration: int) -> None:
        started, since, totals, last_return = self.state.values()
        sums = torch.cat([self._sums.cpu(), (started == iteration - 1)[None]]).double()
        ends = torch.arange(len(since))[:, None]
        groups = torch.stack([self._probed == ends, (self._probed >= len(since)).expand(len(since), -1)])
        totals += self._peers.add_up((groups & (started >= since[:, None])).double() @ sums.T)
        started.masked_fill_(~self._goes_on.cpu(), iteration)
        has_evidence = (totals[:, :, EPISODES] >= LEAST_EPISODES) & (totals[:, :, STEPS] >= 2 * self._length)
        for end in (has_evidence.all(0) & (iteration - since >= LEAST_ITERATIONS)).nonzero()[:, 0].tolist():
            at_end, usual = map(self._expected_return, totals[:, end].tolist())
            if usual - at_end > FAILS * abs(usual):
                self._move(end, outwards=False)
            elif usual - at_end <= COPES * abs(usual) and usual - last_return[end] <= STILL_LEARNING * abs(usual):
                self._move(end, outwards=True)
            totals[:, end], since[end], last_return[end] = 0, iteration + 1, usual

    def load_state_dict(self, state: Tensors) -> None:
        """It is empty if the run has only now turned this on."""
        if state.keys() == self.state.keys():
            for name, tensor in self.state.items():
                tensor.copy_(state[name])

    def _expected_return(self, totals: list[float]) -> float:
        hazard = totals[TERMINATIONS] / totals[STEPS]
        length = (1 - (1 - hazard) ** self._length) / hazard if hazard else self._length
        return float(totals[REWARD] / totals[STEPS] * length)

    def _move(self, end: int, outwards: bool) -> None:
        name, is_upper = list(self._entries)[end // 2], bool(end % 2)
        entry = self._entries[name]
        operation, (low, high) = operation_of(name, entry)
        reach = (DEFAULT_WIDENING - 1) / 2 * (high - low)
        least, most = entry.limits or (low - reach, high + reach)
        step = math.copysign((most - least) / STEPS_ACROSS, 1 if outwards == is_upper else -1)
        # Inwards, an end stops at the nominal value, or else at the middle of the first range.
        nominal = {"scale": 1.0, "add": 0.0}.get(operation, math.nan)
        centre = nominal if low <= nominal <= high else (low + high) / 2
        now = self._ranges[name]
        for share in (1, 0.5, 0.25):
            if is_upper:
                bounds = now[0], max(min(now[1] + share * step, max(most, now[1])), min(centre, now[1]), now[0])
            else:
                bounds = min(max(now[0] + share * step, min(least, now[0])), max(centre, now[0]), now[1]), now[1]
            if self._randomizer.allows(name, bounds, keeps_margin=outwards and not entry.limits):
                self._ranges[name] = bounds
                return
