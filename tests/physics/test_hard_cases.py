"""Where soft contacts alone would fail: fast impacts, heavy loads on light bodies, and deep overlap."""

import math

import pytest
import torch

import vecrl
from tests.helpers import G, collision, inertial, joint, link, same_bits, simulate, solid, write_mjcf, write_urdf

SPEEDS = torch.tensor([1.0, 3, 5, 6, 10, 20, 50]).repeat_interleave(5)


def shoot(sim, shot, sideways=0.0):
    """Along x at the plane x = 0, with each speed at five phases of the step."""
    start = -0.1 - SPEEDS * sim.dt * torch.linspace(0, 0.8, 5).repeat(len(SPEEDS) // 5)
    zero = torch.zeros_like(start)
    shot.set_root_state(torch.stack([start, zero + sideways, zero], 1), lin_vel=torch.stack([SPEEDS, zero, zero], 1))
    sim.step(60)


def range_with(shot, wall, **placement):
    scene = vecrl.Scene(gravity=(0, 0, 0))
    scene.add_actor("wall", wall, **({"fixed_base": True} | placement))
    scene.add_actor("shot", shot, pos=(-1, 0, 0), quat=(0.2, 0.3, 0.1, 1))
    sim = vecrl.Sim(scene, len(SPEEDS), "cpu")
    return sim, sim.actor("shot")


@pytest.mark.parametrize("thickness", [0.002, 0.02])
@pytest.mark.parametrize("kind", ["sphere", "capsule", "box", "cylinder", "hull"])
def test_a_thin_wall_stops_a_fast_body(tmp_path, kind, thickness):
    sim, shot = range_with(solid(tmp_path, kind, 0.02, 0.02, 0.05), vecrl.box((thickness, 40, 40), 1))
    shoot(sim, shot)
    assert (shot.root_pos[:, 0] < 0).all()
    assert (shot.root_lin_vel.norm(dim=1) < 0.7 * SPEEDS).all()


def test_a_wall_of_an_mjcf_scene_stops_a_fast_ball(tmp_path):
    bodies = '<geom type="box" size=".001 1 1"/><body name="ball" pos="-1 0 0"><freejoint/><geom size=".02"/></body>'
    scene = vecrl.Scene.from_mjcf(write_mjcf(tmp_path, bodies, '<option gravity="0 0 0"/>'), dt=0.005)
    sim = vecrl.Sim(scene, len(SPEEDS), "cpu")
    shoot(sim, sim.actor("ball"))
    assert (sim.actor("ball").root_pos[:, 0] < 0).all()


def test_a_fast_ball_takes_a_loose_plate_along_and_momentum_is_kept():
    sim, shot = range_with(vecrl.sphere(0.02, 1), vecrl.box((0.002, 0.3, 0.3), 3), fixed_base=False)
    shoot(sim, shot)
    plate = sim.actor("wall")
    assert (shot.root_pos[:, 0] < plate.root_pos[:, 0]).all()
    assert (shot.root_lin_vel + 3 * plate.root_lin_vel)[:, 0].tolist() == pytest.approx(SPEEDS.tolist(), rel=1e-3)


def test_a_fast_ball_that_only_just_misses_a_post_flies_on():
    sim, shot = range_with(vecrl.sphere(0.02, 0.05), vecrl.box((0.01, 0.01, 1), 1))
    shoot(sim, shot, sideways=0.0255)
    assert same_bits(shot.root_lin_vel[:, 0], SPEEDS)


@pytest.mark.parametrize("foot", [1, 0.1, 0.01, 0.001])
def test_a_stop_over_a_light_foot_bears_a_heavy_body(tmp_path, foot):
    slide = joint(
        "body", "foot", "prismatic", '<origin xyz="0 0 -0.4"/><axis xyz="0 0 1"/><limit lower="-1" upper="0"/>'
    )
    sole = link("foot", inertial(foot, [0.01 * foot] * 3), collision('<box size="0.3 0.3 0.2"/>'))
    sim, robot = simulate(write_urdf(tmp_path, link("body", inertial(10)), sole, slide), pos=(0, 0, 0.5))
    sim.step(400)
    assert 0 < robot.dof_pos.item() < 0.002
    assert robot.root_pos[0, 2] == pytest.approx(0.5, abs=0.003)


def test_a_hinges_stop_on_a_light_toe_bears_a_heavy_body(tmp_path):
    rail = joint("rail", "body", "prismatic", '<axis xyz="0 0 1"/><limit lower="-9" upper="9"/>')
    hinge = joint("body", "toe", "revolute", '<axis xyz="0 -1 0"/><limit lower="-1" upper="0"/>')
    tip = '<origin xyz="0.2 0 0"/>'
    toe = link("toe", inertial(0.005, [1e-6] * 3, tip), collision(origin=tip))
    urdf = write_urdf(tmp_path, link("rail"), link("body", inertial(10)), toe, rail, hinge)
    sim, robot = simulate(urdf, pos=(0, 0, 0.1), fixed_base=True, friction=0.0)
    sim.step(400)
    assert -0.05 < robot.dof_pos[0, 0] < 0


@pytest.mark.parametrize("light", [0.1, 0.01, 0.001])
def test_light_boxes_bear_a_heavy_one(light):
    scene = vecrl.Scene()
    scene.add_ground()
    for level, mass in enumerate([light, light, 10]):
        scene.add_actor(f"box{level}", vecrl.box((0.2, 0.2, 0.1), mass), pos=(0, 0, 0.05 + 0.1 * level))
    sim = vecrl.Sim(scene, 1, "cpu")
    sim.step(600)
    assert sim.actor("box2").root_pos[0].tolist() == pytest.approx([0, 0, 0.25], abs=0.004)
    assert sim.actor("box2").root_lin_vel.abs().max() < 1e-3


@pytest.mark.parametrize("into", ["plane", "terrain", "actor"])
def test_a_buried_box_comes_out_slowly_and_that_is_reported_once(caplog, into):
    scene = vecrl.Scene()
    if into == "plane":
        scene.add_ground()
    elif into == "terrain":
        scene.add_height_field([[0, 0], [0, 0]], 10.0)
    else:
        scene.add_actor("block", vecrl.box((9, 9, 4), 1), pos=(0, 0, -2), fixed_base=True)
    scene.add_actor("box", vecrl.box((0.2, 0.2, 0.2), 1), pos=(0, 0, -0.4))
    sim = vecrl.Sim(scene, 1, "cpu")
    box, fastest, highest = sim.actor("box"), 0.0, -math.inf
    for step in range(600):
        if step == 300:
            sim.reset()
        sim.step()
        fastest, highest = max(fastest, box.root_lin_vel[0, 2].item()), max(highest, box.root_pos[0, 2].item())
    assert fastest < 2.01
    assert highest < 0.1 + 2**2 / (2 * G)
    assert box.root_pos[0, 2] == pytest.approx(0.1, abs=1e-3)
    (line,) = caplog.messages
    assert "'box' was placed 0.5 m deep" in line


def test_a_hard_landing_is_not_reported(caplog):
    sim, box = simulate(vecrl.box((0.2, 0.2, 0.2), 1), pos=(0, 0, 0.11))
    box.set_root_state(lin_vel=(0, 0, -20))
    sim.step(8)
    assert box.root_pos[0, 2] < 0.05
    sim.step(100)
    assert not caplog.messages
