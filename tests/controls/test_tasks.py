"""A task may use every control, compiled or not, and goes on exactly after a restart."""

import pytest
import torch

import vecrl
from tests.compiled.test_tasks import outcomes, pair, program_of
from tests.helpers import CARTPOLE
from tests.pretend_cuda.taped import taped_cards
from tests.pretend_cuda.test_commands import BOTH, CARD, SMALL, UNTIL_REPLAYED, graphs


class Juggler(vecrl.VecTask):
    """It asks for the Jacobian in `setup`, and for the rest only in a step."""

    def create_scene(self, scene):
        scene.add_ground()
        scene.add_actor("robot", vecrl.load_asset(CARTPOLE), pos=(0, 0, 2), fixed_base=True)
        scene.add_actor("ball", vecrl.sphere(0.1, 1), pos=(3, 0, 0.3))

    def setup(self):
        self.robot, self.ball, self.num_actions = self.sim.actor("robot"), self.sim.actor("ball"), 2
        self.robot.set_drive(damping=1.0)
        self.jacobian, self.feels = self.robot.jacobian("pole"), True

    def reset_envs(self, envs):
        self.robot.set_dof_state(pos=self.random.uniform(-0.5, 0.5, 2), envs=envs)
        self.ball.set_parameters(scale=self.random.uniform(0.5, 2), restitution=0.8, envs=envs)

    def pre_physics_step(self, actions):
        self.robot.set_dof_velocity_targets(actions)
        self.robot.set_dof_forces((self.robot.mass_matrix * actions[:, None]).sum(2) + self.robot.bias_force)
        self.ball.set_body_forces((0.1, 0, 0), points=self.ball.root_pos + 0.05)

    def compute_rewards(self):
        return {"strain": self.robot.force_sensor("pole").force[:, 2] if self.feels else self.ball.root_pos[:, 2]}

    def compute_observations(self):
        return {"jacobian": self.jacobian.flatten(1), "spin": self.ball.root_ang_vel}


@pytest.mark.slow
def test_the_compiled_step_agrees_with_the_plain_one_also_when_a_sensor_comes_late():
    def between(task, number):
        task.feels = number >= 10

    tasks = pair(Juggler, 20, **{"rewards.strain": 1.0, "env.episode_length": 13})
    compiled, plain = (outcomes(task, 30, between) for task in tasks)
    torch.testing.assert_close(compiled, plain, rtol=1e-4, atol=1e-4)
    assert program_of(tasks[0])
    assert plain[1]["sim/frame_wrench"].any()


@pytest.mark.slow
def test_a_resumed_run_goes_on_as_an_unbroken_one(tmp_path, caplog):
    def train(name, iterations, **options):
        overrides = {"rewards.strain": 1.0, "env.episode_length": 13}
        given = options or {"num_envs": 8, "overrides": overrides, "logdir": tmp_path / name}
        return vecrl.train(Juggler, max_iterations=iterations, device="cpu", **given)

    whole, broken = train("whole", 4), train("broken", 2)
    resumed = train("broken", 4, resume=broken.path)
    policies = (run.policy(device="cpu").state_dict() for run in (whole, resumed))
    torch.testing.assert_close(*policies, rtol=0, atol=0)
    assert "jacobian" not in caplog.text


@pytest.mark.slow
@pytest.mark.pretend_cuda
def test_it_trains_in_cuda_graphs(cli, caplog):
    with taped_cards():
        cli("train", "--task", f"{__file__}:Juggler", *CARD, *SMALL, *UNTIL_REPLAYED, "rewards.strain=1")
    assert sorted(graphs(caplog)) == BOTH
