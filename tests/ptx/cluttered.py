"""A task in the reference scene, which has every joint, shape and ground. Litter falls on a robot that has a lidar.

It runs under MJCF's rules, so that its kernel has all the features that a plain quadruped's lacks.
"""

import torch

import vecrl
from benchmarks import reference
from vecrl.locomotion import Gait, HeightScan


class Cluttered(vecrl.load_task("Quadruped")):
    def create_scene(self, scene):
        super().create_scene(scene)
        scene.blueprint = reference.scene_of(reference.RULES["mjcf"]).blueprint
        self.trunk_is_solid = False  # litter is no reason to end an episode

    def setup(self):
        super().setup()
        self.robot.imu("trunk")
        self.scan = HeightScan(self, self.robot)
        self.lidar = vecrl.RaySensor.lidar(self, self.robot, "trunk", beams=24, elevations=(-0.6, 0, 0.7), noise=0.01)

    def create_gait(self):
        return Gait(self, self.robot, self.cfg.feet, period=self.clock_period(), flat_feet=True)

    def reset_envs(self, envs):
        super().reset_envs(envs)
        for level, name in enumerate(reference.LOOSE):
            place = self.random.uniform((-0.5, -0.5, 0), (0.5, 0.5, 0)) + torch.tensor((0, 0, 0.65 + 0.1 * level))
            self.sim.actor(name).set_root_state(pos=place, ang_vel=self.random.uniform(-5, 5, 3), envs=envs)

    def compute_observations(self):
        return super().compute_observations() | {"scan": self.scan.read(), "lidar": self.lidar.read().flatten(1)}
