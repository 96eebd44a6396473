"""PPO alone, on an environment that costs nothing, beside rsl_rl with the same networks, batch and epochs."""

import contextlib
import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch

from vecrl.bench.figures import OURS, Figure, Request, in_turn, optional, per_second, ratio
from vecrl.config.settings import Precision, TrainSettings
from vecrl.learn.backprop import has_fast_bfloat16
from vecrl.learn.ppo import PPO
from vecrl.training.graphs import WARM_UPS, Replayed, recorder_for

# legged_gym's sizes and batch, with the networks that it gives flat ground.
NUM_ENVS, OBSERVATIONS, ACTIONS = 4096, 48, 12
SETTINGS = TrainSettings(
    rollout_steps=24, epochs=5, minibatches=4, actor_layers=(128, 64, 32), critic_layers=(128, 64, 32), activation="elu"
)
TIME_OUT_SHARE = 0.001


class FreeEnv:
    """Hands out the same random tensors at every step."""

    def __init__(self, num_envs: int, device: torch.device) -> None:
        self.observations = {group: torch.randn(num_envs, OBSERVATIONS, device=device) for group in ("actor", "critic")}
        self.reward = torch.randn(num_envs, device=device)
        self.truncated = torch.rand(num_envs, device=device) < TIME_OUT_SHARE
        self.terminated = torch.zeros_like(self.truncated)

    def step(self, _: torch.Tensor) -> Any:
        info = {"final_observations": self.observations}
        return self.observations, self.reward, self.terminated, self.truncated, info


def measure(request: Request) -> Iterator[Figure]:
    precisions: list[Precision] = ["float32", "bfloat16"] if has_fast_bfloat16(request.device) else ["float32"]
    for num_envs in request.num_envs or [NUM_ENVS]:
        env = FreeEnv(num_envs, request.device)
        iterations = {(OURS, precision): _ours(env, precision) for precision in precisions}
        for runners in optional("rsl_rl.runners", "rsl_rl is not installed, so it is not compared", '"rsl-rl-lib>=6"'):
            iterations |= {("rsl_rl", precision): _theirs(runners, env, precision) for precision in precisions}
        samples = num_envs * SETTINGS.rollout_steps
        timers = {key: partial(per_second, samples, iterate, request.device) for key, iterate in iterations.items()}
        best: dict[str, Figure] = {}
        for (name, precision), speeds in in_turn(timers, request.repeats).items():
            yield (figure := Figure(f"{name}, {precision}", "steps/s", speeds, num_envs))
            best[name] = max(best.get(name, figure), figure, key=lambda each: each.median)
        if "rsl_rl" in best:
            yield ratio(
                "vecrl over rsl_rl, each at its best precision", best[OURS].samples, best["rsl_rl"].samples, num_envs
            )


def _ours(env: FreeEnv, precision: Precision) -> Callable[[], object]:
    learner = PPO(env.observations, ACTIONS, replace(SETTINGS, precision=precision), seed=0)
    device, owners = env.reward.device, (learner,)
    collect = Replayed("rollout", lambda: learner.collect(env), recorder_for(device), learner.collecting, owners)
    update = Replayed("update", learner.update, recorder_for(device), learner.updating, owners)

    def iterate() -> object:
        collect()
        return update()

    for _ in range(WARM_UPS + 2 if update.may_replay else 0):
        iterate()
    return iterate


def _theirs(runners: Any, env: FreeEnv, precision: Precision) -> Callable[[], object]:
    from tensordict import TensorDict

    num_envs, device = len(env.reward), env.reward.device
    observations = TensorDict(env.observations, [num_envs])
    their_env = SimpleNamespace(
        num_envs=num_envs,
        num_actions=ACTIONS,
        device=device,
        cfg={},
        get_observations=lambda: observations,
        step=lambda _: (observations, env.reward, env.truncated, {"time_outs": env.truncated}),
    )
    network = {"class_name": "MLPModel", "activation": SETTINGS.activation, "obs_normalization": True}
    noise = {"class_name": "GaussianDistribution", "std_type": "log"}
    config = {
        "num_steps_per_env": SETTINGS.rollout_steps,
        "obs_groups": {"actor": ["actor"], "critic": ["critic"]},
        "check_for_nan": False,  # ours is the task's work, and is not timed here either
        "actor": network | {"hidden_dims": SETTINGS.actor_layers, "distribution_cfg": noise},
        "critic": network | {"hidden_dims": SETTINGS.critic_layers},
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": SETTINGS.epochs,
            "num_mini_batches": SETTINGS.minibatches,
            "use_clipped_value_loss": False,
            "use_mixed_precision": precision == "bfloat16",
        },
    }
    with contextlib.redirect_stdout(io.StringIO()):  # it prints its networks
        runner = runners.OnPolicyRunner(their_env, config, log_dir=None, device=str(device))
    return lambda: runner.learn(1)
