"""The simulator: many copies of a scene, stepped together on one device."""

from collections.abc import Callable, Mapping

import torch

from vecrl.compute.pool import usable_cores
from vecrl.errors import VecrlError, suggest
from vecrl.sim.actor import Actor
from vecrl.sim.core import Core
from vecrl.sim.devices import default_device, resolve_device
from vecrl.sim.rows import ActorRows
from vecrl.sim.scene import Scene
from vecrl.sim.selection import Envs
from vecrl.sim.writes import Values, as_floats
from vecrl.support import checks

MAX_THREADS = 1024
MAX_STEPS = 10**9  # the kernel counts them in 32 bits


def check_threads(given: int) -> int:
    if (threads := checks.integer("num_threads", given, at_least=1)) > MAX_THREADS:
        raise VecrlError(f"num_threads is {threads:,}. Use at most {MAX_THREADS:,}; one for each core is best.")
    return threads


class Sim:
    """With no `device`, a usable GPU is taken if there is one. `num_threads` is for CPUs, and defaults to all cores.

    `debug` checks every index in the kernel, which is far slower.
    """

    def __init__(
        self,
        scene: Scene,
        num_envs: int = 1,
        device: str | torch.device | None = None,
        num_threads: int | None = None,
        *,
        debug: bool = False,
    ) -> None:
        if not isinstance(scene, Scene):
            raise VecrlError(f"Sim needs a vecrl.Scene, not {scene!r}.")
        num_envs = checks.integer("num_envs", num_envs, at_least=1)
        device = default_device()[0] if device is None else resolve_device(device)
        threads = usable_cores() if num_threads is None else check_threads(num_threads)
        with torch.inference_mode(False):
            self.core = Core(scene.blueprint.copy(), num_envs, device, threads, checks.flag("debug", debug))
            self._actors = {name: Actor(ActorRows(self.core, name)) for name in scene.blueprint.actors}

    @property
    def num_envs(self) -> int:
        return self.core.num_envs

    @property
    def device(self) -> torch.device:
        return self.core.device

    @property
    def dt(self) -> float:
        return self.core.model.dt

    @property
    def actor_names(self) -> list[str]:
        return list(self._actors)

    def actor(self, name: str) -> Actor:
        if not isinstance(name, str) or name not in self._actors:
            raise VecrlError(f"There is no actor {name!r}. {suggest(name, self._actors)}")
        return self._actors[name]

    def step(self, steps: int = 1, *, before_each: Callable[[], None] | None = None) -> None:
        """Takes `steps` steps of `dt`, over which forces are averaged. Without `before_each` it is one launch."""
        steps = checks.integer("sim.step: steps", steps, at_least=1)
        if steps > MAX_STEPS:
            raise VecrlError(f"sim.step: steps is {steps:,}. Take at most {MAX_STEPS:,} in one call.")
        for earlier_steps in range(steps if before_each else 1):
            if before_each:
                before_each()
            self.core.check_without_waiting()
            self.core.backend(1 if before_each else steps, earlier_steps)
            self.core.update_sensors()
        self.core.alerts.collect()

    def ground_height(self, points: Values) -> torch.Tensor:
        """Takes (..., 2) points and gives the top of the ground there; or (..., 3), and the surface under each.

        For a buried point that is the surface above it. Where there is no ground, it is 10 m below the lowest.
        """
        what = "sim.ground_height: points"
        if not (self.core.model.floors or self.core.model.terrain or self.core.model.scenery):
            raise VecrlError("sim.ground_height: the scene has no ground. Add one, such as with scene.add_ground().")
        tensor = as_floats(what, points, self.core.device)
        if tensor.shape[-1:] not in ((2,), (3,)):
            raise VecrlError(f"{what} has shape {tuple(tensor.shape)}. Its last size must be 2 or 3.")
        return self.core.table.ground_height(tensor.contiguous())

    def reset(self, envs: Envs = None) -> None:
        """Returns every actor to its place in the scene, and clears targets and forces. Parameters stay."""
        call = self.core.begin("sim.reset", envs)
        self.core.table.contact_filters.clear(call.envs)
        self.core.commit(call, "needs_reset")
        self.core.update_sensors()

    def check(self) -> None:
        """Waits for a GPU, and raises any error that it has found. Otherwise those surface a few calls late."""
        self.core.guard.check()
        self.core.device_checks.raise_failures(wait=True)
        self.core.alerts.report(wait=True)

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Returns a copy of the state and parameters of every environment."""
        self.core.check_without_waiting()
        return self.core.table.state_dict()

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        """Takes what `state_dict` gave on any device, for the same scene and number of environments."""
        self.core.check_without_waiting()
        self.core.table.load_state_dict(state)
        self.core.update_sensors()
