"""Starts a run's networks from another run's, matching inputs by term, history slot and joint name."""

import contextlib
import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from vecrl.assets.description import Asset
from vecrl.assets.world import World
from vecrl.compute.reads import write_count
from vecrl.config.convert import convert, plain
from vecrl.config.settings import TrainSettings
from vecrl.env.carried import trained_settings
from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.runtime import Donor
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, abridged
from vecrl.learn.learner import section
from vecrl.learn.networks import SHAPING, ActorCritic
from vecrl.learn.ppo import PPO
from vecrl.learn.sac.networks import SAC_SHAPING
from vecrl.runs.checkpoint import Checkpoint, TaskLayout
from vecrl.runs.loader import layout_of, unfit_networks
from vecrl.support import checks
from vecrl.training.action_map import ActionMap
from vecrl.training.training import Training

# The critic's normalisers keep the weight of this many samples, so that they soon follow a new task. The actor's keeps
# all of its weight, since moving it would change the policy.
INHERITED_SAMPLES = 100_000
LEAST_VARIANCE = 0.01  # of a new input, which may not have varied yet
# A term with a number for each joint is matched by joint name, if its own name has one of these words.
PER_JOINT = ("dof", "joint", "torque", "target")
MEANINGS = ("robot", "default_pose", "action_scale", "stiffness", "damping", "gait_period", "gait_slowdown")

Input = tuple[str, int, str]  # a term, how many steps old, and a joint's name or else a place in the term


def shaping_settings(donor: Checkpoint) -> dict[str, Any]:
    """The overrides that give new networks the donor's shape."""
    saved = plain(TrainSettings()) | donor.header.settings.get("train", {})
    shaping = {f"train.{name}": saved[name] for name in SHAPING}
    if saved["algorithm"] != "sac":
        return shaping
    own = {f"train.sac.{name}": saved["sac"][name] for name in SAC_SHAPING}
    return shaping | own | {"train.algorithm": "sac", "train.initial_noise": saved["initial_noise"]}


def as_donor(run: Checkpoint) -> Donor:
    older = {name.removeprefix("cfg."): value for name, value in run.header.curriculum.items() if "." in name}
    older.pop("action_scale", None)  # a curriculum could not change it then
    cfg = run.header.settings.get("task", {}) | older | plain(trained_settings(section(run.tensors, "carried")))
    return Donor([model for model in run.header.models.values() if isinstance(model, Asset)], cfg)


@torch.no_grad()
def transfer(donor: Checkpoint, task: VecTask, networks: ActorCritic, sample: Callable[[], torch.Tensor]) -> list[str]:
    """New inputs and actions get weights of zero. Returns lines that say what was kept, added and dropped.

    `sample` runs the networks on the task, and returns (samples, inputs) of what the actor saw.
    """
    saved, state = section(donor.tensors, "learner/networks"), networks.state_dict()
    if saved.keys() != state.keys():
        raise unfit_networks(donor, task)
    saved = {name: tensor.to(state[name].device, copy=True) for name, tensor in saved.items()}
    before, after = donor.header.layout, layout_of(task)
    old_actions = _actions(before, donor.header.assets, donor.header.settings)
    new_actions = _actions(after, runtime_of(task).assets.assets, plain(task.settings))
    report, added = [], {}
    # Of a task's own network, only the normaliser before it and a last linear layer can be adjusted.
    normalized, last = task.settings.train.normalize_observations, _last_layer(networks)
    is_adjustable = last and (normalized or not networks.own_roles)
    action_map = ActionMap(as_donor(donor) if is_adjustable else None, task, new_actions)
    for group in LEARNER_GROUPS:
        old, new = _inputs(before, group, old_actions), _inputs(after, group, new_actions)
        source, target = _common(old, new)
        if group == "actor" and not source:
            raise VecrlError(
                f"The actor of {donor.path} shares no observation with this task's. Leave --init_from out."
            )
        # What is seen now is `ratio` times what would have been seen then, plus `shift`.
        ratios, shifts, settings = [], [], plain(task.settings)
        for term, _, place in (new[index] for index in target):
            (factor, offset), scale = action_map.of_input(term, place), _scale(settings, term)
            ratios.append(factor * scale / _scale(donor.header.settings, term))
            shifts.append(offset * scale)
        ratio, shift = state["log_std"].new_tensor([ratios, shifts])
        is_own = group in networks.own_roles
        keeps_scales = min(ratios, default=1) > 0 if normalized else set(ratios) == {1}
        if is_own and (old != new or not keeps_scales or (group == "actor" and old_actions != new_actions)):
            raise VecrlError(f"The task's own {group} can start only from a run with the same inputs and outputs.")
        first_layers = {f"{group}.0.weight": not is_own, "gru.weight_ih": group == "actor" and networks.gru}
        for weight in filter(first_layers.get, first_layers):
            columns = saved[weight].new_zeros(len(saved[weight]), len(new))
            columns[:, target] = saved[weight][:, source] / (ratio.sign() if normalized else ratio)
            if not normalized:
                saved[weight.replace("weight", "bias")] -= columns[:, target] @ shift
            saved[weight] = torch.cat([columns, saved[weight][:, len(old) :]], dim=1)  # a GRU's state comes last
        for name, power in ((f"{group}_normalizer.mean", 1), (f"{group}_normalizer.variance", 2)):
            state[name][target] = saved[name][source] * (ratio**power if normalized else 1)
            state[name][target] += shift * (normalized and power == 1)
            saved[name] = state[name]
        added[group] = sorted(set(range(len(new))) - set(target))
        report.append(f"The {group}'s inputs: {_changes(old, new, _counted)}")

    source, target = _common(old_actions, new_actions)
    if not source:
        raise VecrlError(f"The actions of {donor.path} drive none of this task's joints. Leave --init_from out.")
    for name in (f"{last}.weight", f"{last}.bias", "log_std") if last else ("log_std",):
        rows = state[name].clone() if name == "log_std" else torch.zeros_like(state[name])
        rows[target] = saved[name][source]
        saved[name] = rows
    if last:
        factor, offset = state["log_std"].new_tensor([action_map.of_action(new_actions[n]) for n in target]).T
        saved[f"{last}.weight"][target] *= factor[:, None]
        saved[f"{last}.bias"][target] = saved[f"{last}.bias"][target] * factor + offset
        saved["log_std"][target] += factor.log()
    for name in ("critic_normalizer.count", "value_normalizer.count"):
        saved[name] = saved[name].clamp_max(INHERITED_SAMPLES)
    try:
        networks.load_state_dict(saved)
    except RuntimeError:
        raise unfit_networks(donor, task) from None
    if (normalizer := networks.actor_normalizer).enabled and (fresh := added["actor"]):
        variance, mean = torch.var_mean(sample()[:, fresh], dim=0, correction=0)
        normalizer.mean[fresh], normalizer.variance[fresh] = mean, variance.clamp_min(LEAST_VARIANCE)
    report.append(f"Actions: {_changes(old_actions, new_actions, abridged)}")
    return [*report, *_other_meanings(donor, task, action_map)]


def start_from(donor: Checkpoint, training: Training) -> list[str]:
    learner, task = training.learner, training.task
    for key, value in shaping_settings(donor).items():
        if plain(operator.attrgetter(key)(task.settings)) != value:
            raise VecrlError(f"--init_from keeps the shape of its networks, in which {key} is {value}. Leave it out.")
    if not isinstance(learner, PPO):
        return _take_over(donor, training)

    def sample() -> torch.Tensor:
        training.rehearse()
        return learner.rollout.actor_observations[:-1].flatten(0, 1)

    report = transfer(donor, training.task, learner.networks, sample)
    training.symmetry.adopt_learned_networks()
    return report


def _take_over(donor: Checkpoint, training: Training) -> list[str]:
    """SAC's networks are not adjusted. It keeps all that the other run learned, and fills a buffer of its own."""
    task, before, now = training.task, donor.header.layout, layout_of(training.task)
    if before.num_actions != now.num_actions or any(
        before.observations[g] != now.observations[g] for g in LEARNER_GROUPS
    ):
        raise VecrlError(
            f"SAC starts only from a run with the same observations and actions, and {donor.path} has others."
        )
    try:
        training.learner.load_state_dict(section(donor.tensors, "learner"))
    except KeyError:
        raise unfit_networks(donor, task) from None
    training.learner.forget_rewards()
    training.learner.adapt_to_settings(convert(TrainSettings, donor.header.settings["train"], "train"), False)
    training.symmetry.adopt_learned_networks()
    return list(_other_meanings(donor, task, ActionMap(None, task, [])))


def _last_layer(networks: ActorCritic) -> str | None:
    """The name of the linear layer whose outputs are the actions as they are, if the actor has one."""
    if "actor" not in networks.own_roles:
        return f"actor.{len(networks.actor) - 1}"
    layers = {each: name for name, each in networks.actor.named_modules(prefix="actor") if type(each) is nn.Linear}
    calls: list[tuple[Any, torch.Tensor, int]] = []
    mean = networks.actor_normalizer.mean
    with contextlib.ExitStack() as hooks, torch.inference_mode(False):
        for layer in layers:
            hooks.enter_context(
                layer.register_forward_hook(lambda each, _, output: calls.append((each, output, write_count(output))))
            )
        actions = networks.actor(mean.new_zeros(2, len(mean) + networks.memory_size))
    uses = Counter(layer for layer, _, _ in calls)
    for layer, output, writes in calls:
        is_plain = uses[layer] == 1 and {"weight", "bias"} == layer.state_dict().keys()
        if is_plain and output is actions and write_count(output) == writes:
            return layers[layer]
    return None


def _other_meanings(donor: Checkpoint, task: VecTask, action_map: ActionMap) -> Iterator[str]:
    """Settings under which the same action, or the same input, may mean something else."""
    stored, now = donor.header.settings | {"task": as_donor(donor).cfg}, plain(task.settings)
    others = []
    for part, keys in (("sim", ("dt", "decimation")), ("env", ("clip_actions",)), ("task", now["task"])):
        for key in (key for key in keys if key in stored.get(part, {})):
            old, new = stored[part][key], now[part][key]
            values = "" if isinstance(old, dict) or isinstance(new, dict) else f" from {old} to {new}"
            if old == new:
                continue
            if key in action_map.compensated:
                yield f"{part}.{key} changes{values}. The networks are adjusted, so that the policy moves as it did."
            elif part != "task" or key in MEANINGS:
                yield f"{part}.{key} changes{values}, so the policy may not move as it did."
            else:
                others.append(f"task.{key}")
    if others:
        yield f"Other settings that differ: {', '.join(others)}."


def _scale(settings: Mapping[str, Any], term: str) -> float:
    return settings.get("observations", {}).get(term, {}).get("scale") or 1.0


def _joints(layout: TaskLayout) -> list[str]:
    return max(layout.dof_names.values(), key=len, default=[])


def _actions(layout: TaskLayout, assets: Mapping[str, Any], settings: Mapping[str, Any]) -> Sequence[str]:
    """By the joint that each drives, if there is one for each of an MJCF file's actuators or each joint not held."""
    for asset in (asset for loaded in assets.values() if isinstance(loaded, World) for asset in loaded.assets):
        if len(asset.actuators) == layout.num_actions:
            return [actuator.dof or actuator.name for actuator in asset.actuators]
    joints, pattern = _joints(layout), settings.get("task", {}).get("held_joints")
    held = checks.matching("task.held_joints", pattern, joints) if pattern and len(joints) > layout.num_actions else []
    driven = [joint for index, joint in enumerate(joints) if index not in held]
    return driven if len(driven) == layout.num_actions else [f"action {n}" for n in range(layout.num_actions)]


def _inputs(layout: TaskLayout, group: str, actions: Sequence[str]) -> list[Input]:
    inputs: list[Input] = []
    joints = _joints(layout)
    for term, size, history in layout.observations[group]:
        places: Sequence[str] = [f"{place} of {size}" for place in range(size)]  # another size is another term
        if "action" in term and size == len(actions):
            places = actions
        elif size == len(joints) and any(word in term for word in PER_JOINT):
            places = joints
        inputs += [(term, age, place) for age in range(history) for place in places]
    return inputs


def _common(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[list[int], list[int]]:
    """Where the shared entries are, in each."""
    places = {entry: index for index, entry in enumerate(old)}
    target = [index for index, entry in enumerate(new) if entry in places]
    return [places[new[index]] for index in target], target


def _changes(old: Sequence[Any], new: Sequence[Any], listed: Callable[[list[Any]], str]) -> str:
    shared = set(old) & set(new)
    kept, added = [entry for entry in new if entry in shared], [entry for entry in new if entry not in shared]
    parts = {"kept": kept, "added": added, "dropped": [entry for entry in old if entry not in shared]}
    return "; ".join(f"{verb} {listed(entries) or 'none'}" for verb, entries in parts.items()) + "."


def _counted(inputs: list[Input]) -> str:
    return ", ".join(f"{term} {count}" for term, count in Counter(term for term, _, _ in inputs).items())
