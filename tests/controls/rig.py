"""A scene with every kind of joint, fixed links and sites, and the same in MuJoCo."""

import mujoco
import numpy as np
import torch

import vecrl
from tests.helpers import write_mjcf
from vecrl.mujoco_bridge.state import StateMap, set_state

LIMB = """
<body name="{0}upper" pos=".2 .03 0" euler="10 20 30">
  <joint name="{0}ball" type="ball" pos=".01 .02 0" armature=".01" damping=".1" range="0 40"/>
  <geom type="capsule" size=".04 .08" pos=".1 0 0" euler="0 80 0"/>
  <body name="{0}cuff" pos=".22 0 .02" euler="-20 10 50">
    <geom size=".05" pos=".02 .01 0"/><site name="{0}gauge" pos=".01 .03 -.02" euler="40 -10 25"/>
    <body name="{0}lower" pos=".12 0 0" euler="0 30 0">
      <joint name="{0}slide" type="slide" axis="1 .2 0" armature=".2" stiffness="30"/>
      <joint name="{0}hinge" axis="0 1 .3" pos="0 .02 .03" armature=".02" frictionloss=".1"/>
      <geom type="capsule" size=".03 .05" pos=".06 0 0" euler="20 70 0"/>
      <body name="{0}tool" pos=".16 0 0" euler="15 0 40"><geom size=".045" pos=".02 0 .01"/></body>
    </body>
    <body name="{0}weight" pos="0 .11 0" euler="0 50 0"><geom type="capsule" size=".02 .03" pos="0 .01 0"/></body>
  </body>
</body>"""
APART = 'contype="0" conaffinity="0"'
TREES = f"""
<geom type="plane" size="1 1 1"/>
<body name="free" pos="0 0 .12"><freejoint/><geom size=".1" pos=".02 0 .01"/>{LIMB.format("free_")}</body>
<body name="fixed" pos=".1 .3 .14" euler="0 0 -50"><geom size=".1"/>{LIMB.format("fixed_")}</body>
<body name="cart" pos="0 -1 .5"><joint name="rail" type="slide" axis="1 0 .2"/><joint name="pivot" axis="0 1 0"/>
  <geom size=".1" pos="0 0 .2" {APART}/></body>
<body name="top" pos="0 2 .5"><freejoint/><geom type="capsule" size=".05 .1" pos=".02 0 0" {APART}/>
  <body name="top_knob" pos=".1 .05 .1" euler="10 40 0"><geom size=".04" {APART}/></body></body>
"""


class Rig:
    """Each environment has a state of a MuJoCo rollout, and masses of its own. `twins` are its model and data."""

    def __init__(self, folder, num_envs=20, trees=TREES, rest=""):
        random = self.random = np.random.default_rng(0)
        self.path = write_mjcf(folder, trees, rest)
        self.scene = vecrl.Scene.from_mjcf(self.path)
        self.sim = vecrl.Sim(self.scene, num_envs, "cpu")
        self.actors = [self.sim.actor(name) for name in self.sim.actor_names]
        self.factors = random.uniform(0.5, 2, (num_envs, 1))
        self.twins = [self._twin(factor) for factor in self.factors[:, 0]]

    def _twin(self, factor):
        spec = mujoco.MjSpec.from_file(str(self.path))
        for body in spec.bodies[1:]:
            body.add_site(name=f"at_{body.name}")
        for site in spec.sites:
            for kind in ("force", "torque"):
                sensor = spec.add_sensor(name=f"{kind}_{site.name.removeprefix('at_')}", objname=site.name)
                sensor.type, sensor.objtype = (
                    getattr(mujoco.mjtSensor, f"mjSENS_{kind.upper()}"),
                    mujoco.mjtObj.mjOBJ_SITE,
                )
        model = spec.compile()
        model.body_mass *= factor
        model.body_inertia *= factor
        model.opt.tolerance, data = 1e-12, mujoco.MjData(model)
        mujoco.mj_setConst(model, data)
        data.qvel = self.random.normal(0, 1.5, model.nv)
        mujoco.mj_step(model, data, int(self.random.integers(20, 150)))
        return model, data

    def load(self):
        """Gives vecrl the twins' masses and states, and gives them its rounding of those."""
        for actor in self.actors:
            actor.set_parameters(mass=actor.mass * torch.tensor(self.factors))
        qpos, qvel = (np.array([getattr(data, name) for _, data in self.twins]) for name in ("qpos", "qvel"))
        set_state(self.sim, self.twins[0][0], qpos, qvel)
        self.follow()

    def follow(self):
        """Puts the twins in vecrl's state."""
        model = self.twins[0][0]
        qpos, qvel = np.zeros((len(self.twins), model.nq)), np.zeros((len(self.twins), model.nv))
        for actor in self.actors:
            StateMap(model, actor).to_mujoco(qpos, qvel)
        for (model, data), position, velocity in zip(self.twins, qpos, qvel, strict=True):
            data.qpos, data.qvel = position, velocity
            mujoco.mj_forward(model, data)

    def velocity_map(self, actor, env):
        """The matrix that takes the actor's generalised velocities to MuJoCo's `qvel`."""
        model, data = self.twins[env]
        places = StateMap(model, actor)
        if actor.rows.is_fixed:
            return np.eye(model.nv)[:, places.dofs]
        matrix = np.eye(model.nv)[:, np.r_[places.root_dofs, np.array(places.dofs, int)]]
        matrix[places.root_dofs][3:, 3:6] = data.body(actor.body_names[0]).xmat.reshape(3, 3).T
        return matrix


def frames_of(actor):
    return [*actor.body_names, *(site.name for site in actor.rows.asset.sites)]


def relative_error(actual, expected):
    return np.abs(np.asarray(actual) - expected).max() / np.abs(expected).max()
