"""One step from each state of a MuJoCo rollout of the same MJCF file. See test_against_mujoco.py for the measure."""

import mujoco
import numpy as np
import pytest

import vecrl
from tests.helpers import real_robot, write_mjcf
from tests.physics.gymnasium_files import gymnasium_model
from tests.physics.random_trees import random_mjcf_scene
from vecrl.mujoco_bridge.oracle import mjcf_model
from vecrl.mujoco_bridge.state import StateMap, get_state, set_state

MEDIAN, PERCENTILE_99 = 2e-5, 5e-4
FLOOR = '<geom name="floor" type="plane" size="1 1 1"/>'
# For these, MuJoCo has a closed form, or no choice of contact points.
ROUND = {int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_CAPSULE)}


def has_one_answer(model, contact):
    kinds = {int(kind) for kind in model.geom_type[contact.geom]}
    return kinds <= ROUND or bool(kinds & {int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_SPHERE)})


def rollout(path, steps=200, episodes=10, speed=1.0, control=None):
    model, random = mjcf_model(path), np.random.default_rng(0)
    model.opt.tolerance, model.opt.iterations = 1e-12, 200
    low, high = np.where(model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]).T
    rows = []
    for _ in range(episodes):
        data = mujoco.MjData(model)
        if model.nkey:
            mujoco.mj_resetDataKeyframe(model, data, 0)
        home, data.qvel = data.ctrl.copy(), random.normal(0, speed, model.nv)
        for step in range(steps):
            if step % 5 == 0:  # a fifth of these are out of range
                wide = low + (high - low) * random.uniform(-0.125, 1.125, model.nu)
                data.ctrl = wide if control is None else home + random.uniform(-control, control, model.nu)
            row = {"qpos": data.qpos.copy(), "qvel": data.qvel.copy(), "ctrl": data.ctrl.copy()}
            mujoco.mj_step(model, data)
            mujoco.mj_kinematics(model, data)
            moving = model.body_weldid[model.geom_bodyid[data.contact.geom]] > 0
            row |= {"next_qvel": data.qvel.copy(), "contacts": data.ncon, "between_bodies": moving.all(1).sum()}
            row["body_pos"] = data.xpos[np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid])].copy()
            row["limits"] = (data.efc_type == mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT).sum()
            if all(has_one_answer(model, contact) for contact in data.contact):
                rows.append(row)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def step_once(path, states):
    """Returns qvel, and the positions of the bodies of trees that have joints, in MuJoCo's order."""
    sim, model = vecrl.Sim(vecrl.Scene.from_mjcf(path), len(states["qpos"]), "cpu"), mjcf_model(path)
    set_state(sim, model, states["qpos"], states["qvel"])
    roots = model.body_rootid[model.jnt_bodyid]
    actors = {root: sim.actor(model.body(root).name or f"body{root}") for root in np.unique(roots)}
    for root, actor in actors.items():
        assert (np.diff(StateMap(model, actor).dofs) == 1).all()  # the joints are in MuJoCo's order
        if actor.actuator_names:
            actor.set_controls(states["ctrl"][:, roots[model.actuator_trnid[:, 0]] == root])
    sim.step()
    return get_state(sim, model)[1], np.hstack([actor.body_pos for actor in actors.values()])


def assert_agrees(path, **options):
    states = rollout(path, **options)
    qvel, body_pos = step_once(path, states)
    errors = np.abs(qvel - states["next_qvel"]).max(1)
    median, tail = np.quantile(errors, [0.5, 0.99])
    coupled = states["between_bodies"] > 0
    print(f"{len(errors)} states: median {median:.0e}, 99th percentile {tail:.0e}, worst {errors.max():.0e}")
    if coupled.any():
        print(f"{coupled.sum()} with contacts between bodies: median {np.median(errors[coupled]):.0e}")
        assert np.median(errors[coupled]) < 5 * MEDIAN
    assert median < MEDIAN
    assert tail < PERCENTILE_99
    assert np.quantile(np.abs(body_pos - states["body_pos"]).max((1, 2)), 0.99) < 1e-5
    return states


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ant", "humanoid", "hopper", "walker2d", "half_cheetah"])
def test_gymnasium_walkers(name):
    states = assert_agrees(gymnasium_model(name), steps=500, episodes=4)
    assert states["contacts"].mean() > 0.2
    assert states["limits"].any()
    assert name != "humanoid" or states["between_bodies"].sum() > 100


@pytest.mark.parametrize("name", ["inverted_pendulum", "inverted_double_pendulum", "reacher"])
def test_other_gymnasium_models(name):
    assert_agrees(gymnasium_model(name), steps=50)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["feet", "full"])
def test_go1_on_its_feet(name):
    assert assert_agrees(real_robot(f"go1/{name}.xml"), speed=0.2, control=0.3)["contacts"].mean() > 2


@pytest.mark.slow
def test_go1_thrashing_against_itself():
    assert assert_agrees(real_robot("go1/full.xml"), control=2.5, episodes=20)["between_bodies"].sum() > 50


@pytest.mark.parametrize("seed", range(16))
def test_random_scenes(tmp_path, seed):
    states = assert_agrees(random_mjcf_scene(tmp_path, seed, ["sphere", "capsule"]), episodes=3)
    assert states["between_bodies"].any()


@pytest.mark.slow
@pytest.mark.parametrize("target", ['type="box" size=".2 .3 .1"', 'type="cylinder" size=".25 .1"'])
@pytest.mark.parametrize("joint", ["", "<freejoint/>"])
def test_balls_on_a_box_or_a_cylinder(tmp_path, target, joint):
    places = ["0 0 .4", ".2 .2 .5", "-.25 0 .45", ".4 0 .1"]
    balls = "".join(f'<body pos="{pos}"><freejoint/><geom size=".08"/></body>' for pos in places)
    path = write_mjcf(tmp_path, f'{FLOOR}<body pos="0 0 .14" euler="5 5 0">{joint}<geom {target}/></body>{balls}')
    assert assert_agrees(path, steps=300, episodes=4, speed=0.4)["contacts"].mean() > 1


def test_a_ball_joint_with_a_limit_a_spring_and_motors(tmp_path):
    arm = """<body pos="0 0 1"><joint name="a" type="ball" range="0 40" stiffness="3" damping=".1" pos="0 0 .1"/>
        <geom type="capsule" fromto="0 0 0 .3 0 0" size=".04"/>
        <body pos=".3 0 0"><joint name="b" type="ball" armature=".01" frictionloss=".05"/>
        <geom type="capsule" fromto="0 0 0 0 .3 0" size=".04"/></body></body>"""
    motors = '<actuator><motor joint="a" gear="0 4 0"/><motor joint="b" gear="0 0 -2"/></actuator>'
    assert assert_agrees(write_mjcf(tmp_path, arm, motors), steps=600, episodes=3, speed=4)["limits"].sum() > 100


def test_state_comes_back_from_vecrl_as_it_went_in(tmp_path):
    bodies = """<body><joint type="slide"/><geom size=".1"/></body>
        <body><freejoint/><geom size=".1"/><body><joint type="ball"/><geom size=".1"/>
        <body><joint/><geom size=".1"/></body></body></body>"""
    path, random = write_mjcf(tmp_path, bodies), np.random.default_rng(0)
    sim, model = vecrl.Sim(vecrl.Scene.from_mjcf(path), 1, "cpu"), mjcf_model(path)
    qpos, qvel = model.qpos0.copy(), random.uniform(-1, 1, model.nv)
    mujoco.mj_integratePos(model, qpos, qvel, 1)
    set_state(sim, model, qpos[None], qvel[None])
    assert np.hstack(get_state(sim, model))[0] == pytest.approx(np.r_[qpos, qvel], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["Euler", "implicitfast"])
@pytest.mark.parametrize(
    "actuators",
    [
        '<position joint="j" kp="30" kv="2" gear="-2" ctrlrange="-.5 1" forcerange="-4 4"/>',
        '<velocity joint="j" kv="3" gear="1.5"/><position joint="j" kp="8"/>',
        '<position joint="j" kp="30" gear="1 3 0" forcerange="-4 4"/>',
        '<motor joint="j" gear="5" ctrlrange="-1 1" forcerange="-.2 .7"/>',
        '<general joint="j" gainprm="4" biastype="affine" biasprm="1 -6 -.5" armature=".02" damping=".3" gear="2"/>',
    ],
)
def test_actuators(tmp_path, integrator, actuators):
    arm = '<body gravcomp=".4"><joint name="j" axis="0 1 0" damping=".2"/><geom size=".1" pos=".2 0 0"/></body>'
    assert_agrees(write_mjcf(tmp_path, arm, f'<option integrator="{integrator}"/><actuator>{actuators}</actuator>'))


@pytest.mark.slow
@pytest.mark.parametrize(
    "rest",
    [
        '<option fricmix="min"/>',
        '<option fricmix="geometric" cone="elliptic"/>',
        '<option timestep=".015"><flag refsafe="disable" filterparent="disable"/></option>',
        '<option><flag limit="disable" spring="disable" frictionloss="disable"/></option>',
        '<option><flag spring="disable" damper="disable"/></option>',
        '<option><flag gravity="disable" damper="disable"/></option>',
        '<contact><exclude body1="top" body2="ball"/><exclude body1="stage" body2="arm"/>'
        '<exclude body1="world" body2="top"/></contact>',
        """<contact><pair geom1="floor" geom2="ghost" friction=".2 .2" solref="-3000 -60" margin=".01"/>
           <pair geom1="top" geom2="ball" condim="1" friction=".6"/></contact>""",
    ],
)
def test_options_and_contact_rules(tmp_path, rest):
    bodies = """<body name="stage" pos="0 0 -.05">
          <geom name="floor" type="plane" size="1 1 1" friction=".4" euler="8 -5 0"/></body>
        <body name="top" pos="0 0 .15"><joint type="free" damping=".3" armature=".02"/><geom name="top" size=".15"/>
          <body name="arm" gravcomp=".5">
            <joint axis="0 1 0" range="-20 20" stiffness="9" frictionloss=".2" damping=".4"/>
            <geom type="capsule" fromto=".2 0 0 .4 0 -.1" size=".04"/></body></body>
        <body name="ball" pos=".02 0 .45"><freejoint/><geom name="ball" size=".1" friction=".7"/></body>
        <body pos="1 0 .1"><freejoint/><geom name="ghost" size=".1" contype="0" conaffinity="0"/></body>
        <body pos="-1 0 .1"><joint type="slide"/><geom size=".1"/></body>"""
    assert_agrees(write_mjcf(tmp_path, bodies, rest), episodes=3, speed=0.3)
