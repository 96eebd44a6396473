"""Rays per second of a quadruped's lidar and depth camera, beside MuJoCo's mj_ray and mj_multiRay on the same rays."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import mujoco
import numpy as np

import vecrl
from vecrl.bench.figures import OURS, Figure, Request, in_turn, per_second, ratio
from vecrl.errors import RunError, quiet
from vecrl.mujoco_bridge.model import build_model
from vecrl.mujoco_bridge.state import get_state

CELL, CELLS, TOP = 0.1, 121, 0.05
BUMPS = TOP * np.random.default_rng(0).random((CELLS, CELLS))
RANGE, NUM_ENVS, PEER_ENVS = 10.0, 1024, 4
SENSORS: dict[str, Callable[..., vecrl.RaySensor]] = {
    "lidar": lambda *mount: vecrl.RaySensor.lidar(*mount, elevations=np.linspace(-1.2, 0, 8)),
    "depth camera": lambda *mount: vecrl.RaySensor.depth_camera(*mount, pos=(0.1, 0, 0), quat=(0, 0.3, 0, 0.95)),
}


def measure(request: Request) -> Iterator[Figure]:
    # MuJoCo casts on one thread, so a ratio takes one thread's share of vecrl's rate.
    threads, rival = (request.threads, "A thread of vecrl") if request.device.type == "cpu" else (1, "vecrl")
    for num_envs, ground in itertools.product(request.num_envs or [NUM_ENVS], ("plane", "bumps")):
        task = _task_on(ground, num_envs, request)
        for name, sensor in task.sensors.items():
            rates = _contest(task, sensor, request.repeats)
            for who, samples in rates.items():
                yield Figure(f"{who}, {name}, {ground}", "rays/s", samples, num_envs)
                if who != OURS:
                    share = [rate / threads for rate in rates[OURS]]
                    yield ratio(f"{rival} over {who}, {name}, {ground}", share, samples, num_envs)


def _task_on(ground: str, num_envs: int, request: Request) -> Any:
    class Sensing(vecrl.load_task("Quadruped")):  # type: ignore[misc]
        def create_ground(self, scene: vecrl.Scene) -> None:
            scene.add_ground() if ground == "plane" else scene.add_height_field(BUMPS, CELL)

        def setup(self) -> None:
            super().setup()
            self.sensors = {name: make(self, self.robot, self.robot.body_names[0]) for name, make in SENSORS.items()}

    with quiet():
        return vecrl.make(Sensing, num_envs, request.device, num_threads=request.threads)


def _contest(task: Any, sensor: vecrl.RaySensor, repeats: int) -> dict[str, list[float]]:
    """Returns rays per second. MuJoCo casts those of the first few environments, on one thread."""
    with quiet():
        model, (robot,) = build_model(task)
    sensor.read()  # which places its mounts
    worlds, shares, count = [], sensor.depth_shares.cpu().numpy(), len(sensor.depth_shares)
    for env, qpos in enumerate(get_state(task.sim, model, robot.prefix)[0][:PEER_ENVS]):
        data = mujoco.MjData(model)
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        metre_long = sensor.segments(sensor.mounts[env].cpu().numpy(), shares)
        worlds.append((data, metre_long[0, 0], metre_long[:, 1] - metre_long[:, 0]))
    single, multiple, geoms = np.zeros((len(worlds), count)), np.zeros(count), np.zeros(count, np.int32)

    def ours() -> None:
        task.progress_buf.add_(1)  # so that a reading is due
        sensor.read()

    def mj_ray() -> None:
        for row, (data, origin, directions) in zip(single, worlds, strict=True):
            row[:] = [mujoco.mj_ray(model, data, origin, direction, None, 1, 1, None) for direction in directions]

    def mj_multi_ray() -> None:
        for data, origin, rays in worlds:
            mujoco.mj_multiRay(model, data, origin, rays.ravel(), None, 1, 1, geoms, multiple, None, count, RANGE)

    timers = {OURS: partial(per_second, task.num_envs * count, ours, task.device)}
    for name, work in {"mj_ray": mj_ray, "mj_multiRay": mj_multi_ray}.items():
        timers[name] = partial(per_second, single.size, work)
    rates, expected = in_turn(timers, repeats), np.where(single < 0, RANGE, single * shares).clip(0, RANGE)
    if (agreeing := (np.abs(sensor.readings[:PEER_ENVS].cpu().numpy() - expected) < 1e-3).mean()) < 0.999:
        raise RunError(f"Only {agreeing:.1%} of the rays are within 1 mm of mj_ray's.")
    return rates
