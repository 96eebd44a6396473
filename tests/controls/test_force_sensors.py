from dataclasses import replace

import numpy as np
import pytest
import torch

import vecrl
from tests.controls.rig import TREES, Rig, frames_of
from tests.helpers import G, inertial, joint, link, same_bits, simulate, write_urdf

LOOP = '<equality><connect body1="free_tool" body2="fixed_weight" anchor=".02 0 0"/></equality>'
SCENES = {
    "pyramids": (TREES, ""),
    "cones": (TREES, '<option cone="elliptic" impratio="3"/>'),
    "a loop and rolling friction": (
        TREES.replace('type="plane"', 'type="plane" condim="6" friction="1 .02 .01"'),
        LOOP,
    ),
}


def sensors_of(rig):
    return [
        {frame: torch.cat(actor.force_sensor(frame), 1).numpy() for frame in frames_of(actor)} for actor in rig.actors
    ]


def errors_of(rig):
    """For each environment and actor, against the largest of the actor's readings, or its weight."""
    errors = []
    for actor, sensors in zip(rig.actors, sensors_of(rig), strict=True):
        for env, (_, data) in enumerate(rig.twins):
            expected = [
                np.r_[data.sensor(f"force_{name}").data, data.sensor(f"torque_{name}").data] for name in sensors
            ]
            actual = [reading[env] for reading in sensors.values()]
            errors.append(
                np.abs(np.subtract(actual, expected)).max()
                / max(np.abs(expected).max(), G * actor.mass[env].sum().item())
            )
    print(f"median {np.median(errors):.1e}, worst {max(errors):.1e}")
    return np.array(errors)


def push(rig):
    for actor in rig.actors:
        for name in actor.body_names:
            wrench = rig.random.normal(0, [3, 3, 3, 0.2, 0.2, 0.2])
            points = np.array([data.body(name).xipos for _, data in rig.twins])
            actor.set_body_forces(wrench[:3], wrench[3:], points=points, bodies=name)
            for _, data in rig.twins:
                data.body(name).xfrc_applied = wrench


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("asked", ["before", "afterwards"])
def test_they_agree_with_mujoco(tmp_path, scene, asked):
    rig = Rig(tmp_path, 20, *SCENES[scene])
    if asked == "before":
        sensors_of(rig)
    rig.load()
    push(rig)
    rig.follow()
    rig.sim.step()
    touching = [{model.geom_bodyid[geom] for geom in data.contact.geom1} for model, data in rig.twins]
    assert sum(0 in bodies for bodies in touching) > 10
    assert sum(len(bodies) > 1 for bodies in touching) > 2
    assert errors_of(rig).max() < 1e-4


def test_a_weld_bears_its_share(tmp_path):
    """A beam on a loose ball joint is welded to the world, so that its sensor can feel no torque."""
    beam = '<body name="beam" pos="0 0 1"><joint type="ball"/><geom size=".1" pos=".3 .2 0" mass="2"/></body>'
    rig = Rig(tmp_path, 1, beam, '<equality><weld body1="beam" torquescale=".7"/></equality>')
    sensor = rig.actors[0].force_sensor("beam")
    rig.sim.step(200)
    assert sensor.torque.abs().max() < 1e-4
    assert sensor.force[0, 2] == pytest.approx(2 * G, rel=0.01)


@pytest.fixture
def pendulum(tmp_path):
    """A URDF, whose wrist and load are merged into its arm."""
    below = '<origin xyz="0 0 -0.2"/>'
    links = [link(name, inertial(mass)) for name, mass in {"base": 1, "arm": 2, "wrist": 3, "load": 4}.items()]
    joints = (
        joint("base", "arm", "continuous"),
        joint("arm", "wrist", inside=below),
        joint("wrist", "load", inside=below),
    )
    return vecrl.load_asset(write_urdf(tmp_path, *links, *joints))


def test_each_link_of_a_urdf_bears_what_hangs_from_it(pendulum):
    sim, robot = simulate(pendulum, 2, ground=None, fixed_base=True)
    sensors = [robot.force_sensor(name) for name in robot.body_names]
    robot.set_parameters(mass=18.0, bodies="arm", envs=[1])
    sim.step(3)
    borne = torch.stack([sensor.force[:, 2] for sensor in sensors], 1) / G
    assert torch.allclose(borne, torch.tensor([[10.0, 9, 7, 4], [19, 18, 14, 8]]))

    sim.reset([0])
    assert not sensors[1].force[0].any()
    assert sensors[1].force[1].any()


def test_a_reading_is_saved_and_a_state_without_one_gets_it_again(pendulum):
    (first, robot), (second, twin), (plain, other) = (
        simulate(pendulum, ground=None, fixed_base=True) for _ in range(3)
    )
    sensor = robot.force_sensor("wrist")
    for sim, actor in ((first, robot), (plain, other)):
        actor.set_dof_state(pos=0.5, vel=2.0)
        sim.step(5)
    assert all(same_bits(tensor, first.state_dict()[name]) for name, tensor in plain.state_dict().items())
    second.load_state_dict(first.state_dict())
    assert all(map(same_bits, twin.force_sensor("wrist"), sensor))

    second.step(9)
    second.load_state_dict(plain.state_dict())
    assert torch.allclose(twin.force_sensor("wrist").force, sensor.force, rtol=1e-5)
    second.step()
    first.step()
    assert all(map(same_bits, twin.force_sensor("wrist"), sensor))


def test_an_old_checkpoints_model_has_sensors_on_all_but_its_merged_links(pendulum):
    old = replace(pendulum, links=tuple(replace(each, parent=-1, own_inertial=None) for each in pendulum.links))
    sim, robot = simulate(old, ground=None, fixed_base=True)
    sensor = robot.force_sensor("base")
    sim.step()
    assert sensor.force[0, 2] == pytest.approx(10 * G)
    with pytest.raises(vecrl.VecrlError, match="lacks the mass of 'wrist'"):
        robot.force_sensor("wrist")
