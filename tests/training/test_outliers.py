"""One wild but finite value must not spoil a training, and its term is named."""

import pytest
import torch

import vecrl
from vecrl.learn.outliers import Outliers


class Glitch(vecrl.load_task("Cartpole")):
    """Environment 7 has one wild value, in the 60th step."""

    kind = ""

    def setup(self):
        super().setup()
        self.add_state("steps", (), reset=None)
        self.victim = torch.arange(self.num_envs, device=self.device) == 7

    def post_physics_step(self):
        self.steps += 1

    def spike(self, kind):
        return (self.victim & (self.steps == 60)) * (kind == self.kind)

    def compute_rewards(self):
        terms = super().compute_rewards()
        return terms | {"upright": terms["upright"] + 1e6 * self.spike("reward")}

    def compute_observations(self):
        terms = super().compute_observations()
        return terms | {"dof_pos": terms["dof_pos"] + 1e4 * self.spike("observation")[:, None]}


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "name"), [("reward", "upright"), ("observation", "dof_pos")])
def test_cartpole_learns_all_the_same(tmp_path, caplog, monkeypatch, kind, name):
    monkeypatch.setattr(Glitch, "kind", kind)
    run = vecrl.train(Glitch, logdir=tmp_path, device="cpu")
    (line,) = (message for message in caplog.messages if "Outlier" in message)
    assert f"the {kind} '{name}'" in line
    monkeypatch.setattr(Glitch, "kind", "")
    assert run.evaluate(64)["mean_return"] > 490


def test_a_rare_bonus_counts_in_full_once_it_has_recurred_and_a_common_one_at_once():
    def highest_bounds(lucky):
        outliers, rewards = Outliers([100.0], torch.device("cpu")), torch.linspace(0, 1, 640)[:, None]
        outliers.examine([rewards])
        rewards[:lucky] = 1000
        for _ in range(4):
            outliers.examine([rewards])
            yield min(outliers.bounds[1].item(), 1000)

    rare = list(highest_bounds(1))
    assert rare == pytest.approx([11, 33, 99, 1000], rel=0.02)
    assert list(highest_bounds(4)) == [1000] * 4
