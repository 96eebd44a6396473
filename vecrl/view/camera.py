"""Pictures of one environment, ray-cast on the simulator's device. They need no display and no GL."""

from typing import Any

import numpy as np
import torch
import warp as wp
from numpy.typing import NDArray

from vecrl.assets.description import Pose, Shape, ShapeKind
from vecrl.assets.meshes import Mesh
from vecrl.assets.visuals import Visual
from vecrl.env.task import VecTask
from vecrl.rays.cast import Piece, place
from vecrl.rays.targets import placing_rows, targets_of
from vecrl.sim.launch import Launch, as_array
from vecrl.support.rotations import Array
from vecrl.view import shading
from vecrl.view.ghosts import OPACITY, Ghost, ghostly
from vecrl.view.marker_solids import BALL, BOX, CONE, CYLINDER, Solids, unit_mesh
from vecrl.view.markers import Markers
from vecrl.view.scenery import Follower, Scenery

HAZE = 14  # in distances from the eye to the subject
CLEARANCE = 0.6  # of the eye above a terrain, in the subject's radii
AWAY = Pose((0.0, 0.0, -1e4))  # where no ray gets to
SHAPE_KINDS: dict[str, ShapeKind] = {BALL: "sphere", BOX: "box", CYLINDER: "cylinder"}


class Camera:
    def __init__(self, task: VecTask, size: tuple[int, int]) -> None:
        self._task, self._scenery = task, Scenery(task)
        self._width, self._height = width, height = size
        self._followers: dict[int, Follower] = {}
        self._env = 0
        self._live = placing_rows(task.sim)
        self._markers, self._marked = Markers(task), task.rew_buf[:0]
        loose = [list(map(_unit_visual, units)) for units in self._markers.groups]
        self._solids = sum(map(len, loose))
        self._ghosts = [ghostly(self._scenery.visuals[actor.name]) for actor in self._markers.haunted.values()]
        loose = self._ghosts + loose
        solids = sum(map(len, loose))
        widths = zip(self._live, (3, 4, 1), strict=True)
        self._posed = [rows.new_zeros(len(rows) + width * solids, 1) for rows, width in widths]
        self._pos = self._posed[0][: len(self._live[0])]
        targets = targets_of(task.sim, self._scenery.visuals, self._scenery.planes, 1, loose)
        if self._solids:
            self._hold_pieces(targets)
        colours = [visual.colour for visuals in self._scenery.visuals.values() for visual in visuals]
        colours += [visual.colour or (0, 0, 0) for visuals in loose for visual in visuals]
        self._colours = self._pos.new_tensor(colours or [(0, 0, 0)]).square()
        self._frame = self._pos.new_zeros(4, 3)
        rows, columns = (-(-side // (2 * shading.BLOCK)) + 1 for side in (height, width))
        self._draft = self._pos.new_zeros(3, shading.BLOCK * rows, shading.BLOCK * columns)
        self._picture = self._pos.new_zeros(height, width, 3, dtype=torch.uint8)
        canvas, distance = shading.Canvas(), max(np.linalg.norm(self._scenery.eye), self._scenery.usual_distance)
        canvas.targets, canvas.depth = targets, HAZE * float(distance)
        canvas.colours, canvas.camera = as_array(self._colours, wp.vec3), as_array(self._frame, wp.vec3)
        canvas.draft, canvas.picture = as_array(self._draft), as_array(self._picture, wp.vec3ub)
        # Each thread gets rows of blocks from all over the picture, since the sky is cheap.
        shuffled = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
        blocks = torch.arange(rows * columns, dtype=torch.int32).view(rows, columns)[shuffled].flatten().to(task.device)
        self._passes = [Launch(place, 1, targets, *self._posed)]
        for kernel in (shading.draft, shading.finish):
            self._passes.append(Launch(kernel, self._draft[0].numel(), canvas, blocks))

    def pose(self, env: int) -> None:
        """Takes that environment as it is now, for the next picture."""
        self._env = env
        for own, live in zip(self._posed, self._live, strict=True):
            own[: len(live)].copy_(live[:, env : env + 1])
        self._marked = self._markers.read(self._task.progress_buf.new_full((1,), env))

    def picture(self, seconds: float) -> NDArray[np.uint8]:
        """(height, width, 3), of the last `pose`. The camera has had `seconds` to follow since its last picture."""
        scenery = self._scenery
        follower = self._followers.setdefault(self._env, Follower(leash=1.5 * scenery.radius))
        target = follower.follow(scenery.target(self._pos.view(-1, 3).cpu().numpy()), seconds)
        self._frame.copy_(torch.from_numpy(self._looking(self._above_ground(target + scenery.eye), target)))
        row = self._marked.cpu().numpy()
        if self._solids:
            self._place_markers(self._markers.solids(row))
        if not any(self._ghosts):
            return self._cast()
        # A ray stops at the first surface, so a picture with the ghosts is blended with one without them.
        ghosts, layers = self._markers.ghosts(row), []
        for are_shown in (False, True):
            self._place_ghosts(ghosts, are_shown)
            layers.append(self._cast())
        return np.rint((1 - OPACITY) * layers[0] + OPACITY * layers[1]).astype(np.uint8)

    def _cast(self) -> NDArray[np.uint8]:
        for launch in self._passes:
            launch()
        return self._picture.to("cpu", copy=True).numpy()

    def _place_ghosts(self, ghosts: list[Ghost], are_shown: bool) -> None:
        pairs = zip(ghosts, self._ghosts, strict=True)
        poses = [
            own.links[each.link] if own.is_shown and are_shown else AWAY for own, visuals in pairs for each in visuals
        ]
        tables = [pose.pos for pose in poses], [pose.quat for pose in poses], [1.0] * len(poses)
        for rows, live, values in zip(self._posed, self._live, map(torch.tensor, tables), strict=True):
            rows[len(live) :][: values.numel()].copy_(values.view(-1, 1))

    def _hold_pieces(self, targets: Any) -> None:
        """Moves them into a tensor, since those of markers change their sizes."""
        self._pieces = targets.pieces.numpy().copy()
        self._piece_words = torch.from_numpy(self._pieces.view(np.int32)).to(self._task.device, copy=True)
        address, device = self._piece_words.data_ptr(), str(self._task.device)
        targets.pieces = wp.array(ptr=address, dtype=Piece, shape=len(self._pieces), device=device)

    def _place_markers(self, solids: Solids) -> None:
        """A cone is a mesh, which takes one scale. Each other solid takes its own sizes."""
        pieces, is_cone = self._pieces[-self._solids :], np.array(solids.units) == CONE
        pieces["size"][~is_cone] = sizes = solids.scale[~is_cone]
        pieces["reach"][~is_cone] = np.linalg.norm(sizes, axis=1)
        self._piece_words.copy_(torch.from_numpy(self._pieces.view(np.int32)))
        scales = np.where(is_cone, solids.scale[:, 0], 1)
        for rows, values in zip(self._posed, (solids.pos, solids.quat, scales), strict=True):
            rows[-values.size :].copy_(torch.from_numpy(values.reshape(-1, 1)))
        self._colours[-self._solids :].copy_(torch.from_numpy(np.square(solids.colour)))

    def _above_ground(self, eye: Array) -> Array:
        """High enough that no hill on the way to the subject hides it."""
        if self._task.sim.core.model.terrain and not self._scenery.is_placed:
            shares = np.linspace(0, 0.7, 24)
            line = eye - shares[:, None] * self._scenery.eye
            ground = self._task.sim.core.table.ground_height(self._pos.new_tensor(line)).cpu().numpy()
            eye[2] += max(((ground - line[:, 2]) / (1 - shares)).max() + CLEARANCE * self._scenery.radius, 0)
        return eye

    def _looking(self, eye: Array, target: Array) -> Array:
        forward = (target - eye) / np.linalg.norm(target - eye)
        level = np.hypot(*forward[:2])
        right = np.cross(forward, (0, 0, 1)) / level if level > 1e-6 else np.array([1.0, 0, 0])  # from above, a map
        pitch = 2 * np.tan(self._scenery.fov / 2) / min(self._width, self._height)
        across, down = pitch * right, pitch * np.cross(forward, right)
        return np.array([eye, forward - (self._width * across + self._height * down) / 2, across, down])


def _unit_visual(unit: str) -> Visual:
    if unit in SHAPE_KINDS:
        return Visual(0, Shape(SHAPE_KINDS[unit], (1.0, 1.0, 1.0)))
    mesh = unit_mesh(unit)
    return Visual.of_mesh(0, Mesh(np.asarray(mesh.vertices), np.asarray(mesh.faces)), Pose(), None)
