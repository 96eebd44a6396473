"""Rough ground in kinds and levels, and a curriculum that moves each robot to the level that it can just cross."""

from collections.abc import Mapping

import numpy as np
import torch

from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.env.terms import Metrics
from vecrl.errors import VecrlError, suggest
from vecrl.locomotion import tiles
from vecrl.sim.actor import Actor
from vecrl.sim.scene import Scene
from vecrl.support import checks

LEVELS = 10
TILE = tiles.SAMPLES * tiles.CELL
CROSSED = tiles.OBSTACLES + 0.6  # m from a tile's middle, where the hind feet are past the last obstacle too


class Terrain:
    """Create it in `create_scene`. `kinds` gives each kind of tile its share of the environments.

    With no `curriculum`, the environments of a kind are spread evenly over its levels, and stay there.
    """

    def __init__(self, task: VecTask, scene: Scene, kinds: Mapping[str, float], *, curriculum: bool) -> None:
        for kind, share in kinds.items():
            if kind not in tiles.KINDS:
                raise VecrlError(f"There is no kind of terrain '{kind}'. {suggest(kind, tiles.KINDS)}")
            checks.number(f"The share of '{kind}'", share, at_least=0)
        self._shares = {kind: share for kind, share in kinds.items() if share}
        if not self._shares:
            raise VecrlError(f"The terrain needs a kind with a share above zero, from: {', '.join(tiles.KINDS)}.")
        self._task = task
        self._curriculum = curriculum
        random = np.random.default_rng(task.settings.seed)
        grid = [[tiles.KINDS[kind](level / (LEVELS - 1), random) for level in range(LEVELS)] for kind in self._shares]
        self._middle_heights = [[tile[tiles.SAMPLES // 2, tiles.SAMPLES // 2] for tile in row] for row in grid]
        # A margin keeps the feet of a robot that has crossed an outer tile on the ground.
        scene.add_height_field(np.pad(np.block(grid), 10), tiles.CELL, max_slope=tiles.MAX_SLOPE)

    def setup(self, robot: Actor) -> None:
        """Call in `setup`."""
        task, self._robot = self._task, robot
        envs = torch.arange(task.num_envs, device=task.device)
        shares = torch.tensor(list(self._shares.values()), dtype=torch.float64, device=task.device)
        self._kind = torch.bucketize((envs + 0.5) / task.num_envs, shares.cumsum(0) / shares.sum())
        self._floors = torch.tensor(self._middle_heights, dtype=torch.float32, device=task.device)[self._kind]
        self._middle = task.add_state("tile_middle", 2, reset=None)
        self._outcome = task.add_state("tile_outcome", reset=None)  # +1, 0 or -1 levels, if the episode ended now
        self.level = task.add_state("terrain_level", reset=None, dtype=torch.int64)
        self.level.copy_(envs % (2 if self._curriculum else LEVELS))
        register(task, self)

    def place_at(self, x: float, y: float) -> str:
        """Such as "stairs_up, level 6". Beyond the tiles it is empty."""
        kind, level = x / TILE + len(self._shares) / 2, y / TILE + LEVELS / 2
        is_on_tile = 0 <= kind < len(self._shares) and 0 <= level < LEVELS
        return f"{list(self._shares)[int(kind)]}, level {int(level)}" if is_on_tile else ""

    def reset(self, envs: torch.Tensor) -> torch.Tensor:
        """Call in `reset_envs`. Returns (envs, 3): the ground in the middle of each environment's tile."""
        if self._curriculum:
            level = (self.level + self._outcome.long() * envs).clamp_min(0)
            # One that beats the top level starts anywhere, so that the easy ones are not forgotten.
            torch.where(level < LEVELS, level, self._task.random.integers(0, LEVELS), out=self.level)
        self._outcome.masked_fill_(envs, 0)
        tile = torch.stack([self._kind - (len(self._shares) - 1) / 2, self.level - (LEVELS - 1) / 2], dim=1)
        self._middle.copy_(TILE * tile)
        return torch.cat([self._middle, self._floors.gather(1, self.level[:, None])], dim=1)

    def update(self, trying: torch.Tensor) -> None:
        """Call in `post_physics_step`. It ends the episodes of robots that have crossed their tiles.

        Only those that are `trying` to, an (envs,) bool, are judged.
        """
        crossed = (self._robot.root_pos[:, :2] - self._middle).abs().amax(1) > CROSSED
        self._outcome.copy_(trying * (2 * crossed - 1))
        self._task.reset_idx(crossed)

    def metrics(self) -> Metrics:
        """Success by kind; and each kind's mean level under a curriculum, or else success by level too."""
        success, judged = (self._outcome > 0) & ~self._task.terminated, self._task.reset_buf & (self._outcome != 0)
        metrics = {"success": (success, judged)}
        for index, kind in enumerate(self._shares):
            of_kind = self._kind == index
            metrics[f"success/{kind}"] = success, judged & of_kind
            if self._curriculum:
                metrics[f"level/{kind}"] = self.level, of_kind
            else:
                metrics |= {
                    f"success/{kind}/{n}": (success, judged & of_kind & (self.level == n)) for n in range(LEVELS)
                }
        return metrics
