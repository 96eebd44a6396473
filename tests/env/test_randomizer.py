import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import G, same_bits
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
