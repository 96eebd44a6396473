import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from vecrl.env.statistics import Statistics
from vecrl.errors import RunError
from vecrl.evaluation.episodes import evaluate


class Conveyor(Drifter):
    """Environment i moves i / 2 metres in each step."""

    def reset_envs(self, envs):
        self.ball.set_root_state(lin_vel=torch.arange(4.0)[:, None] * torch.tensor([25.0, 0, 0]), envs=envs)


def test_evaluation_counts_one_whole_episode_per_environment():
    task = vecrl.make(Conveyor, device="cpu", overrides={"task.edge": 2.9})
    summary = evaluate(task, lambda observations: torch.zeros(4, 3))
    lengths = [10, 6, 3, 2]
    assert (summary.episodes, summary.mean_length, summary.mean_return) == (4, 21 / 4, 2 * 21 / 4)
    assert summary.terminations == {"escaped": 0.75, "time_out": 0.25}
    assert summary.rewards == {"height": 2, "effort": 0}
    travelled = sum(env / 2 * step for env, length in enumerate(lengths) for step in range(1, length + 1))
    assert summary.metrics == pytest.approx({"x": travelled / 21, "final_x": 9 / 4})


def test_evaluation_gives_no_result_from_garbage():
    with pytest.raises(RunError, match="faults ended 4 episodes"):
        evaluate(vecrl.make(Drifter, device="cpu"), lambda observations: torch.full((4, 3), torch.nan))


def test_metrics_may_have_a_mask_on_some_steps_only():
    statistics, values, none = Statistics(2, torch.device("cpu")), torch.tensor([1.0, 5.0]), torch.zeros(2).bool()
    masked = values, torch.tensor([True, False])
    for metrics in ({"a": values, "b": masked}, {"a": masked, "b": values}, {"a": values, "b": masked}):
        statistics.add(values, none, none, {"terminations": {}, "rewards": {}, "metrics": metrics})
    assert statistics.summarize().metrics == {"a": 13 / 5, "b": 8 / 4}
