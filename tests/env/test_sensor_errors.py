import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from vecrl.config.layers import for_evaluation


class Clock(Drifter):
    def compute_observations(self):
        return {"time": (self.progress_buf * self.dt)[:, None].repeat(1, 2)}


def errors_of(steps, **term):
    """(steps, envs, 2): what the actor reads, less what the critic does."""
    task = vecrl.make(Clock, 500, "cpu", overrides={"observations.time": term})
    seen = [task.step(torch.zeros(500, 3))[0] for _ in range(steps)]
    assert seen[2]["critic"].unique().tolist() == pytest.approx([0.06])
    return torch.stack([each["actor"] - each["critic"] for each in seen])


def test_a_bias_lasts_for_an_episode():
    errors = errors_of(12, bias=0.5)
    torch.testing.assert_close(errors[0], errors[8])
    assert (errors[0] != errors[11]).all()
    assert (errors[0, :, 0] != errors[0, :, 1]).all()
    assert errors.aminmax() == pytest.approx((-0.5, 0.5), abs=0.01)
    assert errors[0].std() == pytest.approx(0.5 / 3**0.5, rel=0.05)


def test_a_delayed_clock_is_late_by_its_lag_and_sees_no_earlier_episode():
    lags = -errors_of(15, delay=[0.01, 0.05])[:, :, 0]
    torch.testing.assert_close(lags[3], lags[8])
    assert lags[3].aminmax() == pytest.approx((0.01, 0.05), abs=5e-4)
    torch.testing.assert_close(lags[0], lags[3].clamp_max(0.02))
    assert not lags[9].any()
    assert (lags[14] != lags[3]).all()


def test_evaluation_has_ideal_sensors_unless_it_asks():
    settings = vecrl.make(Clock, 1, "cpu", overrides={"observations.time": {"bias": 1, "delay": [0, 1]}}).settings
    term = for_evaluation(settings, {}).observations["time"]
    assert (term.bias, term.delay) == (0, (0, 0))
    assert for_evaluation(settings, {"play.observation_noise": True}).observations == settings.observations


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ({"delay": [0.02, 0.01]}, "lower end first"),
        ({"delay": [0, 20]}, "in seconds"),
        ({"bias": 1, "groups": ["critic"]}, "only the critic"),
    ],
)
def test_a_wrong_error_is_refused(term, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        errors_of(3, **term)
