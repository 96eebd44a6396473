import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import CARTPOLE, G, simulate, write_mjcf

RADIUS = 0.05
RESTITUTIONS = torch.tensor([0.3, 0.5, 0.7, 0.9, 1.0]).repeat_interleave(8)
HEIGHTS = torch.linspace(0.5, 2, 8).repeat(5)  # so that the impacts fall anywhere within a step


def ball_above(ground, folder):
    if ground == "an MJCF plane":
        bodies = f'<geom type="plane" size="1 1 1"/><body name="ball"><freejoint/><geom size="{RADIUS}"/></body>'
        return vecrl.Scene.from_mjcf(write_mjcf(folder, bodies))
    scene = vecrl.Scene()
    if ground == "a plane":
        scene.add_ground()
    elif ground == "a terrain":
        scene.add_height_field(np.zeros((4, 4)), 0.5)
    else:
        scene.add_actor("table", vecrl.box((1, 1, 0.2), 1), pos=(0, 0, -0.1), fixed_base=True)
    scene.add_actor("ball", vecrl.sphere(RADIUS, 0.2))
    return scene


def first_apex(sim, actor):
    """The greatest height after the first rebound."""
    apex, rose = torch.zeros(sim.num_envs), torch.zeros(sim.num_envs, dtype=torch.bool)
    for _ in range(round(1.4 / sim.dt)):
        sim.step()
        rose |= actor.root_lin_vel[:, 2] > 0
        apex = torch.maximum(apex, actor.root_pos[:, 2] * rose)
    return apex


@pytest.mark.parametrize("ground", ["a plane", "a terrain", "a fixed actor", "an MJCF plane"])
def test_a_ball_rises_to_the_square_of_its_restitution(ground, tmp_path):
    sim = vecrl.Sim(ball_above(ground, tmp_path), len(HEIGHTS), "cpu")
    ball = sim.actor("ball")
    ball.set_parameters(restitution=RESTITUTIONS)
    ball.set_root_state(pos=(HEIGHTS[:, None] + RADIUS) * torch.tensor([0, 0, 1]))
    measured = ((first_apex(sim, ball) - RADIUS) / HEIGHTS).sqrt()
    print(f"restitution is off by up to {(measured - RESTITUTIONS).abs().max():.4f}")
    assert torch.allclose(measured, RESTITUTIONS, atol=0.003)


def test_a_box_that_lands_flat_rebounds_as_a_ball_does():
    sim, box = simulate(vecrl.box((0.3, 0.2, 0.1), 2), pos=(0, 0, 1.05), restitution=0.6)
    assert first_apex(sim, box) - 0.05 == pytest.approx(0.36, abs=0.003)
    assert box.root_ang_vel.abs().max() < 0.05


def test_a_ball_comes_to_rest_when_the_series_of_its_bounces_ends():
    (sim, ball), (dull_sim, dull) = (
        simulate(vecrl.sphere(RADIUS, 1), pos=(0, 0, 1.05), restitution=e) for e in (0.8, 0)
    )
    seconds = (2 / G) ** 0.5 * (1 + 0.8) / (1 - 0.8)
    for each in (sim, dull_sim):
        each.step(round((seconds + 0.3) / sim.dt))
    assert ball.root_lin_vel.abs().max() < 1e-4
    assert ball.root_pos[0, 2] == pytest.approx(dull.root_pos[0, 2].item(), abs=1e-6)


@pytest.mark.parametrize("mass", [1.0, 3.0, 1000.0])
def test_two_balls_keep_their_momentum_and_the_larger_restitution_holds(mass):
    scene, speeds = vecrl.Scene(), torch.tensor([1.0, 3.0, 30.0])
    scene.add_actor("cue", vecrl.sphere(RADIUS, mass), restitution=0.2)
    scene.add_actor("object", vecrl.sphere(RADIUS, 1), pos=(0.2, 0, 0), restitution=0.8)
    sim = vecrl.Sim(scene, 3, "cpu")
    sim.actor("cue").set_root_state(lin_vel=speeds[:, None] * torch.tensor([1, 0, 0]))
    sim.step(40)
    cue, struck = (sim.actor(name).root_lin_vel[:, 0] / speeds for name in ("cue", "object"))
    assert cue.tolist() == pytest.approx([(mass - 0.8) / (mass + 1)] * 3, abs=0.003)
    assert struck.tolist() == pytest.approx([1.8 * mass / (mass + 1)] * 3, abs=0.003)


def test_a_glancing_ball_slides_or_grips_by_coulombs_law():
    sim, ball = simulate(vecrl.sphere(RADIUS, 1), 3, ground=0.2, gravity=False, pos=(0, 0, 0.06), restitution=0.5)
    ball.set_root_state(lin_vel=[[1, 0, -2], [5, 0, -2], [20, 0, -2]])
    sim.step(3)
    assert ball.root_lin_vel[:, 2].tolist() == pytest.approx([1, 1, 1], abs=0.02)
    assert ball.root_lin_vel[:, 0].tolist() == pytest.approx([5 / 7, 5 - 0.2 * 3, 20 - 0.2 * 3], abs=0.02)


def test_misuse():
    with pytest.raises(vecrl.VecrlError, match="restitution must be at most 1"):
        simulate(vecrl.sphere(1, 1), restitution=1.5)
    with pytest.raises(vecrl.VecrlError, match="restitution cannot act"):
        simulate(vecrl.sphere(1, 1), restitution=0.5, collide=False)
    with pytest.raises(vecrl.VecrlError, match="restitution cannot act"):
        simulate(CARTPOLE, collide=False)[1].set_parameters(restitution=0.5)
    _, ball = simulate(vecrl.sphere(1, 1), restitution=0.25)
    for wrong in (-0.1, 1.1, np.nan):
        with pytest.raises(vecrl.VecrlError, match="restitution must be from 0 to 1"):
            ball.set_parameters(restitution=wrong)
    assert ball.restitution.tolist() == [[0.25]]
