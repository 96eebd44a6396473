from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
import yaml

from vecrl import VecrlError
from vecrl.config.convert import plain
from vecrl.config.layers import for_evaluation, resolve
from vecrl.config.text import parse_overrides, read_yaml


@dataclass
class Push:
    force: float = 1.0
    every: int = 5


@dataclass
class Config:
    speed: float = 1.0
    name: str = "a"
    file: Path | None = None
    quiet: bool = False
    gait: Literal["trot", "pace"] = "trot"
    span: tuple[float, float] = (0.0, 1.0)
    gains: dict[str, float] = field(default_factory=lambda: {"hip": 1.0, "knee": 2.0})
    gain: float | dict[str, float] = 1.0
    push: Push = field(default_factory=Push)


@pytest.fixture
def settings(tmp_path):
    def read(*texts, overrides=()):
        for index, text in enumerate(texts):
            (tmp_path / f"{index}.yaml").write_text(text, encoding="utf-8")
        files = [read_yaml(tmp_path / f"{index}.yaml") for index in range(len(texts))]
        return resolve(Config, files, parse_overrides(overrides))

    return read


def test_the_declared_type_decides_what_text_means(settings):
    result = settings("train: {learning_rate: 3e-4, max_iterations: 1e3}\ntask: {name: no, quiet: yes, file: 010}")
    assert (result.train.learning_rate, result.train.max_iterations) == (3e-4, 1000)
    assert (result.task.name, result.task.quiet, result.task.file) == ("no", True, Path("010"))


def test_later_layers_win_key_by_key(settings):
    parent = "task: {speed: 2, push: {force: 3}}\nrewards: {a: 1, b: 2}\nobservations: {x: {scale: 2, noise: 1}}"
    child = "task: {push: {every: 7}}\nrewards: {b: null, c: 3}\nobservations: {x: {noise: 0.5}}\ntrain:"
    result = settings(parent, child, overrides=["task.speed=4", "rewards.a=5", "observations.x.groups=[critic]"])
    assert (result.task.speed, result.task.push) == (4, Push(3, 7))
    assert result.rewards == {"a": 5, "c": 3}
    assert plain(result.observations["x"]) == {
        "groups": ["critic"],
        "scale": 2,
        "noise": 0.5,
        "bias": 0,
        "delay": [0, 0],
        "history": 1,
    }


def test_a_mapping_replaces_a_tasks_table_and_a_dotted_key_sets_one_entry(settings):
    assert settings("task: {gains: {ankle: 3}}").task.gains == {"ankle": 3}
    assert settings(overrides=["task.gains={.*: 3}"]).task.gains == {".*": 3}
    assert settings(overrides=["task.gains.hip=3"]).task.gains == {"hip": 3, "knee": 2}
    assert settings(overrides=["task.gain={hip: 3}"]).task.gain == {"hip": 3}


def test_saved_settings_read_back_the_same(settings):
    first = settings("task: {name: '1e3', file: a b, span: [1, 2]}\nplay: {task: {speed: 1e-7}}\nrewards: {a: 1e-9}")
    assert plain(settings(yaml.safe_dump(plain(first)))) == plain(first)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train:\n  learning_rat: 1", r"0\.yaml, line 2.*Did you mean 'learning_rate'"),
        ("trian: {}", "Did you mean 'train'"),
        ("train:\n  gamma: 0.9\n  gamma: 0.8", "line 3: 'gamma' is repeated"),
        ("train: {gamma: 1.5}", "train.gamma must be at least 0 and at most 1"),
        ("train: {epochs: 2.5}", "whole number"),
        ("train: {learning_rate: .nan}", "must be a number"),
        ("train: {learning_rate: .inf}", "above 0"),
        ("train:\n  epochs:", "not empty"),
        ("train: 3", "is a section"),
        ("env: 3", "is a section"),
        ("sim: {substeps: 2}", "dt / substeps"),
        ("task: {gait: trott}", "Did you mean 'trot'"),
        ("task: {span: [1, 2, 3]}", "2 items"),
        ("task: {quiet: 2}", "true or false"),
        ("rewards: [a]", "mapping"),
        ("observations: {x: {histroy: 2}}", "Did you mean 'history'"),
        ("observations: {x: {groups: critic}}", "list"),
        ("play: {task: {sped: 1}}", "play.task.sped"),
        ("play: {task: 3}", "mapping"),
        ("train:\n\tgamma: 1", "line 2.*tabs"),
        ("- a", "mapping of sections"),
        ("a: &a [*a]", "alias"),
        ("a: \x00", "not YAML"),
    ],
)
def test_a_wrong_file_says_where_and_what(settings, text, message):
    with pytest.raises(VecrlError, match=message):
        settings(text)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["gamma=0.9"], "Did you mean 'train.gamma'"),
        (["train.gamma"], "key=value"),
        (["seed=1", "seed=2"], "twice"),
        (["train.gamma.x=1"], "must be a number"),
        (["task.span=[1"], "task.span"),
    ],
)
def test_a_wrong_override_says_what(settings, overrides, message):
    with pytest.raises(VecrlError, match=message):
        settings(overrides=overrides)


def test_training_overrides_do_not_reach_evaluation(settings):
    text = "env: {episode_length: 200}\nplay: {task: {speed: 1}}\nobservations: {x: {noise: 1, scale: 2}}"
    trained = settings(text, overrides=["env.episode_length=5", "env.num_envs=8", "task.speed=9", "seed=3"])
    played = for_evaluation(trained, {})
    assert (played.env.episode_length, played.env.num_envs, played.task.speed, played.seed) == (200, 1024, 1, 0)
    assert (played.observations["x"].noise, played.observations["x"].scale) == (0, 2)


def test_evaluation_takes_overrides_of_its_own(settings):
    trained = settings("play: {task: {speed: 1}}")
    played = for_evaluation(trained, {"play.episode_length": 7, "task.speed": 2})
    assert (played.env.episode_length, played.task.speed) == (7, 2)
    with pytest.raises(VecrlError, match="no effect"):
        for_evaluation(trained, {"train.gamma": 0.5})
