from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import vecrl
from tests.env.test_statistics import Conveyor
from tests.helpers import DRIFTER, TRAINED_CARTPOLE
from vecrl.evaluation import recording


def momentum(recorded, prefix=""):
    names = ("mass", "com", "body_quat", "body_lin_vel", "body_ang_vel")
    mass, com, quat, linear, angular = (recorded[f"{prefix}robot/{name}"].astype(float) for name in names)
    arm = Rotation.from_quat(quat.reshape(-1, 4)).apply(com.reshape(-1, 3)).reshape(com.shape)
    return (mass[..., None] * (linear + np.cross(angular, arm))).sum(-2)


@pytest.mark.slow
def test_contact_forces_account_for_weight_and_momentum_through_a_fall(tmp_path):
    task = vecrl.make("Quadruped", 8, "cpu", overrides={"task.push_speed": 0, "env.episode_length": 100})
    actions = 2 * torch.randn(20, 8, 12, generator=torch.Generator().manual_seed(0)).repeat_interleave(5, 0)
    with vecrl.record(task, tmp_path / "walk.npz"):
        task.reset()
        for each in actions:
            task.step(each)
    recorded = dict(np.load(tmp_path / "walk.npz"))
    assert recorded["terminated"].any()
    for env, last in enumerate(recorded["done"].argmax(0)):
        weight = recorded["robot/mass"][0, env].sum() * recorded["gravity"] * recorded["time"][last, env]
        impulse = recorded["robot/contact_force"][: last + 1, env].sum((0, 1)) * recorded["dt"]
        change = momentum(recorded)[last, env] - momentum(recorded, "start/")[env]
        assert np.linalg.norm(impulse + weight - change) < 0.02 * np.linalg.norm(weight)
    units = dict(recorded["units"])
    assert (units["robot/dof_force"], units["command"]) == ("N m", "m/s, m/s, rad/s")
    assert recorded["robot/dof_names"].tolist() == task.robot.dof_names
    seen = recorded["next_observations/critic"][..., recorded["observation_names/critic"] == "dof_vel"]
    np.testing.assert_array_equal(seen, recorded["robot/dof_vel"])


def test_an_episodes_last_step_holds_its_end_and_the_next_one_starts_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "MOST_HELD", 2000)
    task = vecrl.make(Conveyor, device="cpu", overrides={"task.edge": 2.9})
    with vecrl.record(task, tmp_path / "belt.npz", num_envs=3):
        for step in range(7):
            task.step(torch.zeros(4, 3))
            if step == 1:
                task.reset([1])
    recorded = np.load(tmp_path / "belt.npz")
    assert recorded["ball/root_pos"][:, 2, 0] == pytest.approx([1, 2, 3, 1, 2, 3, 1])
    assert recorded["next_observations/actor"][:, 2, 0] == pytest.approx([1, 2, 3, 1, 2, 3, 1])
    assert recorded["observations/actor"][:, 2, 0] == pytest.approx([0, 1, 2, 0, 1, 2, 0])
    assert recorded["done"][:, 2].tolist() == recorded["terminations/escaped"][:, 2].tolist() == [0, 0, 1] * 2 + [0]
    assert recorded["episode"].T.tolist() == [[0] * 7, [0, 0, 1, 1, 1, 1, 1], [0, 0, 0, 1, 1, 1, 2]]
    np.testing.assert_allclose(recorded["metrics/final_x"][:4, 2], [np.nan, np.nan, 3, np.nan], rtol=1e-6)
    assert [path.name for path in tmp_path.iterdir()] == ["belt.npz"]


@pytest.mark.slow
def test_a_compiled_evaluation_records_what_it_scores_and_what_plain_steps_do(cli):
    changes = {"task.max_distance": 0.1, "play.episode_length": 40}
    play = ("play", TRAINED_CARTPOLE, "--json", *(f"{key}={value}" for key, value in changes.items()))
    result = cli(*play, "--num_envs", 20, "--record", "=out/steps.npz").json()
    assert result == cli(*play, "--num_envs", 20).json()
    recorded, run = np.load("=out/steps.npz"), vecrl.Run(TRAINED_CARTPOLE)
    assert recorded["actions"].shape == (40, 20, 1)
    assert (recorded["reward"] * (recorded["episode"] == 0)).sum(0).mean() == pytest.approx(result["mean_return"])
    assert recorded["terminated"].any()
    assert (np.abs(recorded["cartpole/dof_pos"][recorded["terminated"], 0]) > 0.1).all()
    actions = run.policy("cpu")(torch.from_numpy(recorded["observations/actor"]).flatten(0, 1))
    np.testing.assert_allclose(actions.view(40, 20, 1), recorded["actions"], atol=1e-5)
    assert dict(recorded["units"])["cartpole/dof_pos"] == "m, rad"
    run.evaluate(overrides=changes | {"env.compile": False}, record="plain.npz")
    for name in ("cartpole/dof_pos", "cartpole/body_pos", "cartpole/dof_force", "reward", "done"):
        np.testing.assert_allclose(np.load("plain.npz")[name], recorded[name][:, :16], atol=1e-3)


def test_a_failure_leaves_an_earlier_recording_alone(cli):
    Path("old.npz").write_text("mine")
    task = vecrl.make(DRIFTER, device="cpu")
    with pytest.raises(vecrl.VecrlError, match="took no step"), vecrl.record(task, "old.npz"):
        pass
    with pytest.raises(vecrl.VecrlError, match="shape"), vecrl.record(task, "old.npz"):
        [task.step(torch.zeros(4, size)) for size in (3, 2)]
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("old.npz", "mine")]
    assert "ends in .npz" in cli("play", TRAINED_CARTPOLE, "--record", "steps.csv", status=2).err
