"""The viewer's 3D scene."""

import itertools
from typing import Any

import numpy as np
import viser
from viser.transforms import SO3

from vecrl.assets import terrain
from vecrl.env.task import VecTask
from vecrl.rays.targets import first_link
from vecrl.support.rotations import Array, quat_multiply
from vecrl.view.ghosts import OPACITY, Ghost, ghostly
from vecrl.view.horizon import tilt_for
from vecrl.view.marker_solids import BOX, Solids, unit_mesh
from vecrl.view.markers import Markers
from vecrl.view.meshes import Batch, batches_of, painted_ground, terrain_patches
from vecrl.view.scenery import FOLLOWING_SECONDS, Follower, Scenery
from vecrl.view.tape import Frame

SPACING = 4.0  # between environments, in the robot's radii
SPOTS = [(0, 0), (0, 1), (-1, 0), (-1, 1), (1, 1), (-1, -1), (0, 2), (-2, 0), (-2, 2)]  # behind the followed one
PATCH = 6.0  # m; of a large terrain, only the squares of this side around the robot are sent
WHOLE_TERRAIN = 60_000  # triangles
PALENESS = 0.75  # how far the other environments fade towards white
FORCE_COLOUR, RAY_COLOUR = (230, 40, 60), (20, 170, 120)
MOST_RAYS = 256  # drawn as lines; every hit is drawn as a point


class Stage:
    """The camera follows by moving the world under it, which leaves the user free to orbit."""

    def __init__(self, server: viser.ViserServer, task: VecTask, envs: int, markers: Markers) -> None:
        scenery = self.scenery = Scenery(task)
        self._server, self._scene, self._sensors = server, server.scene, task.sim.core.ray_sensors
        self._follower = Follower(leash=3 * scenery.radius)
        self._spots = np.pad(SPOTS[:envs], ((0, 0), (0, 1)))[:, None] * SPACING * scenery.radius
        weight = 9.81 * sum(body.inertial.mass for body in scenery.robot.rows.asset.bodies)
        self._metres_per_newton = 1.5 * scenery.radius / (weight or 1)
        camera, self._eye = server.initial_camera, (1 if scenery.is_placed else 1.7) * scenery.eye
        camera.position, camera.look_at, camera.fov = tuple(self._eye), (0, 0, 0), scenery.fov
        self.distance, self._tilt, self._subject = float(np.linalg.norm(self._eye)), np.zeros(3), np.zeros(3)
        self._world = self._scene.add_frame("/world", show_axes=False)
        self._add_grounds(task)
        linked = [(first_link(task.sim, name) + v.link, v) for name, own in scenery.visuals.items() for v in own]
        self._batches, self._shown = batches_of(linked), 0
        copies = [copy for batch in self._batches for copy in batch.copies]
        self._links = np.array([copy.link for copy in copies], int)
        self._actors = np.searchsorted([tree["end_link"] for tree in task.sim.core.model.trees], self._links, "right")
        self._sizes, self._drawn_scales = np.reshape([copy.scale for copy in copies], (-1, 3)), np.zeros(0)
        self._offsets = np.reshape([copy.pose.pos for copy in copies], (-1, 3))
        # A link's quaternion times this matrix is the copy's, with w first, as viser has it.
        turns = [[quat_multiply(unit, copy.pose.quat) for unit in np.eye(4)] for copy in copies]
        self._turns = np.roll(np.reshape(turns, (-1, 4, 4)), 1, axis=2)
        self._ends = np.cumsum([0, *(len(batch.copies) for batch in self._batches)])
        self._handles: list[Any] = []
        self._markers, self._marker_handles = markers, dict[str, Any]()
        ghosts = ([(each.link, each) for each in ghostly(scenery.visuals[a.name])] for a in markers.haunted.values())
        self._ghosts = [
            [(batch, self._add_ghost(f"{index}/{n}", batch)) for n, batch in enumerate(batches_of(linked))]
            for index, linked in enumerate(ghosts)
        ]
        nothing, thin = np.zeros((1, 2, 3)), scenery.radius / 40
        self._forces = self._scene.add_line_segments("/world/forces", nothing, FORCE_COLOUR, thickness=thin)
        if self._sensors:
            self._rays = self._scene.add_line_segments("/world/rays", nothing, RAY_COLOUR, thickness=thin / 8)
            self._hits = self._scene.add_point_cloud(
                "/world/hits", nothing[0], RAY_COLOUR, point_size=2 * thin, point_shape="circle", precision="float32"
            )

    def draw(
        self,
        frame: Frame,
        seconds: float,
        *,
        follows: bool,
        others: bool,
        forces: bool,
        rays: bool,
        markers: bool = True,
    ) -> None:
        """`seconds` of the task's time have passed since the last frame."""
        subject = self._follower.follow(self.scenery.target(frame.pos[0]), seconds)
        if follows:
            self._subject = subject
        self._show_patches_near(subject)
        self._move_visuals(frame, len(frame.pos) if others else 1)
        self._move_markers(self._markers.solids(frame.markers), markers)
        self._move_ghosts(self._markers.ghosts(frame.markers), markers)
        if forces:
            self._forces.points = self._force_lines(frame)
        self._forces.visible = forces
        if self._sensors:
            self._rays.visible = self._hits.visible = rays
        if self._sensors and rays:
            states = zip(self._sensors, frame.sensors[::2], frame.sensors[1::2], strict=True)
            lines = np.concatenate([sensor.segments(mount, readings) for sensor, mount, readings in states])
            self._rays.points = lines[:: len(lines) // MOST_RAYS + 1].astype(np.float32)
            self._hits.points = lines[:, 1].astype(np.float32)

    def aim(self, horizon: Array, seconds: float, *, follows: bool) -> None:
        """Puts the robot in the middle, and in sight of the newest browser. `seconds` are the clock's."""
        if follows and not self.scenery.is_placed:
            clients = list(self._server.get_clients().values()) if horizon.any() else []
            lack = tilt_for(clients[-1].camera.position if clients else self._eye, horizon) - self._tilt
            if np.abs(lack).max() > 1e-3:
                self._tilt = self._tilt + lack * (1 - np.exp(-seconds / FOLLOWING_SECONDS))
        turn = SO3.exp(self._tilt)
        self._world.wxyz, self._world.position = turn.wxyz, turn @ -self._subject

    def _force_lines(self, frame: Frame) -> Any:
        touching = frame.forces.any(1)
        starts = frame.pos[0, touching]
        return np.stack([starts, starts + self._metres_per_newton * frame.forces[touching]], 1).astype(np.float32)

    def _move_visuals(self, frame: Frame, envs: int) -> None:
        quat = frame.quat[:envs, self._links]
        scales = frame.scale[:envs, self._actors, None]
        offsets = self._offsets * scales
        across = 2 * np.cross(quat[..., :3], offsets)
        pos = frame.pos[:envs, self._links] + self._spots[:envs] + offsets
        pos += quat[..., 3:] * across + np.cross(quat[..., :3], across)
        wxyz = (quat[:, :, None] @ self._turns)[:, :, 0]
        poses = [
            (wxyz[:, start:end].reshape(-1, 4), pos[:, start:end].reshape(-1, 3))
            for start, end in itertools.pairwise(self._ends)
        ]
        if envs != self._shown:
            self._shown, self._handles = envs, [self._add_copies(n, envs, *pose) for n, pose in enumerate(poses)]
        for handle, (turns, places) in zip(self._handles, poses, strict=True):
            handle.batched_wxyzs, handle.batched_positions = turns.astype(np.float32), places.astype(np.float32)
        if not np.array_equal(scales, self._drawn_scales):
            self._drawn_scales, sizes = scales, (self._sizes * scales).astype(np.float32)
            for handle, (start, end) in zip(self._handles, itertools.pairwise(self._ends), strict=True):
                handle.batched_scales = sizes[:, start:end].reshape(-1, 3)

    def _move_markers(self, solids: Solids, visible: bool) -> None:
        for unit in dict.fromkeys(solids.units):
            own = np.array(solids.units) == unit
            pos, quat, scale = (rows[own].astype(np.float32) for rows in (solids.pos, solids.quat, solids.scale))
            wxyz, colours = np.roll(quat, 1, axis=1), (255 * np.square(solids.colour[own])).astype(np.uint8)
            if unit not in self._marker_handles:
                mesh = unit_mesh(unit)
                self._marker_handles[unit] = self._scene.add_batched_meshes_simple(
                    f"/world/markers/{unit}",
                    np.asarray(mesh.vertices),
                    np.asarray(mesh.faces),
                    wxyz,
                    pos,
                    batched_scales=scale,
                    batched_colors=colours,
                    flat_shading=unit == BOX,
                    lod="off",
                )
            handle = self._marker_handles[unit]
            handle.batched_wxyzs, handle.batched_positions, handle.batched_scales = wxyz, pos, scale
            handle.batched_colors, handle.visible = colours, visible

    def _move_ghosts(self, ghosts: list[Ghost], visible: bool) -> None:
        for ghost, batches in zip(ghosts, self._ghosts, strict=True):
            for batch, handle in batches:
                poses = [ghost.links[copy.link] @ copy.pose for copy in batch.copies]
                handle.batched_positions = np.array([pose.pos for pose in poses], np.float32)
                handle.batched_wxyzs = np.roll(np.array([pose.quat for pose in poses], np.float32), 1, axis=1)
                handle.visible = visible and ghost.is_shown

    def _add_ghost(self, name: str, batch: Batch) -> Any:
        mesh, copies, is_smooth = batch
        return self._scene.add_batched_meshes_simple(
            f"/world/ghosts/{name}",
            np.asarray(mesh.vertices),
            np.asarray(mesh.faces),
            np.tile((1.0, 0, 0, 0), (len(copies), 1)),
            np.zeros((len(copies), 3)),
            batched_scales=np.array([copy.scale for copy in copies]),
            batched_colors=(255 * np.square([copy.colour for copy in copies])).astype(np.uint8),
            opacity=OPACITY,
            flat_shading=not is_smooth,
            cast_shadow=False,
            visible=False,
        )

    def _add_copies(self, index: int, envs: int, wxyz: Array, pos: Array) -> Any:
        mesh, copies, is_smooth = self._batches[index]
        colours = np.square([copy.colour for copy in copies] * envs)  # viser takes these as linear light
        colours[len(copies) :] += PALENESS * (1 - colours[len(copies) :])
        return self._scene.add_batched_meshes_simple(
            f"/world/visuals/{index}",
            np.asarray(mesh.vertices),
            np.asarray(mesh.faces),
            wxyz,
            pos,
            batched_scales=np.array([copy.scale for copy in copies] * envs),
            batched_colors=(255 * colours).astype(np.uint8),
            flat_shading=not is_smooth,
            side="double",
            lod="off" if len(mesh.faces) < 2000 else "auto",
        )

    def _add_grounds(self, task: VecTask) -> None:
        for index, plane in enumerate(self.scenery.planes):
            self._scene.add_grid(
                f"/world/plane_{index}",
                400,
                400,
                cell_size=0.25,
                section_size=1,
                fade_distance=80 * self.scenery.radius,
                shadow_opacity=0.25,
                wxyz=np.roll(plane.quat, 1),
                position=plane.pos,
            )
        self._patches: dict[Any, Array] = {}
        if ground := task.sim.core.blueprint.terrain:
            parts = list(terrain.Solid(ground, floor=None).parts()) if self.scenery.planes else []
            triangles = np.concatenate([part.as_corners() for part in parts]) if parts else ground.triangles
            self._patches = terrain_patches(triangles, PATCH) if len(triangles) > WHOLE_TERRAIN else {None: triangles}
        self._sent: dict[Any, Any] = {}

    def _show_patches_near(self, subject: Array) -> None:
        x, y = np.floor(subject[:2] / PATCH).astype(int).tolist()
        near = {None, *itertools.product(range(x - 1, x + 2), range(y - 1, y + 2))} & self._patches.keys()
        for square in self._sent.keys() - near:
            self._sent.pop(square).remove()
        for square in near - self._sent.keys():
            mesh = painted_ground(self._patches[square])
            self._sent[square] = self._scene.add_mesh_trimesh(f"/world/terrain/{square}", mesh, cast_shadow=False)
