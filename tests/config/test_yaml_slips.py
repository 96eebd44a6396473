"""YAML as people type it or paste it."""

import pytest
import yaml

import vecrl
from vecrl.config.convert import plain
from vecrl.config.layers import dotted, resolve
from vecrl.config.text import parse_overrides, read_overrides, read_yaml
from vecrl.env.loader import config_class

CARTPOLE = config_class(vecrl.load_task("Cartpole"))


def written(folder, text):
    (folder / "task.yaml").write_text(text, encoding="utf-8")
    return folder / "task.yaml"


@pytest.mark.parametrize("merged", ["*a", "[*a]", "[*a, *b]", "[*b, {z: v}, *a]"])
def test_merges_are_as_pyyaml_has_them(tmp_path, merged):
    text = f"a: &a {{x: p, y: q}}\nb: &b {{y: r, z: s}}\nc:\n  x: own\n  <<: {merged}\n"
    assert plain(read_yaml(written(tmp_path, text))) == yaml.safe_load(text)


def test_a_setting_that_is_given_by_dots_and_by_nesting_is_refused(tmp_path):
    with pytest.raises(vecrl.VecrlError, match=r"line 2: train\.gamma is given twice, also at .*line 1"):
        read_overrides(written(tmp_path, "train.gamma: 0.9\ntrain: {gamma: 0.5}"))
    with pytest.raises(vecrl.VecrlError, match=r"play\.task\.max_force is given twice"):
        parse_overrides(["play.task.max_force=1", "play={task: {max_force: 2}}"])
    with pytest.raises(vecrl.VecrlError, match="given twice"):
        dotted({"train": {"gamma": 0.5}, "train.gamma": 0.9})
    assert len(read_overrides(written(tmp_path, "train.gamma: 0.9\ntrain: {epochs: 2}"))) == 2


@pytest.mark.parametrize(
    ("lines", "number", "cause"),
    [
        (["  learning_rate:1e-4"], 2, "'learning_rate: 1e-4'"),
        (["  learning_rate:1e-4", "  gamma: 0.9"], 2, "'learning_rate: 1e-4'"),
        (["  gamma: 0.9", "  learning_rate:1e-4", "", "seed: 1"], 3, "'learning_rate: 1e-4'"),
        (["  gamma = 0.9"], 2, "'gamma: 0.9'"),
        (["  learning_rate: 0,001"], 2, "must be a number.*no comma"),
        (["  actor_layers: [1,024]"], 2, "no comma"),
        (["rewards: {alive: 0,5}"], 2, "no comma"),
        (["  learning_rate: None"], 2, "must be a number.*null"),
        (["  keep_checkpoints: None"], 2, "null"),
        (["  gamma: \u22120.9"], 2, "must be a number.*MINUS SIGN"),
        (["  gamma:\xa00.9"], 2, "NO-BREAK SPACE"),
        (["\xa0\xa0gamma: 0.9"], 2, "NO-BREAK SPACE"),
        (["  gamma\uff1a0.9"], 2, "FULLWIDTH COLON"),
    ],
)
def test_a_slip_is_shown_in_its_line_with_what_was_expected(tmp_path, lines, number, cause):
    with pytest.raises(vecrl.VecrlError, match=f"task.yaml, line {number}: .*{cause}") as error:
        resolve(CARTPOLE, [read_yaml(written(tmp_path, "\n".join(["train:", *lines])))], {})
    assert str(error.value).endswith(lines[number - 2].strip(" ").replace("\xa0", "\\xa0"))
