"""Rays per second of a quadruped's lidar and depth camera, beside MuJoCo's mj_ray and mj_multiRay on the same rays."""

import argparse
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
import torch

import vecrl
from vecrl.assets.description import Pose
from vecrl.bench import standing
from vecrl.bench.figures import OURS, Figure, in_turn, ratio, seconds_of
from vecrl.bench.mujoco_twin import get_state
from vecrl.errors import quiet

CELL, CELLS, TOP = 0.1, 121, 0.05
BUMPS = TOP * np.random.default_rng(0).random((CELLS, CELLS))
RANGE, PEER_ENVS = 10.0, 4
SENSORS: dict[str, Callable[..., vecrl.RaySensor]] = {
    "lidar": lambda *mount: vecrl.RaySensor.lidar(*mount, elevations=np.linspace(-1.2, 0, 8)),
    "depth camera": lambda *mount: vecrl.RaySensor.depth_camera(*mount, pos=(0.1, 0, 0), quat=(0, 0.3, 0, 0.95)),
}


def task_on(ground: str, num_envs: int, num_threads: int | None) -> Any:
    class Sensing(vecrl.load_task("Quadruped")):  # type: ignore[misc]
        def create_ground(self, scene: vecrl.Scene) -> None:
            scene.add_ground() if ground == "plane" else scene.add_height_field(BUMPS, CELL)

        def setup(self) -> None:
            super().setup()
            self.sensors = {name: make(self, self.robot, self.robot.body_names[0]) for name, make in SENSORS.items()}

    with quiet():
        return vecrl.make(Sensing, num_envs, "cpu", num_threads=num_threads)


def mujoco_model(ground: str) -> Any:
    spec = mujoco.MjSpec.from_file(str(standing.BUILT_IN_ROBOT))
    spec.worldbody.first_body().add_freejoint()
    if ground == "plane":
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    else:
        half, size = CELL * (CELLS - 1) / 2, {"nrow": CELLS, "ncol": CELLS}
        spec.add_hfield(name="bumps", **size, size=(half, half, np.ptp(BUMPS), 1), userdata=BUMPS.T.ravel())
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="bumps", pos=(0, 0, BUMPS.min()))
    return spec.compile()


def contest(task: Any, sensor: vecrl.RaySensor, model: Any, repeats: int) -> dict[str, list[float]]:
    """Returns rays per second. MuJoCo casts those of the first few environments."""
    worlds, count = [], len(sensor._directions)
    for qpos in get_state(task.robot, fixed_base=False)[0][:PEER_ENVS]:
        data, pose = mujoco.MjData(model), Pose.of(qpos[:3], np.roll(qpos[3:7], -1))
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        worlds.append((data, np.array(pose.apply(sensor._origins[0])), sensor._directions @ pose.rotation.T))
    single, multiple, geoms = np.zeros((len(worlds), count)), np.zeros(count), np.zeros(count, np.int32)

    def ours() -> None:
        sensor._read_at.fill_(-1)
        sensor.read()

    def mj_ray() -> None:
        for row, (data, origin, directions) in zip(single, worlds, strict=True):
            row[:] = [mujoco.mj_ray(model, data, origin, direction, None, 1, 1, None) for direction in directions]

    def mj_multi_ray() -> None:
        for data, origin, rays in worlds:
            mujoco.mj_multiRay(model, data, origin, rays.ravel(), None, 1, 1, geoms, multiple, None, count, RANGE)

    def rate(work: Callable[[], None], envs: int) -> Callable[[], float]:
        return lambda: envs * count / seconds_of(work, task.device)

    peers = {"mj_ray": rate(mj_ray, len(worlds)), "mj_multiRay": rate(mj_multi_ray, len(worlds))}
    rates = in_turn({OURS: rate(ours, task.num_envs), **peers}, repeats)
    expected = np.where(single < 0, RANGE, single * sensor.depth_shares.numpy()).clip(0, RANGE)
    if (agreeing := (np.abs(sensor.readings[:PEER_ENVS].numpy() - expected) < 1e-3).mean()) < 0.999:
        raise SystemExit(f"Only {agreeing:.1%} of the rays are within 1 mm of mj_ray's.")
    return rates


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--num_envs", type=int, default=1024)
    parser.add_argument("--num_threads", type=int, default=1, help="of vecrl; MuJoCo has one")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args(argv)
    torch.set_num_threads(1)
    for ground in ("plane", "bumps"):
        task, model = task_on(ground, arguments.num_envs, arguments.num_threads), mujoco_model(ground)
        for name, sensor in task.sensors.items():
            rates = contest(task, sensor, model, arguments.repeats)
            print(f"{name}, {ground}")
            for who, samples in rates.items():
                times = "" if who == OURS else f"; {ratio(OURS, rates[OURS], samples)}"
                print(f"  {Figure(who, 'rays/s', samples)}{times}", flush=True)


if __name__ == "__main__":
    main()
