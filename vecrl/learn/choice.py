"""The learner, and the networks, that `train.algorithm` stands for."""

from vecrl.config.settings import Settings, TrainSettings
from vecrl.errors import VecrlError
from vecrl.learn.collectives import Peers
from vecrl.learn.learner import Learner
from vecrl.learn.networks import ActorCritic, Create
from vecrl.learn.policy import Networks
from vecrl.learn.ppo import PPO
from vecrl.learn.rollout import Observations
from vecrl.learn.sac.learner import SAC
from vecrl.learn.sac.networks import SoftNetworks


def new_learner(
    observations: Observations, num_actions: int, settings: Settings, peers: Peers, create: Create
) -> Learner:
    if settings.train.algorithm != "sac":
        return PPO(observations, num_actions, settings.train, settings.seed, peers, create)
    for role, outputs in {"actor": num_actions, "critic": 1}.items():
        if create(role, observations[role].shape[1], outputs) is not None:
            raise VecrlError(f"The task has its own {role}, and SAC trains only its own networks. Train with PPO.")
    return SAC(observations, num_actions, settings.train, settings.seed, settings.env.clip_actions, peers)


def blank_networks(
    actor_size: int, critic_size: int, num_actions: int, train: TrainSettings, create: Create
) -> Networks:
    """For saved ones to be loaded into."""
    if train.algorithm == "sac":
        return SoftNetworks(actor_size, critic_size, num_actions, train, 0)
    return ActorCritic(actor_size, critic_size, num_actions, train, 0, create)
