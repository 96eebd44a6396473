import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import same_bits
from vecrl.sim import capacity

ONES = torch.ones(4, 3)


def make(task=Drifter, **overrides):
    return vecrl.make(task, device="cpu", overrides={key.replace("__", "."): overrides[key] for key in overrides})


def trajectory(task, steps=25):
    generator = torch.Generator().manual_seed(0)
    task.reset()
    rows = []
    for _ in range(steps):
        observations, reward, *_ = task.step(torch.randn(task.actions.shape, generator=generator))
        rows.append(torch.cat([observations["critic"], reward[:, None]], 1))
    return torch.stack(rows)


def test_hooks_run_in_the_documented_order():
    calls = []

    def logged(name):
        def hook(self, *arguments):
            calls.append(name)
            return getattr(Drifter, name)(self, *arguments)

        return hook

    order = ["pre_physics_step", "pre_physics_substep", "pre_physics_substep", "post_physics_step"]
    order += ["compute_terminations", "compute_rewards", "total_reward", "compute_metrics"]
    order += ["compute_observations", "reset_envs", "compute_observations"]
    task = make(type("Logged", (Drifter,), {name: logged(name) for name in order}))
    calls.clear()
    task.step(ONES)
    assert calls == order


def test_the_reward_is_the_weighted_sum_and_every_term_sees_clipped_actions():
    task = make()
    _, reward, _, _, info = task.step(1e6 * ONES)
    assert task.actions.tolist() == ONES.tolist()
    torch.testing.assert_close(reward, 2 * task.ball.root_pos[:, 2] - 0.5 * 3)
    assert info["rewards"]["effort"].tolist() == [-1.5] * 4
    task.reward_weights["height"] = 0
    assert task.step(ONES)[1].tolist() == [-1.5] * 4
    with pytest.raises(vecrl.VecrlError, match="Did you mean 'height'"):
        task.reward_weights["hieght"] = 1


def test_a_time_out_and_a_termination_are_told_apart():
    task = make(env__episode_length=3, task__edge=5)
    task.ball.set_root_state(pos=(6, 0, 1), envs=[1])
    ends = [[flags.tolist() for flags in task.step(ONES)[2:4]] for _ in range(3)]
    assert ends[0] == [[False, True, False, False], [False] * 4]
    assert ends[2] == [[False] * 4, [True, False, True, True]]
    assert task.progress_buf.tolist() == [0, 2, 0, 0]
    assert task.reset_buf.tolist() == [True, False, True, True]


def test_a_reset_shows_in_the_same_step_and_clears_actions_and_history():
    class FarAway(Drifter):
        def reset_envs(self, envs):
            self.ball.set_root_state(pos=(5, 0, 1), envs=envs)

    task = make(FarAway, task__edge=10, observations={"pos": {"history": 2}})
    before = task.step(ONES)[0]["actor"]
    task.ball.set_root_state(pos=(20, 0, 1), envs=[2])
    observations, *_, info = task.step(ONES)
    assert observations["actor"][2].tolist() == [5, 0, 1, 0, 0, 0, 0, 0, 0]
    assert task.last_actions.tolist() == [[1] * 3, [1] * 3, [0] * 3, [1] * 3]
    assert info["final_observations"]["actor"][2, 0] > 20
    assert info["metrics"]["x"][2] > 20
    assert same_bits(info["final_observations"]["actor"][:, 3:6], before[:, :3])
    assert same_bits(observations["actor"][0, 3:6], before[0, :3])


def test_what_a_call_returned_is_contiguous_and_stays_unchanged():
    task = make(env__episode_length=2, observations={"actions": {"groups": ["critic"]}})
    observations, reward, terminated, truncated, info = task.step(ONES)
    tensors = [*observations.values(), reward, terminated, truncated, *info["final_observations"].values()]
    copies = [tensor.clone() for tensor in tensors]
    task.step(-ONES)
    task.reset()
    assert all(tensor.is_contiguous() and same_bits(tensor, copy) for tensor, copy in zip(tensors, copies, strict=True))


def test_groups_scale_and_noise():
    terms = {"pos": {"groups": ["critic", "teacher"]}, "actions": {"scale": 10, "noise": 0.1}}
    task = make(env__num_envs=1000, observations=terms)
    observations = task.step(torch.ones(1000, 3))[0]
    assert {group: tensor.shape[1] for group, tensor in observations.items()} == {"actor": 3, "critic": 6, "teacher": 3}
    assert (observations["critic"][:, 3:] == 10).all()
    assert [observations["actor"].min(), observations["actor"].max()] == pytest.approx([9, 11], abs=0.01)
    assert task.obs_buf is observations["actor"]


def test_a_second_actor_changes_nothing_else_and_is_put_back_by_resets():
    class WithCrate(vecrl.load_task("Quadruped")):
        def create_scene(self, scene):
            scene.add_actor("crate", vecrl.box((0.5, 0.5, 0.5), 1), pos=(3, 0, 2))
            super().create_scene(scene)

    task = make(WithCrate, env__num_envs=4, env__episode_length=10)
    assert same_bits(trajectory(task), trajectory(make("Quadruped", env__num_envs=4, env__episode_length=10)))
    task.reset_idx([1])
    crate = task.sim.actor("crate")
    assert (crate.root_pos[:, 2] == 2).tolist() == [False, True, False, False]


def test_an_empty_substep_hook_changes_no_bit():
    class Substepped(vecrl.load_task("Quadruped")):
        def pre_physics_substep(self):
            pass

    plain, hooked = make("Quadruped", env__num_envs=20), make(Substepped, env__num_envs=20)
    assert same_bits(trajectory(plain), trajectory(hooked))
    assert plain.robot.contact_force.any()
    assert all(same_bits(tensor, hooked.state_dict()[name]) for name, tensor in plain.state_dict().items())


def test_a_task_that_writes_into_a_view_is_told_the_setter():
    class Careless(Drifter):
        def pre_physics_step(self, actions):
            self.ball.root_pos[:] = actions

    with pytest.raises(vecrl.VecrlError, match="set_root_state"):
        make(Careless).step(ONES)


def test_state_is_copied_into_cleared_by_resets_and_saved():
    class Counting(Drifter):
        def setup(self):
            super().setup()
            self.add_state("visits", (), reset=7.0)
            self.add_state("level", 2, reset=None)

        def post_physics_step(self):
            self.visits = self.visits + 1
            self.level += 1

    task = make(Counting)
    visits = task.visits
    task.step(ONES)
    task.reset_idx(torch.tensor([2]))
    assert task.visits is visits
    assert (visits.tolist(), task.level.tolist()) == ([8, 8, 7, 8], [[1, 1]] * 4)
    with pytest.raises(vecrl.VecrlError, match=r"visits has shape \(4,\)"):
        task.visits = torch.zeros(3)
    other = make(Counting)
    other.load_state_dict(task.state_dict())
    assert other.visits.tolist() == [8, 8, 7, 8]
    assert same_bits(trajectory(other), trajectory(task))


def test_reset_idx_within_a_step_ends_the_episode_as_a_time_out_does():
    class Impatient(Drifter):
        def post_physics_step(self):
            self.reset_idx([0])

    history = {"observations__pos__history": 2}
    task, plain = make(Impatient, **history), make(**history)
    observations, _, terminated, truncated, _ = task.step(ONES)
    assert (truncated.tolist(), terminated.any()) == ([True, False, False, False], False)
    assert observations["actor"][0].tolist() == [0, 0, 1, 0, 0, 0, 0, 0, 0]
    assert same_bits(observations["actor"][1:], plain.step(ONES)[0]["actor"][1:])


def test_a_trial_run_that_breaks_off_ends_no_episode():
    class Arriving(Drifter):
        def post_physics_step(self):
            self.fallen = self.progress_buf < 0

        def compute_terminations(self):
            self.reset_idx(self.progress_buf == 0)  # which holds only before the first step
            return {"fell": self.fallen}

    assert not make(Arriving).step(ONES)[3].any()


def test_the_first_episode_starts_as_later_ones_do():
    class Moved(Drifter):
        def setup(self):
            super().setup()
            self.ball.set_root_state(pos=(9, 9, 9))

    assert make(Moved).obs_buf[:, :3].tolist() == [[0, 0, 1]] * 4


def test_a_reward_may_use_what_a_step_creates():
    class Late(Drifter):
        def post_physics_step(self):
            self.height = self.ball.root_pos[:, 2] * 0 + 1

        def compute_rewards(self):
            return {"height": self.height, "effort": self.height}

    assert make(Late).step(ONES)[1].tolist() == [1.5] * 4


@pytest.mark.parametrize(
    ("hooks", "overrides", "message"),
    [
        ({}, {"rewards__effort": None}, "'effort' has no weight"),
        ({}, {"rewards__hieght": 1}, "Did you mean 'height'"),
        ({}, {"observations__poss__scale": 2}, "Did you mean 'pos'"),
        ({}, {"observations": {"pos": {"groups": ["critic"]}, "actions": {"groups": []}}}, "actor observes nothing"),
        ({"compute_rewards": lambda self: self.rew_buf}, {}, "must return a dict"),
        ({"compute_rewards": lambda self: {"height": self.actions}}, {}, r"'height' has shape \(4, 3\)"),
        ({"compute_terminations": lambda self: {"fell": self.rew_buf}}, {}, "'fell'.*bool"),
        ({"compute_observations": lambda self: {"x": 1.0}}, {}, "'x' is a float"),
        ({"total_reward": lambda self, terms: self.rew_buf.sum()}, {}, "total_reward has shape"),
        ({}, {"observations__pos__groups": ["actor", "critc"]}, "Did you mean 'critic'"),
        ({}, {"observations__pos": {"groups": ["critic"], "noise": 1}}, "only the critic"),
        ({"reset_envs": lambda self: None}, {}, r"must be reset_envs\(self, envs\)"),
        ({"__init__": lambda self, cfg: None}, {}, "setup"),
        ({"compute_termination": lambda self: {}}, {}, "The hook is compute_terminations"),
        ({"reset_idx": lambda self, env_ids: None}, {}, "The hook is reset_envs"),
        ({"reset_envs": lambda self, envs: self.reset_idx([0])}, {}, "cannot call reset_idx"),
        ({"compute_metrics": lambda self: self.reset_buf.fill_(True)}, {}, "writes to reset_buf"),
        ({"setup": lambda self: None}, {}, "must set self.num_actions"),
        ({"setup": lambda self: setattr(self, "dt", 1)}, {}, "self.dt belongs to VecTask"),
        ({"setup": lambda self: self.add_state("step")}, {}, "add_state"),
        ({"create_scene": vecrl.VecTask.create_scene}, {}, "has no create_scene"),
    ],
)
def test_a_wrong_task_is_refused_when_it_is_made(hooks, overrides, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        make(type("Wrong", (Drifter,), hooks), **overrides)


def test_wrong_actions_and_ids_are_refused():
    task = make()
    with pytest.raises(vecrl.VecrlError, match=r"\(4, 2\).*\(4, 3\)"):
        task.step(torch.zeros(4, 2))
    with pytest.raises(vecrl.VecrlError, match=r"reset_idx: env_ids holds 4.*0 to 3"):
        task.reset_idx([4])


def test_torchs_default_type_does_not_matter():
    torch.set_default_dtype(torch.float64)
    try:
        observations = vecrl.make(Drifter, device="cpu").step(torch.zeros(4, 3))[0]
    finally:
        torch.set_default_dtype(torch.float32)
    assert observations["actor"].dtype == torch.float32


def test_kernels_that_are_shared_among_threads_give_each_environment_its_own_numbers(monkeypatch):
    def observed(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        overrides = {"observations.pos": {"noise": 0.1, "history": 2}, "randomize.mass.scale": [0.5, 2]}
        return vecrl.make(Drifter, 7001, "cpu", overrides=overrides).step(torch.ones(7001, 3))[0]["actor"]

    assert same_bits(observed(1), observed(3))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"task.delay": 1e5}, "Lower task.delay"), ({"observations.dof_pos.history": 10_000}, "would fit")],
)
def test_an_absurd_size_is_refused_before_its_memory_is_taken(monkeypatch, overrides, message):
    monkeypatch.setattr(capacity, "free_bytes", lambda _: 10**8)
    with pytest.raises(vecrl.VecrlError, match=message):
        vecrl.make("Quadruped", 64, "cpu", overrides=overrides)
    with pytest.raises(vecrl.VecrlError, match="would fit"):
        vecrl.make(Drifter, 64, "cpu").add_state("map", (1000, 1000))
