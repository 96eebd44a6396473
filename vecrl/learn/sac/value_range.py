"""The range of values that the critics' bins cover. It grows with what the policy earns, so no task need state it."""

import torch

from vecrl.learn.collectives import Peers

MARGIN = 0.1  # of the range that was seen, at each end
YIELDING = 0.2  # of the way to the critics' extremes, in each iteration
LEAST_WIDTH = 1e-6


class ValueRange:
    def __init__(self, num_envs: int, gamma: float, device: torch.device) -> None:
        self._gamma, self._signs = gamma, torch.tensor([1.0, -1.0], device=device)
        # The greatest discounted sum over any run of steps up to now, and the negated least (Kadane's algorithm).
        self.running = torch.zeros(num_envs, 2, device=device)
        self.seen = torch.zeros(2, device=device)
        self.rewards = torch.zeros(2, device=device)  # the same extremes, of single steps that ended nothing

    def add(self, rewards: torch.Tensor, terminated: torch.Tensor, peers: Peers) -> None:
        """Each is (steps, envs)."""
        seen = self.seen.clone()
        signed, go_on = rewards[..., None] * self._signs, ~terminated[..., None]
        self.rewards.copy_(peers.average(torch.maximum(self.rewards, (signed * go_on).amax((0, 1)))))
        for reward, goes_on in zip(signed, go_on, strict=True):
            self.running.mul_(self._gamma).add_(reward).clamp_min_(0)
            torch.maximum(seen, self.running.amax(0), out=seen)
            self.running.mul_(goes_on)
        self.seen.copy_(peers.average(seen))

    def follow(self, places: torch.Tensor, peers: Peers) -> None:
        """Takes values that the critics expect, from 0 at the first bin to 1 at the last.

        What would follow a time-out is never seen, and may be worth more than any episode. So the range also gives way
        to the critics, as far as rewards of the size seen so far could ever add up to.
        """
        values = ((self.lowest() + places) * self.width())[:, None] * self._signs
        wanted = peers.average(values.amax(0)).clamp(
            self.seen, torch.maximum(self.seen, self.rewards / (1 - self._gamma))
        )
        self.seen.lerp_(wanted, YIELDING)

    def width(self) -> torch.Tensor:
        return self.seen.sum().clamp_min(LEAST_WIDTH) * (1 + 2 * MARGIN)

    def lowest(self) -> torch.Tensor:
        """In widths."""
        return -self.seen[1] / self.width() - MARGIN / (1 + 2 * MARGIN)
