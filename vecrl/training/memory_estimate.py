"""How much memory training takes."""

import torch

from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.task import VecTask, runtime_of
from vecrl.sim.capacity import check_memory

FLOAT_BYTES = 4


def check_training_memory(task: VecTask, num_envs: int, rl_device: torch.device) -> None:
    """For `num_envs` environments like those of `task`, which may have fewer."""
    train = task.settings.train
    actor, critic = (runtime_of(task).observations.width(group) for group in LEARNER_GROUPS)
    # The rollout, the normalised batch, a normaliser's temporaries, and a minibatch's activations and gradients.
    per_sample = 3 * actor + 4 * critic + 4 * task.num_actions + 16
    per_sample += (actor + critic + 2 * sum(train.actor_layers + train.critic_layers)) // train.minibatches
    per_sample += (train.gru_size or 0) * (4 + 16 // train.minibatches)
    needs = {task.device: runtime_of(task).bytes_each + FLOAT_BYTES * 6 * (actor + critic)}
    needs[rl_device] = needs.get(rl_device, 0) + FLOAT_BYTES * train.rollout_steps * per_sample
    for device, bytes_each in needs.items():
        held = task.sim.core.bytes_each * task.num_envs * (device == task.device)
        check_memory(device, num_envs, bytes_each, held)
