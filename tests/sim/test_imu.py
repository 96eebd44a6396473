import mujoco
import numpy as np
import pytest

import vecrl
from tests.helpers import QUADRUPED, G, simulate, write_mjcf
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
    mujoco.mj_inverse(model, data)  # the sensors at the new state, with the accelerations of the step
    assert np.abs(data.sensordata[3:6]).max() > 1
    assert np.hstack([reading[0] for reading in imu[:3]]) == pytest.approx(data.sensordata, abs=1e-2)
    x, y, z, w = imu.quat[0].tolist()
    rotation = np.zeros(9)
    mujoco.mju_quat2Mat(rotation, np.array([w, x, y, z]))
    assert rotation == pytest.approx(data.site("imu").xmat, abs=1e-5)


def test_a_wrong_frame_or_a_write_is_an_error():
    sim, robot = simulate(QUADRUPED)
    with pytest.raises(vecrl.VecrlError, match="Did you mean 'trunk'"):
        robot.imu("trnk")
    with pytest.raises(vecrl.VecrlError, match="Name one frame"):
        robot.imu(".*_foot")
    robot.imu("FL_foot").gyro.zero_()
    with pytest.raises(vecrl.VecrlError, match="written in place"):
        sim.step()
