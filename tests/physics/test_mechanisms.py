"""Equalities, tendons, drives, fluids and friction against turning: one step from each state of a MuJoCo rollout.

Every scene here is small, so that all of them share one kernel.
"""

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import real_robot, write_mjcf
from tests.physics.gymnasium_files import gymnasium_model
from vecrl.assets.mjcf.compiling import name_of
from vecrl.mujoco_bridge.oracle import mjcf_model
from vecrl.mujoco_bridge.state import StateMap, get_state, set_state

ROD = '<geom type="capsule" fromto="0 0 0 .3 0 0" size=".03" contype="0" conaffinity="0"/>'
BRICK = '<geom type="box" size=".1 .06 .04" pos=".02 .01 0" contype="0" conaffinity="0"/>'
# A forked arm, a second arm, a free brick and a mocap body, with sites on each.
BODIES = f"""<site name="roof" pos=".1 .1 1.6" euler="10 20 30"/>
<body name="upper" pos="0 0 1" euler="0 10 20"><joint name="a" axis="0 1 0" ref="15" damping=".05"/>{ROD}
  <site name="s0" pos=".1 0 .08"/>
  <body name="lower" pos=".3 0 0"><joint name="b" type="ball" armature=".001"/>{ROD}
    <site name="s1" pos=".3 0 .02" euler="30 0 10"/></body>
  <body name="twig" pos=".1 0 0" euler="0 0 70"><joint name="c" axis="0 0 1" damping=".02"/>{ROD}
    <body name="bud" pos=".3 0 0" euler="20 0 0">{BRICK}<site name="s2" pos="0 .05 0"/></body></body></body>
<body name="cart" pos=".6 .1 1.1"><joint name="d" type="slide" axis="1 0 1" stiffness="200"/>{BRICK}
  <body name="flap"><joint name="e" axis="1 0 0" ref="-20"/>{BRICK}<site name="s3" pos="0 .1 0"/></body></body>
<body name="brick" pos=".6 .2 .9" euler="0 20 50"><freejoint/>{BRICK}
  <site name="s4" pos="0 0 .05" euler="15 5 0"/></body>
<body name="hand" mocap="true" pos=".6 .2 1.1"><site name="s5"/></body>"""
FIXED = '<fixed name="f" {}><joint joint="a" coef=".7"/><joint joint="c" coef="-1.2"/></fixed>'
SPATIAL = '<spatial name="s" {}><site site="roof"/><site site="s0"/><site site="s1"/></spatial>'
ACROSS = """<spatial name="x" {}><site site="s1"/><site site="s2"/><pulley divisor="2"/>
    <site site="s3"/><site site="s4"/><site site="s5"/></spatial>"""
INTEGRATORS = pytest.mark.parametrize("integrator", ["Euler", "implicitfast"])


def rollout(model, seconds=0.4, episodes=3, speed=1.0, share=1.0, kept=300):
    """Under random controls, which go `share` of the way from the keyframe's to anywhere in their range."""
    model.opt.tolerance, model.opt.iterations, model.opt.ls_iterations = 1e-12, 200, 50
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    random, rows, steps = np.random.default_rng(0), [], round(seconds / model.opt.timestep)
    for _ in range(episodes):
        data = mujoco.MjData(model)
        if model.nkey:
            data.qpos, data.ctrl = model.key_qpos[0], model.key_ctrl[0]
        home, data.qvel = data.ctrl.copy(), random.normal(0, speed, model.nv)
        for step in range(steps):
            if step % round(0.05 / model.opt.timestep) == 0:
                data.ctrl = home + share * (low + (high - low) * random.uniform(-0.1, 1.1, model.nu) - home)
            row = {name: getattr(data, name).copy() for name in ("qpos", "qvel", "ctrl", "act")}
            mujoco.mj_step(model, data)
            row |= {"next_qvel": data.qvel.copy(), "next_act": data.act.copy(), "force": data.qfrc_actuator.copy()}
            rows.append(row | {"rows": data.nefc, "contacts": data.ncon})
    rows = rows[:: max(len(rows) // kept, 1)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def stepped(path, model, states):
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), len(states["qpos"]), "cpu", 1)
    set_state(sim, model, states["qpos"], states["qvel"])
    names = [name_of(model, "actuator", index) for index in range(model.nu)]
    for actor in (actor for actor in map(sim.actor, sim.actor_names) if actor.actuator_names):
        actor.set_controls(states["ctrl"][:, [names.index(name) for name in actor.actuator_names]])
        drives = [names.index(each.name) for each in actor.rows.asset.actuators if each.drive]
        for column, address in enumerate(model.actuator_actadr[drives]):
            if address >= 0:
                actor.rows.fields["activations"][:, column] = torch.from_numpy(states["act"][:, address])
    sim.step()
    return sim


def errors_of(path, **options):
    model = mjcf_model(path)
    states = rollout(model, **options)
    sim = stepped(path, model, states)
    return np.abs(get_state(sim, model)[1] - states["next_qvel"]).max(1), states, sim


def assert_agrees(path, **options):
    errors, states, sim = errors_of(path, **options)
    print(f"median {np.median(errors):.0e}, worst {errors.max():.0e}")
    assert np.median(errors) < 5e-5
    assert np.quantile(errors, 0.99) < 1e-3
    return states, sim


def with_options(tmp_path, rest, integrator="Euler", options=""):
    """MuJoCo's implicitfast treats a lone free body's gyroscopic force otherwise, so there the brick is a ball."""
    bodies = (
        BODIES if integrator == "Euler" else BODIES.replace(f"<freejoint/>{BRICK}", '<freejoint/><geom size=".05"/>')
    )
    return write_mjcf(tmp_path, bodies, f'<option integrator="{integrator}" {options}/>{rest}')


@pytest.mark.parametrize(
    "equalities",
    [
        '<connect body1="lower" body2="bud" anchor=".1 .1 0"/>',
        '<connect body1="lower" anchor=".3 0 0" solref=".005 .7" solimp=".8 .99 .01 .3 3"/>',
        '<connect site1="s1" site2="s3"/><connect body1="brick" body2="flap" anchor="0 0 .1"/>',
        '<weld body1="lower" body2="brick" anchor=".05 0 0" torquescale=".3"/>',
        '<weld body1="hand" body2="brick" relpose="0 .02 -.2 .9 .1 .3 .2"/>',
        '<weld site1="s4" site2="s1" solref="-900 -60"/><weld body1="cart" solref=".1 1"/>',
        '<weld body1="bud" body2="flap" active="false"/><joint joint1="c" polycoef=".2"/>',
        '<joint joint1="c" joint2="a" polycoef=".1 -1.5 .8 .4 -.3"/><joint joint1="e" joint2="c"/>',
        '<tendon tendon1="s" tendon2="f" polycoef="0 .1 .02 0 0"/><tendon tendon1="x"/>',
    ],
)
def test_equalities(tmp_path, equalities):
    tendons = "".join(each.format("") for each in (FIXED, SPATIAL, ACROSS))
    states, _ = assert_agrees(with_options(tmp_path, f"<tendon>{tendons}</tendon><equality>{equalities}</equality>"))
    assert states["rows"].all()


@INTEGRATORS
@pytest.mark.parametrize(
    ("tendon", "has_rows"),
    [
        (FIXED.format('range="0 .3" margin=".02"') + ACROSS.format('range=".3 .8" solreflimit=".01 1"'), True),
        (FIXED.format('stiffness="4" damping=".2" springlength="-.1 .1" frictionloss=".3"'), True),
        (SPATIAL.format('stiffness="300" damping="4"') + ACROSS.format('stiffness="80" damping="2"'), False),
        (SPATIAL.format('stiffness="900" damping="20" springlength="0 1.1"'), False),
    ],
)
def test_tendons(tmp_path, integrator, tendon, has_rows):
    states, _ = assert_agrees(with_options(tmp_path, f"<tendon>{tendon}</tendon>", integrator))
    assert states["rows"].any() == has_rows


@INTEGRATORS
@pytest.mark.parametrize(
    "actuators",
    [
        '<position tendon="f" kp="6" kv=".2" gear="-1.5" forcerange="-2 3"/><motor joint="a"/>',
        """<general tendon="s" gainprm="30" biastype="affine" biasprm="5 -20 -2" damping="1"/>
           <motor tendon="x" gear="9"/>""",
        '<motor site="s4" gear="0 1 20 .1 0 -.2" ctrlrange="0 1"/><velocity site="s1" kv="2" gear="1 0 0 0 .1 0"/>',
        '<position joint="c" kp="5" kv=".1" timeconst=".03"/><intvelocity joint="e" kp="2" actrange="-.03 .02"/>',
        """<general joint="a" dyntype="filter" dynprm=".02" gainprm="4" actearly="true"/>
           <cylinder joint="d" timeconst=".1" area="30" bias="1 -40 -3"/>""",
        '<damper joint="c" kv=".5" ctrlrange="0 1"/><position joint="b" kp="3" kv=".05" gear="1 .5 -.3"/>',
        '<motor joint="a"/><motor joint="a" gear="2"/><position joint="c" kp="9" forcerange="-1 3"/>',
    ],
)
def test_drives(tmp_path, integrator, actuators):
    tendons = "".join(each.format("") for each in (FIXED, SPATIAL, ACROSS))
    path = with_options(tmp_path, f"<tendon>{tendons}</tendon><actuator>{actuators}</actuator>", integrator)
    states, sim = assert_agrees(path)
    model, arm = mjcf_model(path), sim.actor("upper")
    assert arm.dof_force.numpy() == pytest.approx(states["force"][:, StateMap(model, arm).dofs], abs=1e-3)
    if model.na:
        assert sim.state_dict()["activations"].numpy() == pytest.approx(states["next_act"], abs=1e-6)


@INTEGRATORS
def test_a_fluid(tmp_path, integrator):
    assert_agrees(with_options(tmp_path, "", integrator, 'density="900" viscosity=".4" wind=".5 -1 .2"'), speed=2)


@pytest.mark.parametrize("options", ['cone="pyramidal"', 'cone="elliptic" impratio="5"', 'fricmix="min"'])
@pytest.mark.parametrize("condim", [1, 4, 6])
def test_friction_against_turning(tmp_path, options, condim):
    bodies = f"""<geom name="floor" type="plane" size="1 1 1" friction=".6 .03 .002" condim="1"/>
        <body pos="0 0 .099"><freejoint/><geom size=".1" condim="{condim}" friction=".8 .01 .02"/></body>
        <body pos=".01 0 .297"><freejoint/><geom size=".1" priority="1" condim="6" friction=".5 .02 .01"/></body>
        <body pos="1 0 .049"><freejoint/><geom name="rod" type="capsule" size=".05" fromto="0 0 0 .2 0 0"/></body>"""
    pair = f'<pair geom1="floor" geom2="rod" condim="{condim}" friction=".7 .7 .05 .01 .01"/>'
    path = write_mjcf(tmp_path, bodies, f'<option integrator="Euler" {options}/><contact>{pair}</contact>')
    assert assert_agrees(path, speed=0.3)[0]["contacts"].mean() > 2


@pytest.mark.parametrize("name", ["swimmer", "pusher_v5"])
def test_gymnasium_models(name):
    assert_agrees(gymnasium_model(name), seconds=1, speed=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "cassie/scene.xml",
        "panda/panda.xml",
        "panda/mjx_single_cube.xml",
        "robotiq_2f85/2f85.xml",
        "shadow_hand/right_hand.xml",
        "leap/leap_rh_mjx.xml",
        "skydio_x2/x2.xml",
    ],
)
def test_real_robots(name):
    errors, *_ = errors_of(real_robot(name), speed=0, share=0.3)
    assert np.mean(errors < 1e-3) > 0.9
