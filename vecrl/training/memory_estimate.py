"""How much memory training takes."""

import itertools

import torch

from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import TooManyEnvsError, VecrlError
from vecrl.learn.cpu import MOST_SHARDS, SHARD_ROWS
from vecrl.sim.capacity import check_memory, free_bytes

FLOAT_BYTES = 4
# The weights, their gradient, the optimiser's state, the last sound state, and what a save copies.
PARAMETER_COPIES = 20
COPIES_IN_A_SAVE = 3


def check_training_memory(task: VecTask, num_envs: int, rl_device: torch.device) -> None:
    """For `num_envs` environments like those of `task`, which may have fewer."""
    train = task.settings.train
    actor, critic = (runtime_of(task).observations.width(group) for group in LEARNER_GROUPS)
    # The rollout, the normalised batch, a normaliser's temporaries, and a minibatch's activations and gradients.
    per_sample = 3 * actor + 4 * critic + 4 * task.num_actions + 16
    per_sample += (actor + critic + 2 * sum(train.actor_layers + train.critic_layers)) // train.minibatches
    per_sample += (train.gru_size or 0) * (4 + 16 // train.minibatches)
    if train.algorithm == "sac":  # it draws two rows for a sample, and autograd keeps five networks' activations
        per_sample = 6 * (actor + critic + task.num_actions)
        per_sample += 10 * (sum(train.actor_layers + train.critic_layers) + train.sac.bins) // train.minibatches
        per_sample += train.epochs * (16 + 10 * train.sac.return_steps)  # while it draws their indices
        per_sample += (rl_device.type == "cuda") * train.sac.bins**2 // train.minibatches
    needs = {task.device: runtime_of(task).bytes_each + FLOAT_BYTES * 6 * (actor + critic)}
    needs[rl_device] = needs.get(rl_device, 0) + FLOAT_BYTES * train.rollout_steps * per_sample
    if buffer := _buffer_bytes(task):
        _check_buffer(task, num_envs * buffer, rl_device)
        needs[rl_device] += buffer
    for device, bytes_each in needs.items():
        held = task.sim.core.bytes_each * task.num_envs * (device == task.device)
        if device == rl_device:
            held -= _check_networks(task, actor, critic, num_envs, rl_device)
            _check_one_rollout(train.rollout_steps, bytes_each, free_bytes(device) + held)
        check_memory(device, num_envs, bytes_each, held)


def describe_buffer(task: VecTask, device: torch.device) -> str:
    """A line about the replay buffer that training will take, if it takes one."""
    steps, size = task.settings.train.sac.buffer_steps, task.num_envs * _buffer_bytes(task)
    where = f"{size / 2**20:,.0f} MiB on {device}, and once in the run's folder"
    return f"Replay buffer: {steps:,} steps of {task.num_envs:,} environments, {where}" if size else ""


def _buffer_bytes(task: VecTask) -> int:
    """For each environment."""
    train, width = task.settings.train, sum(map(runtime_of(task).observations.width, LEARNER_GROUPS))
    return (train.algorithm == "sac") * FLOAT_BYTES * train.sac.buffer_steps * (width + task.num_actions + 2)


def _check_buffer(task: VecTask, size: int, device: torch.device) -> None:
    host = torch.device("cpu")
    for place, needed in ({device: size} | {host: size * (COPIES_IN_A_SAVE + (device == host))}).items():
        if needed > (free := free_bytes(place)):
            raise TooManyEnvsError(
                f"The replay buffer takes {size / 2**30:,.1f} GiB. To hold it and to save it, {place} needs "
                f"{needed / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB is free. Lower train.sac.buffer_steps, now "
                f"{task.settings.train.sac.buffer_steps:,}, or --num_envs."
            )


def _check_networks(task: VecTask, actor: int, critic: int, num_envs: int, device: torch.device) -> int:
    """Returns the bytes that they take."""
    train = task.settings.train
    memory = train.gru_size or 0
    counts = {
        "actor_layers": _weights(actor + memory, *train.actor_layers, task.num_actions),
        "critic_layers": _weights(critic + memory, *train.critic_layers, 1),
        "gru_size": 3 * memory * (actor + memory),
    }
    shards = min(num_envs * train.rollout_steps // (train.minibatches * SHARD_ROWS), MOST_SHARDS)
    copies = PARAMETER_COPIES + shards * (device.type == "cpu" and not memory)  # each shard has its own gradient
    needed, free = FLOAT_BYTES * copies * sum(counts.values()), free_bytes(device)
    if needed > free:
        largest = max(counts, key=counts.__getitem__)
        raise VecrlError(
            f"The networks have {sum(counts.values()):,} weights, most of them from train.{largest}. Training them "
            f"needs about {needed // 2**30:,} GiB on {device}, and {free / 2**30:,.1f} GiB is free. Lower that setting."
        )
    return needed


def _check_one_rollout(steps: int, needed: int, free: float) -> None:
    if needed > free:
        raise VecrlError(
            f"With train.rollout_steps={steps}, one environment's rollout needs about {needed // 2**30:,} GiB, and "
            f"{free / 2**30:,.1f} GiB is free. Lower that setting, or observe less."
        )


def _weights(*sizes: int) -> int:
    return sum(inputs * outputs for inputs, outputs in itertools.pairwise(sizes))
