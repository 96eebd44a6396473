import math

import numpy as np
import pytest
import torch

import vecrl
from vecrl.locomotion import tiles


def rough(num_envs, **settings):
    return vecrl.make("QuadrupedRough", num_envs, "cpu", overrides={"task": settings})


@pytest.mark.parametrize("kind", tiles.KINDS)
def test_a_tile_has_a_flat_middle_and_a_rim_at_zero_and_grows_with_difficulty(kind):
    easy, hard = (tiles.KINDS[kind](difficulty, np.random.default_rng(0)) for difficulty in (0, 1))
    assert np.ptp(hard[27:37, 27:37]) == 0
    assert not hard[[0, -1]].any()
    assert not hard[:, [0, -1]].any()
    assert np.ptp(hard) > 2.5 * np.ptp(easy) > 0


def test_stairs_rise_from_5_to_20_cm_and_the_scan_sees_them():
    task = rough(20, terrain={"stairs_up": 1, "stairs_down": 1}, curriculum=False)
    middle = (task.robot.root_pos[:, :2] / 3.2).round() * 3.2
    line = middle[:, None] + torch.stack([torch.arange(0.65, 3, 0.3), torch.zeros(8)], dim=1)
    rises = task.sim.ground_height(line).diff()
    expected = torch.cat([torch.linspace(0.05, 0.2, 10), -torch.linspace(0.05, 0.2, 10)])
    torch.testing.assert_close(rises[:, :5], expected[:, None].expand(20, 5), atol=1e-5, rtol=0)

    facing_y = (0, 0, math.sin(math.pi / 4), math.cos(math.pi / 4))
    task.robot.set_root_state(pos=torch.cat([middle + torch.tensor([0, 1.32]), torch.ones(20, 1)], 1), quat=facing_y)
    ahead = task.scan.read().view(20, 9, 5)[6, ::2, 2]
    assert ahead.diff().tolist() == pytest.approx([-0.15] * 4, abs=1e-5)


def test_the_scan_is_the_critics_and_by_a_setting_the_actors():
    few = {"task.terrain": {"rough": 1}}
    blind = vecrl.make("QuadrupedRough", 1, "cpu", overrides=few).reset()
    seeing = vecrl.make(
        "QuadrupedRough", 1, "cpu", overrides=few | {"observations.height_scan.groups": ["actor", "critic"]}
    )
    assert seeing.reset()["actor"].shape[1] == blind["actor"].shape[1] + 45


def test_a_crossing_earns_a_level_a_failure_costs_one_and_the_scan_follows_the_reset():
    task = rough(4, terrain={"stairs_up": 1}, crossing_share=1, push_speed=0)
    task.terrain.level.fill_(4)
    task.reset()
    start = task.robot.root_pos.clone()
    task.robot.set_root_state(pos=start[:1] + torch.tensor([3.15, 0, 2]), envs=[0])
    task.robot.set_root_state(pos=start[1:2] + torch.tensor([0, 0, 1]), quat=(1, 0, 0, 0), envs=[1])
    task.progress_buf[2] = 10_000
    observations, _, terminated, truncated, info = task.step(torch.zeros(4, 12))
    assert (terminated.tolist(), truncated.tolist()) == ([False, True, False, False], [True, False, True, False])
    assert task.terrain.level.tolist() == [5, 3, 3, 4]
    assert [part.tolist() for part in info["metrics"]["success/stairs_up"]] == [[1, 0, 0, 0], [True, True, True, False]]
    assert ((task.robot.root_pos - start)[:, 1] / 6.4).round().tolist() == [1, -1, -1, 0]
    assert observations["critic"][:3, -45:].view(3, 9, 5)[:, 4, 2].tolist() == pytest.approx(
        [0.05 * task.height] * 3, abs=1e-3
    )


@pytest.mark.parametrize(
    ("terrain", "message"), [({"stairs": 1}, "Did you mean 'stairs_up'"), ({"rough": 0}, "above zero")]
)
def test_a_wrong_terrain_is_refused(terrain, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        rough(1, terrain=terrain)
