"""A size that cannot work is refused before its memory is taken, and by its own name."""

import pytest

import vecrl
from tests.helpers import DRIFTER


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("train.actor_layers", [10**6, 10**6]),
        ("train.critic_layers", [8, 10**30]),
        ("train.gru_size", 10**6),
        ("train.rollout_steps", 10**12),
        ("train.epochs", 10**9),
        ("sim.dt", 1e-9),
        ("sim.dt", 1e9),
        ("sim.decimation", 10**9),
        ("observations.pos.history", 10**9),
        ("env.episode_length", 10**30),
    ],
)
def test_an_absurd_size_is_named(tmp_path, key, value):
    with pytest.raises(vecrl.VecrlError, match=key) as raised:
        vecrl.train(DRIFTER, overrides={key: value}, logdir=tmp_path, device="cpu")
    assert "would fit" not in str(raised.value)
    assert not list(tmp_path.iterdir())


def test_a_time_out_that_never_comes_is_no_absurd_size(tmp_path):
    overrides = {"env.episode_length": 10**12, "task.edge": 0}
    assert vecrl.train(DRIFTER, max_iterations=1, overrides=overrides, logdir=tmp_path).history[0]["mean_length"] == 1
