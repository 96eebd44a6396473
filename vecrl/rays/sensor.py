"""Range sensors: any pattern of rays, a lidar, and a depth camera."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from vecrl.assets.description import Pose, Quaternion, Vector
from vecrl.assets.visuals import solid_visuals
from vecrl.env.random import place_keys
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.rays.measure import Sensor, measure, place
from vecrl.rays.targets import first_link, placing_rows, targets_of
from vecrl.sim.actor import Actor
from vecrl.sim.capacity import check_memory
from vecrl.sim.launch import Launch, as_array
from vecrl.sim.scene import checked_pose
from vecrl.support import checks
from vecrl.support.rotations import Array

MOST_RAYS = 2**31 - 1  # in all environments; the kernel counts them in 32 bits


class RaySensor:
    """Create it in `setup`. Rays start at `origins` and go along `directions`, both (..., 3), in the sensor's frame.

    That frame is at `pos` and `quat` on the link or MJCF site `frame`. Rays meet the grounds and the collision shapes
    of every actor that collides, apart from the body that carries the sensor, or with `sees_self=False` its actor.
    Readings get uniform noise within plus or minus `noise` metres, and are taken anew every `period` seconds.
    """

    def __init__(
        self,
        task: VecTask,
        actor: Actor,
        frame: str,
        directions: ArrayLike,
        *,
        origins: ArrayLike = (0.0, 0.0, 0.0),
        pos: Vector = (0.0, 0.0, 0.0),
        quat: Quaternion = (0.0, 0.0, 0.0, 1.0),
        min_range: float = 0.0,
        max_range: float = 10.0,
        noise: float = 0.0,
        period: float = 0.0,
        sees_self: bool = True,
    ) -> None:
        if not isinstance(task, VecTask) or not isinstance(actor, Actor) or actor.rows.core is not task.sim.core:
            raise VecrlError("RaySensor needs the task, and then one of its actors: RaySensor(self, self.robot, ...).")
        self._task, self._actor = task, actor
        self._link, on_link = actor.rows.find_frame("RaySensor: frame", frame)[1:]
        offset = on_link @ checked_pose("RaySensor", pos, quat)
        starts, units, self._shape = _rays(origins, directions)
        # In the link's frame.
        self._origins, self._directions = starts @ offset.rotation.T + offset.pos, units @ offset.rotation.T
        least = checks.number("RaySensor: min_range", min_range, at_least=0)
        self._max_range = checks.number("RaySensor: max_range", max_range, above=least)
        period_steps = round(min(max(checks.number("RaySensor: period", period, at_least=0) / task.dt, 1), 2**31 - 1))
        check_memory(task.device, task.num_envs, 2 * units[:, 0].nbytes)
        if task.num_envs * len(units) > MOST_RAYS:
            raise VecrlError(f"RaySensor has over {MOST_RAYS:,} rays in all. Use fewer, or fewer environments.")

        name = f"rays_{len(task.sim.core.ray_sensors)}"
        self.readings = task.add_state(f"{name}_readings", len(units), reset=None)
        self.mounts = task.add_state(f"{name}_mounts", 7, reset=None)  # the link's pose, at the last reading
        read_at = task.add_state(f"{name}_read_at", reset=-1, dtype=torch.int64)  # a step of the episode
        self.depth_shares = self.readings.new_ones(len(units))
        targets = self._targets_in_sight(checks.flag("RaySensor: sees_self", sees_self))
        sensor = Sensor()
        sensor.link, sensor.period = first_link(task.sim, actor.name) + self._link, period_steps
        sensor.due = as_array(torch.zeros_like(task.reset_buf))
        sensor.min_range, sensor.max_range = least, self._max_range
        sensor.noise = checks.number("RaySensor: noise", noise, at_least=0)
        sensor.pattern = as_array(self.readings.new_tensor(np.hstack([self._origins, self._directions])).T.contiguous())
        sensor.shares, sensor.mounts = as_array(self.depth_shares), as_array(self.mounts)
        sensor.keys = as_array(runtime_of(task).streams.keys)
        sensor.places = as_array(place_keys(name, 0, len(units)).to(task.device))
        poses = placing_rows(task.sim)
        self._launches = [
            Launch(place, task.num_envs, targets, sensor, *poses, task.progress_buf, read_at, self.mounts),
            Launch(measure, self.readings.numel(), targets, sensor, self.readings),
        ]
        task.sim.core.ray_sensors.append(self)

    @classmethod
    def lidar(
        cls,
        task: VecTask,
        actor: Actor,
        frame: str,
        *,
        beams: int = 64,
        fov: float = math.tau,
        elevations: ArrayLike = (0.0,),
        **options: Any,
    ) -> "RaySensor":
        """Reads (envs, elevations, beams). The beams fan over `fov` radians about z, from right to left of x."""
        count, width = checks.integer("lidar: beams", beams, at_least=1), checks.number("lidar: fov", fov, above=0)
        up = checks.array("lidar: elevations", elevations).reshape(-1, 1)
        if width > math.tau + 1e-3 or (np.abs(up) > math.pi / 2 + 1e-3).any():
            raise VecrlError("lidar: fov is at most 2 pi, and elevations are within pi / 2. Give them in radians.")
        around = _centred(count) * width / count
        parts = np.broadcast_arrays(np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up))
        return cls(task, actor, frame, np.stack(parts, -1), **options)

    @classmethod
    def depth_camera(
        cls,
        task: VecTask,
        actor: Actor,
        frame: str,
        *,
        width: int = 32,
        height: int = 24,
        fov: float = math.pi / 2,
        **options: Any,
    ) -> "RaySensor":
        """Reads (envs, height, width), from the top left: depths along x, with z up. `fov` is across, in radians."""
        columns = checks.integer("depth_camera: width", width, at_least=1)
        rows = checks.integer("depth_camera: height", height, at_least=1)
        if checks.number("depth_camera: fov", fov, above=0) >= math.pi:
            raise VecrlError(f"depth_camera: fov is {fov:g}, and must be below pi. Give it in radians.")
        pitch = 2 * math.tan(fov / 2) / columns
        directions = np.stack(np.broadcast_arrays(1, -pitch * _centred(columns), -pitch * _centred(rows)[:, None]), -1)
        sensor = cls(task, actor, frame, directions, **options)
        sensor.depth_shares.copy_(torch.from_numpy(1 / np.linalg.norm(directions, axis=-1).ravel()))
        return sensor

    def read(self) -> torch.Tensor:
        """(envs, ...) metres, within the range. A ray that meets nothing reads `max_range`."""
        for launch in self._launches:
            launch()
        return self.readings.view(-1, *self._shape).clone()

    def segments(self, mount: Array, readings: Array) -> Array:
        """(rays that met something, 2 ends, 3) in the world, from one environment's state."""
        pose, met = Pose.of(mount[:3], mount[3:]), readings < np.float32(self._max_range)
        ends = self._origins + self._directions * (readings / self.depth_shares.cpu().numpy())[:, None]
        return np.stack([self._origins[met], ends[met]], 1) @ pose.rotation.T + pose.pos

    def _targets_in_sight(self, sees_self: bool) -> Any:
        sim, own, links = self._task.sim, self._actor.name, self._actor.rows.asset.links
        visuals = {
            name: solid_visuals(placed.asset) for name, placed in sim.core.blueprint.actors.items() if placed.collide
        }
        visuals[own] = [v for v in visuals.get(own, []) if sees_self and links[v.link].body != links[self._link].body]
        planes = [plane.pose for plane in sim.core.blueprint.planes]
        return targets_of(sim, visuals, planes, sim.num_envs)


def _centred(count: int) -> Array:
    return np.linspace(1 - count, count - 1, count) / 2


def _rays(origins: ArrayLike, directions: ArrayLike) -> tuple[Array, Array, tuple[int, ...]]:
    """Returns the starts and the unit vectors as (rays, 3), and the shape of one environment's readings."""
    starts, along = checks.array("RaySensor: origins", origins), checks.array("RaySensor: directions", directions)
    try:
        shape = np.broadcast_shapes(starts.shape, along.shape)
    except ValueError:
        shape = (0,)
    if not math.prod(shape) or not starts.shape[-1:] == along.shape[-1:] == (3,):
        raise VecrlError(
            f"RaySensor: origins has shape {starts.shape}, and directions {along.shape}. "
            "Each must be (3,) or (..., 3), with the same rays in both."
        )
    starts, along = (np.broadcast_to(part, shape).reshape(-1, 3) for part in (starts, along))
    lengths = np.linalg.norm(along, axis=1, keepdims=True)
    if not lengths.all():
        raise VecrlError("RaySensor: one of the directions is zero. Give each ray a direction, of any length.")
    return starts, along / lengths, shape[:-1] or (1,)
