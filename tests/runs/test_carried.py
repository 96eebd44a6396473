"""What a task keeps in Python reaches a resumed, played or exported run."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import vecrl
from tests.helpers import DRIFTER, differing, write_task

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
SMALL = {"num_envs": 4, "device": "cpu"}

HOARDER = f"""
import collections, enum, random, numpy as np, torch, vecrl
TICKS = 0
Stage = enum.Enum("Stage", "EASY HARD")

class Filter:
    def __init__(self): self.mean, self.count = torch.zeros(3), 0

def scaling(factor):
    return lambda x, offset=factor: factor * x + offset

def counter():
    count = 0
    def tick():
        nonlocal count
        count += 1
        return count
    return tick

class Hoarder(vecrl.load_task({str(DRIFTER)!r})):
    shared = {{"level": 0}}

    def setup(self):
        global TICKS
        super().setup()
        TICKS = self.shared["level"] = 0
        self.history, self.pair, self.table, self.seen = [], (0, 1.0), {{1: 0.0}}, set()
        self.number, self.array, self.recent = np.float32(1), np.zeros(2), collections.deque(maxlen=3)
        self.sums = torch.zeros(self.num_envs, 3)
        self.first_column, self.last, self.filters = self.sums[:, 0], self.ball.root_pos, [Filter()]
        self.generator, self.drawer = np.random.default_rng(0), torch.Generator().manual_seed(0)
        self.is_new = True
        self.net, self.stage, self.live = torch.nn.Linear(3, 1), Stage.EASY, None
        self.optimizer = torch.optim.Adam(self.net.parameters(), 0.1)
        self.gain, self.tick, self.spread = scaling(1.0), counter(), torch.distributions.Uniform(0.0, 1.0)
        self.choice, self.hook = torch.distributions.Categorical(logits=torch.zeros(3)), self.compute_rewards

    def post_physics_step(self):
        global TICKS
        TICKS += 1
        if hasattr(self, "is_new"):
            del self.is_new
            self.late, self.counts = torch.zeros(self.num_envs), collections.defaultdict(int)
        self.counts[TICKS] += 1
        self.late += self.gain(self.tick()) + self.spread.sample() + self.choice.sample()
        self.late += len(self.counts)
        self.sums += self.actions
        self.moved = (self.ball.root_pos - self.last).sum(1)
        self.last = self.ball.root_pos.clone()
        if self.live is None:
            self.live = self.ball.root_lin_vel[:, 1]
        self.filters[0].mean = self.filters[0].mean.lerp(self.actions.mean(0), 0.1)
        self.filters[0].count += 1

    def update_curriculum(self, iteration, metrics):
        self.history.append(iteration)
        self.recent.append(iteration)
        self.seen.add((iteration, "a"))
        self.pair = (self.pair[0] + 1, self.pair[1] / 2)
        self.table[iteration + 1] = self.table[iteration] + 1
        self.number, self.stage = self.number * np.float32(1.1), Stage.HARD
        self.array += self.generator.random(2)
        self.shared["level"] += 1
        self.gain, self.spread = scaling(iteration + 1.0), torch.distributions.Uniform(0.0, iteration + 1.0)
        self.hook = self.compute_rewards
        self.optimizer.zero_grad()
        self.net(self.sums).square().mean().backward()
        self.optimizer.step()

    def compute_rewards(self):
        kept = sum(self.history) + sum(self.recent) + len(self.seen) + sum(self.pair) + sum(self.table.values())
        kept += float(self.number) + self.array.sum() + self.shared["level"] + TICKS + self.stage.value
        kept += self.filters[0].count + self.filters[0].mean.sum() + torch.rand((), generator=self.drawer)
        kept = kept + self.first_column + self.late + self.moved + self.live + self.net(self.sums)[:, 0]
        return super().compute_rewards() | {{"height": kept}}
"""


def assert_resumes_exactly(task, **options):
    whole = vecrl.train(task, max_iterations=4, logdir="whole", **SMALL, **options)
    vecrl.train(task, max_iterations=2, **SMALL, **options)
    vecrl.train(task, resume=True, max_iterations=3, **options)
    resumed = vecrl.train(task, resume=True, max_iterations=4, **options)
    assert [line["rewards"] for line in resumed.history] == [line["rewards"] for line in whole.history]
    assert differing(load_file(resumed.checkpoint), load_file(whole.checkpoint)) == []
    return resumed


def test_every_kind_of_data_resumes_exactly_and_is_played_with_other_environments():
    Path("hoarder.py").write_text(HOARDER)
    run = assert_resumes_exactly("hoarder.py")
    task = run.make_task(6)
    assert (task.history, task.pair, type(task.number), task.filters[0].count) == (
        [1, 2, 3],
        (3, 0.125),
        np.float32,
        16,
    )
    assert (task.sums.any(), task.filters[0].mean.all()) == (False, True)
    task.step(torch.ones(6, 3))
    assert torch.equal(task.live, task.ball.root_lin_vel[:, 1])
    assert run.evaluate()["episodes"] == 6


@pytest.mark.parametrize(
    ("start", "change", "name"),
    [
        ("pass", "self.later = type('Helper', (), {})()", "self.later (Helper)"),
        ("self.shape = torch.relu", "self.shape = torch.tanh", "self.shape"),
        ("self.levels = iter(range(9))", "self.level = next(self.levels)", "self.levels (range_iterator)"),
        ("self.f, self.g = lambda x: x, lambda x: -x", "self.f = self.g", "self.f (a new function)"),
        ("self.share = __import__('fractions').Fraction(1)", "self.share /= 2", "self.share (a new Fraction)"),
        ("self.flags = bytearray(3)", "self.flags[i] = 1", "self.flags (bytearray"),
        ("self.todo = __import__('queue').Queue()", "self.todo.put(i)", "self.todo (Queue"),
    ],
)
def test_what_no_checkpoint_can_hold_is_refused_by_name(caplog, start, change, name):
    task = write_task(f"def setup(self): super().setup(); {start}\ndef update_curriculum(self, i, m): {change}")
    run = vecrl.train(task, max_iterations=2, **SMALL)
    with pytest.raises(vecrl.VecrlError, match="cannot go on as it was") as refusal:
        vecrl.train(resume=run, max_iterations=3)
    run.policy()
    assert (name in str(refusal.value), name in caplog.text) == (True, True)


def test_global_generators_follow_the_seed_resume_exactly_and_stay_the_callers():
    draws = "torch.rand(3) + numpy.random.randn() + random.gauss(0, 1)"
    task = write_task(
        f"def setup(self): import numpy, random; super().setup(); self.wind = {draws}\n"
        f"def pre_physics_step(self, a): import numpy, random; super().pre_physics_step(a + self.wind + {draws})"
    )

    def draw_and_look(_=None):
        own.append((torch.rand(()).item(), np.random.randn(), random.gauss(0, 1)))

    def seed():
        torch.manual_seed(5), np.random.seed(5), random.seed(5)

    own, steps = [], {"train.rollout_steps": 3}  # an odd number leaves a normal draw in reserve
    seed()
    run = assert_resumes_exactly(task, seed=1, overrides=steps, callback=draw_and_look)
    assert run.evaluate() == run.evaluate()
    other = vecrl.train(task, seed=2, max_iterations=1, logdir="other", overrides=steps)
    assert other.make_task(overrides={"play.seed": 2}).wind.tolist() != run.make_task().wind.tolist()
    draw_and_look()
    seed()
    for _ in range(9):
        draw_and_look()
    assert own[:9] == own[9:]


def test_what_a_tasks_file_draws_as_it_is_imported_is_the_same_every_time():
    drawn = []
    for name in ("first.py", "second.py"):
        Path(name).write_text(
            "import numpy, torch, vecrl\n"
            "class Drawn(vecrl.load_task('Cartpole')): numbers = torch.rand(()).item(), numpy.random.rand()"
        )
        drawn.append(vecrl.load_task(name).numbers)
    assert drawn[0] == drawn[1]


@pytest.mark.parametrize("iterations", [1, 3])
def test_a_ramp_on_the_class_is_played_as_trained_and_a_callback_that_plays_leaves_it_alone(iterations):
    task = write_task(
        "level = 0\n"
        "def update_curriculum(self, iteration, metrics): type(self).level += 1\n"
        "def compute_metrics(self): return {'level': torch.full((self.num_envs,), float(self.level))}"
    )

    def play_the_latest(line):
        return line["iteration"] > 1 and not vecrl.Run("runs", task).make_task(1)

    often = {"train.save_interval": 1}
    run = vecrl.train(task, max_iterations=iterations, overrides=often, callback=play_the_latest, **SMALL)
    assert run.evaluation["metrics"]["level"] == iterations - 1
    resumed = vecrl.train(resume=run, max_iterations=iterations + 1)
    assert [line["metrics"]["level"] for line in resumed.history] == list(range(iterations + 1))


RAMPS = {
    "cfg": ("pass", "self.cfg.max_force = force", "self.cfg.max_force"),
    "a dict": ("self.forces = {'cart': 1}", "self.forces['cart'] = force", "self.forces['cart']"),
    "a tensor": ("self.force = torch.ones(1)", "self.force.fill_(force)", "self.force"),
    "add_state": ("self.add_state('force', 1, reset=None)", "self.force = force", "self.force"),
    "a row each": ("self.force = torch.ones(self.num_envs, 1)", "self.force[:] = force", "self.force"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", RAMPS)
def test_an_export_and_a_student_get_the_value_that_the_policy_was_last_trained_with(kind):
    start, ramp, force = RAMPS[kind]
    body = (
        f"def setup(self): super().setup(); {start}\n"
        f"def update_curriculum(self, iteration, metrics): force = 10.0 * iteration; {ramp}\n"
        f"def pre_physics_step(self, actions): self.cartpole.set_dof_forces({force} * actions, dofs='slider')\n"
        f"def compute_metrics(self): return {{'force': (torch.ones(self.num_envs, 1) * {force})[:, 0]}}"
    )
    run = vecrl.train(write_task(body, "Cartpole"), max_iterations=3, **SMALL)
    assert run.history[-1]["metrics"]["force"] == 20
    assert run.export("out")["actions"]["scale"] == [20]
    student = vecrl.train(teacher=run, max_iterations=2, num_envs=8)
    assert [line["metrics"]["force"] for line in student.history] == [20, 20]
    assert student.evaluate(3, {"play.episode_length": 2})["metrics"]["force"] == 20


def test_a_ramp_that_steps_keep_for_every_environment_is_played():
    task = write_task(
        "def setup(self):\n"
        "    super().setup()\n"
        "    [self.add_state(name, reset=None) for name in ('ramp', 'own', 'fixed')]\n"
        "    self.plain, self.fixed = torch.zeros(self.num_envs), self.cfg.force\n"
        "def post_physics_step(self): self.ramp += 1; self.plain += 2; self.own += self.actions[:, 0]"
    )
    played = vecrl.train(task, max_iterations=1, **SMALL).make_task(3, overrides={"task.force": 5})
    assert torch.stack([played.ramp, played.plain, played.own, played.fixed], 1).tolist() == [[4, 8, 0, 5]] * 3


@pytest.mark.slow
def test_a_robots_changed_settings_and_drives_resume_and_are_exported_but_pins_win(cli):
    task = write_task(
        "def update_curriculum(self, iteration, metrics):\n"
        "    self.cfg.action_scale *= 2\n"
        "    self.cfg.stiffness = 10.0 * iteration\n"
        "    self.cfg.command_forward = (iteration, iteration)\n"
        "    self.robot.set_drive(damping=2 * self.robot.drive_damping)",
        "Quadruped",
    )
    first = {"task.damping": 0.25, "task.action_scale": 0.125, "env.episode_length": 6}
    run = assert_resumes_exactly(task, overrides=first)
    manifest = run.export("out")
    assert (manifest["actions"]["scale"], manifest["joints"]["stiffness"]) == ([1] * 12, [30] * 12)
    assert manifest["joints"]["damping"] == [2] * 12
    assert run.make_task(1).command.axes[0][2:] == (-1, 1)
    assert run.make_task(1, overrides={"task.stiffness": 7}).robot.drive_stiffness.unique().tolist() == [7]
    Path("trained_with.yaml").write_text("task: {action_scale: 0.125}")
    brief = ("--num_envs", 1, "play.episode_length=1")
    cli("play", run.path, "--task", task, "--cfg_env", "trained_with.yaml", "--export", "again", *brief)
    assert json.loads(Path("again/manifest.json").read_text())["actions"] == manifest["actions"]
