"""Cases in which a guess of the active constraints could pass for the answer."""

import numpy as np
import pytest
import torch

import vecrl

mujoco = pytest.importorskip("mujoco")

FINGER = """<mujoco><option timestep="0.005" cone="elliptic" impratio="10"/><default>
<joint axis="0 1 0" frictionloss="1e-4" range="-60 60"/><geom type="capsule" size=".004"/></default><worldbody>
<geom type="plane" size="1 1 1"/>
<body name="base" pos="0 0 .035" gravcomp="1">{joint}<inertial pos="0 0 0" mass="{mass}" diaginertia="1 1 1"/>
<body><joint/><geom fromto="0 0 0 .04 0 0" mass=".003"/>
<body pos=".04 0 0"><joint/><geom fromto="0 0 0 .03 0 0" mass=".002"/></body></body></body></worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("joint", "mass"), [("", 1000), ('<joint type="slide" axis="1 0 0"/>', 10)], ids=["fixed", "moving"]
)
def test_a_light_finger_on_a_heavy_base_agrees_with_mujoco(tmp_path, joint, mass):
    (tmp_path / "finger.xml").write_text(FINGER.format(joint=joint, mass=mass))
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "finger.xml"))
    data, random, rows = mujoco.MjData(model), np.random.default_rng(0), []
    for _ in range(20):
        data.qpos[-2:], data.qvel[-2:] = random.uniform(-0.2, 0.2, 2), random.normal(0, 3, 2)
        for _ in range(50):
            before = data.qpos.copy(), data.qvel.copy()
            mujoco.mj_step(model, data)
            rows.append((*before, data.qvel.copy()))
    qpos, qvel, expected = map(np.array, zip(*rows, strict=True))
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(tmp_path / "finger.xml"), len(qpos), "cpu")
    (finger,) = (sim.actor(name) for name in sim.actor_names if sim.actor(name).dof_names)
    finger.set_dof_state(qpos, qvel)
    sim.step()
    assert np.quantile(np.abs(finger.dof_vel.numpy() - expected).max(1), 0.99) < 1e-3


@pytest.mark.parametrize("impratio", [0.1, 10, 1e4, 1e6])
def test_a_box_rests_under_any_impedance_ratio(tmp_path, impratio):
    (tmp_path / "box.xml").write_text(f"""<mujoco><option cone="elliptic" impratio="{impratio}" gravity="3 0 -9.81"/>
    <worldbody><geom type="plane" size="1 1 1"/>
    <body name="box" pos="0 0 .1"><freejoint/><geom type="box" size=".1 .1 .1"/></body></worldbody></mujoco>""")
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(tmp_path / "box.xml"), 2, "cpu")
    sim.actor("box").set_root_state(lin_vel=[[0, 0, 0], [0.3, 0.1, 0]])
    sim.step(200)
    torch.testing.assert_close(sim.actor("box").root_pos, torch.tensor([[0, 0, 0.1]] * 2), atol=0.03, rtol=0)
