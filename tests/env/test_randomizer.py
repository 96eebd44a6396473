import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import G, differing, last_tensors, log_of, only_run, same_bits, write_task
from vecrl.config.layers import for_evaluation


class Crate(Drifter):
    def create_scene(self, scene):
        scene.add_ground()
        scene.add_actor("ball", vecrl.box((1, 1, 0.1), 10.0), pos=(0, 0, 0.05))

    def reset_envs(self, envs):
        self.ball.set_root_state(lin_vel=(2, 0, 0), envs=envs)


def crate(num_envs, **randomize):
    return vecrl.make(Crate, num_envs, "cpu", overrides={"randomize": randomize, "env.episode_length": 1000})


def test_a_thousand_resets_draw_from_the_nominal_mass():
    task, masses = crate(4, mass={"scale": [0.8, 1.2]}), []
    for _ in range(1000):
        task.reset()
        masses.append(task.ball.mass.clone())
    low, high = torch.stack(masses).aminmax()
    assert 8 <= low < 8.02
    assert 11.98 < high <= 12


def test_each_environment_slides_by_its_own_friction_and_weighs_its_own_mass():
    task = crate(8, friction={"set": [0.2, 1.0]}, payload={"parameter": "mass", "bodies": "$root", "add": [0, 30]})
    for _ in range(100):
        task.step(torch.zeros(8, 3))
    friction = task.ball.friction[:, 0]
    assert friction.max() > 2 * friction.min()
    torch.testing.assert_close(task.ball.root_pos[:, 0], 2**2 / (2 * friction * G), rtol=0.05, atol=0)
    torch.testing.assert_close(task.ball.contact_force[:, 0, 2], task.ball.mass[:, 0] * G, rtol=0.01, atol=0)
    assert task.ball.root_pos[:, 2].std() < 1e-5  # softness followed the mass


def test_a_reset_draws_for_its_own_environments_only():
    task = crate(3, com={"add": [-0.1, 0.1]})
    before = task.ball.com.clone()
    task.reset([1])
    assert same_bits(task.ball.com[[0, 2]], before[[0, 2]])
    assert (task.ball.com[1] != before[1]).all()
    assert len(set(before.flatten().tolist())) == 9


def test_entries_combine_and_choose_their_joints():
    randomize = {
        "stiffness": {"scale": [2, 2], "together": True},
        "knees": {"parameter": "stiffness", "dofs": ".*calf.*", "add": [1, 3], "together": True},
    }
    task = vecrl.make("Quadruped", 50, "cpu", overrides={"randomize": randomize, "task.stiffness": 10})
    hips, thighs, calves = task.robot.drive_stiffness.view(50, 4, 3).unbind(2)
    assert torch.cat([hips, thighs]).unique().tolist() == [20]
    assert (calves == calves[:, :1]).all()
    assert 21 <= calves.min() < 21.5 < 22.5 < calves.max() <= 23


def test_evaluation_is_nominal_unless_it_asks():
    settings = crate(1, mass={"scale": [0.8, 1.2]}).settings
    assert for_evaluation(settings, {}).randomize == {}
    assert for_evaluation(settings, {"play.randomize": True}).randomize == settings.randomize


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"frction": {"set": [0, 1]}}, "Did you mean 'friction'"),
        ({"mass": {}}, "exactly one of scale, add and set"),
        ({"mass": {"scale": [1, 2], "add": [1, 2]}}, "scale and add"),
        ({"mass": {"scale": [2, 1]}}, "lower end first"),
        ({"mass": {"add": [-10, 1]}}, "could take a mass to 0"),
        ({"friction": {"add": [-2, 0]}}, "could take a friction to -1"),
        ({"mass": {"scale": [1, 2], "actor": "bal"}}, "Did you mean 'ball'"),
        ({"mass": {"scale": [1, 2], "bodies": "bx"}}, "Did you mean 'box'"),
        ({"mass": {"scale": [1, 2], "dofs": "x"}}, "Use bodies"),
        ({"armature": {"set": [1, 2]}}, "matches no whole name"),
    ],
)
def test_a_wrong_entry_is_refused(entry, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        crate(1, **entry)


@pytest.mark.parametrize("nothing", [{}, None])
def test_one_override_turns_it_all_off(nothing):
    assert vecrl.make("Quadruped", 2, "cpu").robot.mass.std(0).any()
    assert not vecrl.make("Quadruped", 2, "cpu", overrides={"randomize": nothing}).robot.mass.std(0).any()


def test_a_drive_is_exported_with_gains_that_it_was_trained_with(tmp_path):
    ranges = {"stiffness": {"set": [40, 60]}, "damping": {"scale": [0.5, 3]}, "motor_strength": {"add": [1, 2]}}

    class Driven(vecrl.load_task("Cartpole")):
        def setup(self):
            super().setup()
            self.cartpole.set_drive(stiffness=20, damping=2)

    run = vecrl.train(Driven, num_envs=4, max_iterations=1, logdir=tmp_path, overrides={"randomize": ranges})
    joints = run.export(tmp_path / "out")["joints"]
    assert [joints[name] for name in ("stiffness", "damping", "strength")] == [[50, 50], [2, 2], [2.5, 2.5]]
    assert run.make_task(8, overrides={"play.randomize": True}).cartpole.drive_stiffness.std() > 1


def test_gravity_size_and_restitution_act():
    ranges = {"gravity": {"scale": [0.5, 2]}, "scale": {"scale": [0.5, 1.5]}, "restitution": {"set": [0.3, 0.9]}}

    class Dropped(Drifter):
        def create_scene(self, scene):
            scene.add_ground()
            scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 1))

        def reset_envs(self, envs):
            pass

    settings = {"randomize": ranges, "env.episode_length": 10**4, "sim": {"dt": 0.001, "decimation": 1}}
    task, states = vecrl.make(Dropped, 16, "cpu", overrides=settings), []
    for _ in range(1200):
        task.sim.step()
        states.append(torch.stack([task.ball.root_pos[:, 2], task.ball.root_lin_vel[:, 2]]))
    heights, speeds = torch.stack(states).unbind(1)
    gravity = -speeds[99] / 0.1
    assert 0.5 * G < gravity.min() < gravity.max() / 2 < G
    torch.testing.assert_close(heights.amin(0), 0.1 * task.ball.scale, atol=0.01, rtol=0)
    torch.testing.assert_close(speeds.amax(0) / -speeds.amin(0), task.ball.restitution[:, 0], atol=0.02, rtol=0)


def test_a_payload_and_an_inertia_follow_the_theorem_of_parallel_axes():
    def mass_matrix(**randomize):
        return vecrl.make(
            "Quadruped",
            1,
            "cpu",
            overrides={
                "task.start_noise": 0,
                "randomize": {},
                **{f"randomize.{key}": entry for key, entry in randomize.items()},
            },
        ).robot.mass_matrix[0, :6, :6]

    place, plain = torch.tensor([0.2, -0.1, 0.3]), mass_matrix()
    arm = torch.cat([torch.eye(3), torch.linalg.cross(torch.eye(3), place.expand(3, 3)).T], dim=1)
    loaded = mass_matrix(payload={"add": [4, 4], "position": place.tolist()})
    torch.testing.assert_close(loaded - plain, 4 * arm.T @ arm, atol=1e-4, rtol=0)
    doubled, tripled = (mass_matrix(inertia={"scale": [factor] * 2}) - plain for factor in (2, 3))
    assert doubled[:3].abs().max() < 1e-5 < 0.01 < doubled.diagonal()[3:].min()
    torch.testing.assert_close(tripled, 2 * doubled, atol=1e-5, rtol=0)


def test_a_curriculum_widens_a_range_and_a_resumed_run_keeps_it(cli):
    widen = "def update_curriculum(self, iteration, metrics): self.randomize_ranges['mass'] = 1, 1 + iteration"
    train = ("train", "--task", write_task(widen), "--num_envs", 200, "randomize.mass={scale: [1, 1]}")
    cli(*train, "--max_iterations", 6, "--logdir", "whole")
    cli(*train, "--max_iterations", 3)
    cli(*train, "--max_iterations", 6, "--resume")
    assert differing(last_tensors("whole"), last_tensors()) == []
    assert [line["randomize"]["mass/high"] for line in log_of(only_run())[1:]] == [2, 3, 4, 5, 6]
    task = vecrl.Run("runs", task="mine.py").make_task(200, "cpu", {"play.randomize": True})
    task.reset()
    assert task.ball.mass.max() > 5.5
    for bounds, message in {(-1, 1): "negative", (2, 1): "lower end first"}.items():
        with pytest.raises(vecrl.VecrlError, match=message):
            task.randomize_ranges["mass"] = bounds


@pytest.mark.slow
def test_automatic_randomisation_widens_each_end_as_far_as_the_reward_holds(cli):
    reward = (
        "def compute_rewards(self): return {'height': (self.ball.mass[:, 0] < 2).float(), 'effort': 0 * self.rew_buf}"
    )
    train = ("train", "--task", write_task(reward), "--num_envs", 64, "train.auto_randomize=true", "train.epochs=1")
    train += ("randomize.mass={set: [0.9, 1.1], limits: [0.2, 4]}",)
    cli(*train, "--max_iterations", 120, "--logdir", "whole")
    log = [line["randomize"] for line in log_of(only_run("whole"))]
    assert log[-1]["mass/low"] == pytest.approx(0.2)
    assert 1.7 < log[-1]["mass/high"] <= max(line["mass/high"] for line in log) < 2.3
    cli(*train, "--max_iterations", 35)
    cli(*train, "--max_iterations", 120, "--resume")
    assert differing(last_tensors("whole"), last_tensors()) == []
    assert "needs entries" in cli(*train[:-1], status=2).err
