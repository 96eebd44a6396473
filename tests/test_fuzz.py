import math

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import vecrl
from benchmarks import fuzz
from tests.helpers import collision, inertial, joint, link, write_urdf
from vecrl.config.convert import plain
from vecrl.config.layers import resolve
from vecrl.config.text import parse_overrides, read_yaml
from vecrl.env.loader import config_class

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
CARTPOLE = config_class(vecrl.load_task("Cartpole"))
positive = st.floats(1e-6, 1e6)
names = st.text(st.characters(categories=["L", "N"], include_characters=" -_[]:#"), min_size=1, max_size=12).filter(
    lambda name: name == name.strip()
)
trees = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["gamma", "set", "x", ""]), inner),
    max_leaves=6,
)


@pytest.mark.slow
@pytest.mark.parametrize("reader", fuzz.READERS)
def test_a_reader_accepts_or_refuses_and_does_nothing_else(tmp_path, reader):
    assert {outcome for _, outcome, _ in fuzz.outcomes(reader, range(1000), tmp_path)} == {"accepted", "refused"}


@pytest.mark.parametrize("seed", [57, 813, 3659, 18167])
def test_a_urdf_at_the_edge_of_what_numbers_and_paths_can_hold(tmp_path, seed):
    assert next(fuzz.outcomes("urdf", range(seed, seed + 1), tmp_path))[1] in ("accepted", "refused")


def test_the_fuzzer_reports_any_other_exception(tmp_path, monkeypatch):
    monkeypatch.setattr(vecrl, "load_asset", lambda _: 1 / 0)
    assert next(fuzz.outcomes("urdf", range(1), tmp_path))[1].startswith("ZeroDivisionError")


@pytest.mark.slow
@seeded
@given(rate=positive, layers=st.lists(st.integers(1, 999), max_size=3), rewards=st.dictionaries(names, positive))
def test_saved_settings_read_back_the_same(tmp_path_factory, rate, layers, rewards):
    words = [f"train.learning_rate={rate:e}", f"train.actor_layers={layers}"]
    first = resolve(CARTPOLE, [{"rewards": rewards}], parse_overrides(words))
    assert (first.train.learning_rate, first.rewards) == (pytest.approx(rate, rel=1e-6), rewards)
    path = tmp_path_factory.mktemp("settings") / "config.yaml"
    path.write_text(yaml.safe_dump(plain(first), allow_unicode=True), encoding="utf-8")
    assert resolve(CARTPOLE, [read_yaml(path)], {}) == first


@seeded
@given(
    key=st.sampled_from(["train", "train.gamma", "task", "randomize", "randomize.mass", "play.task", "seed"]),
    value=trees,
)
def test_any_override_is_taken_whole_or_refused(key, value):
    try:
        taken = resolve(CARTPOLE, [], {key: value})
    except vecrl.VecrlError:
        return
    assert resolve(CARTPOLE, [], plain(taken)) == taken


@seeded
@given(
    parts=st.lists(st.tuples(names, positive, st.booleans()), min_size=1, max_size=6, unique_by=lambda part: part[0]),
    data=st.data(),
)
def test_any_tree_keeps_its_names_and_its_mass(tmp_path_factory, parts, data):
    elements = [link(name, inertial(mass), collision()) for name, mass, _ in parts]
    for index, (name, _, moves) in enumerate(parts[1:], start=1):
        parent = parts[data.draw(st.integers(0, index - 1))][0]
        elements.append(joint(parent, name, "continuous" if moves else "fixed"))
    asset = vecrl.load_asset(write_urdf(tmp_path_factory.mktemp("tree"), *data.draw(st.permutations(elements))))
    assert sorted(link.name for link in asset.links) == sorted(name for name, _, _ in parts)
    assert len(asset.joints) == sum(moves for _, _, moves in parts[1:])
    assert sum(body.inertial.mass for body in asset.bodies) == pytest.approx(math.fsum(mass for _, mass, _ in parts))
