import mujoco
import numpy as np
import pytest

import vecrl
from tests.helpers import QUADRUPED, G, inertial, joint, link, simulate, write_mjcf, write_urdf
from vecrl.mujoco_bridge.oracle import mjcf_model
from vecrl.mujoco_bridge.state import set_state


def test_it_reads_gravity_at_rest_and_nothing_in_free_fall():
    sim, box = simulate(vecrl.box((0.2, 0.2, 0.2), 1), pos=(0, 0, 0.3), quat=(1, 0, 0, 1))
    imu = box.imu("box")
    sim.step(10)
    assert imu.accelerometer[0].tolist() == pytest.approx([0, 0, 0], abs=1e-5)
    sim.step(300)
    assert imu.accelerometer[0].tolist() == pytest.approx([0, G, 0], abs=1e-2)
    box.set_root_state(ang_vel=(0, 0, 2))
    assert imu.gyro[0].tolist() == pytest.approx([0, 2, 0], abs=1e-3)


def test_it_agrees_with_mujocos_sensors_at_a_turned_site_on_a_limb(tmp_path):
    bodies = """<body name="base"><freejoint/><geom type="box" size=".1 .2 .3"/>
        <body pos=".4 0 0"><joint type="slide" axis="1 1 0" stiffness="50"/>
        <joint type="ball" pos="0 .1 0" stiffness="2"/>
        <geom size=".1"/><site name="imu" pos=".1 .2 -.05" euler="20 50 -70"/></body></body>"""
    sensors = '<sensor><gyro site="imu"/><accelerometer site="imu"/><velocimeter site="imu"/></sensor>'
    path, random = write_mjcf(tmp_path, bodies, sensors), np.random.default_rng(0)
    sim, model = vecrl.Sim(vecrl.Scene.from_mjcf(path), 1, "cpu"), mjcf_model(path)
    data = mujoco.MjData(model)
    data.qvel = random.normal(0, 2, model.nv)
    mujoco.mj_step(model, data, 100)
    set_state(sim, model, data.qpos[None], data.qvel[None])
    sim.step()
    imu = sim.actor("base").imu("imu")
    mujoco.mj_step(model, data)
    assert np.abs(data.sensordata[3:6]).max() > 1
    assert imu.accelerometer[0].numpy() == pytest.approx(data.sensordata[3:6], abs=1e-4)
    mujoco.mj_forward(model, data)  # the other two are of the new state
    assert np.hstack([imu.gyro[0], imu.lin_vel[0]]) == pytest.approx(np.delete(data.sensordata, [3, 4, 5]), abs=1e-4)
    x, y, z, w = imu.quat[0].tolist()
    rotation = np.zeros(9)
    mujoco.mju_quat2Mat(rotation, np.array([w, x, y, z]))
    assert rotation == pytest.approx(data.site("imu").xmat, abs=1e-5)


@pytest.mark.parametrize("tail", [[], [link("tail", inertial(1e-7, [1e-9] * 3)), joint("body", "tail", "continuous")]])
def test_it_reads_nothing_at_the_centre_of_mass_of_a_body_that_tumbles(tmp_path, tail):
    off_centre = '<origin xyz="0.2 0 0"/>'
    body = link("body", inertial(1, (0.1, 0.2, 0.25), off_centre))
    urdf = write_urdf(tmp_path, body, link("imu"), joint("body", "imu", inside=off_centre), *tail)
    sim, robot = simulate(urdf, 2, ground=None)
    robot.set_root_state(ang_vel=[[0, 0, 10], [6, 6, 5]])
    imu = robot.imu("imu")
    for steps in (1, 4, 20):
        sim.step(steps)
        assert imu.accelerometer.abs().max() < 1e-3


def test_a_wrong_frame_or_a_write_is_an_error():
    sim, robot = simulate(QUADRUPED)
    with pytest.raises(vecrl.VecrlError, match="Did you mean 'trunk'"):
        robot.imu("trnk")
    with pytest.raises(vecrl.VecrlError, match="Name one frame"):
        robot.imu(".*_foot")
    robot.imu("FL_foot").gyro.zero_()
    with pytest.raises(vecrl.VecrlError, match="written in place"):
        sim.step()
