"""The kernels that make a picture. `shading.h` has their work."""

from pathlib import Path

import warp as wp

from vecrl.rays import native
from vecrl.rays.cast import Targets

SUN = (0.1, -0.5, 0.74**0.5)  # of length one
SQUARE = 0.5  # m
BLOCK = 4  # the side of a block of the draft

_CONSTANTS = {"SQUARE": SQUARE, "SUN_X": SUN[0], "SUN_Y": SUN[1], "SUN_Z": SUN[2]}
native.configure(__name__, Path(__file__).with_suffix(".h"), _CONSTANTS)


@wp.struct
class Canvas:
    depth: float  # m at which haze hides everything
    targets: Targets
    colours: wp.array[wp.vec3]  # of the pieces
    camera: wp.array[wp.vec3]  # the eye, the ray through the top left corner, and its change per column and per row
    draft: wp.array3d[float]  # (colours, rows, columns), in whole blocks, with a spare one beyond those of the picture
    picture: wp.array2d[wp.vec3ub]


@wp.func_native("rays::draft(canvas, blocks.data, thread);")
def draft_tile(canvas: Canvas, blocks: wp.array[int], thread: int) -> None: ...


@wp.func_native("rays::finish(canvas, blocks.data, thread);")
def finish_tile(canvas: Canvas, blocks: wp.array[int], thread: int) -> None: ...


@wp.kernel
def draft(first: int, canvas: Canvas, blocks: wp.array[int]) -> None:
    draft_tile(canvas, blocks, first + wp.tid())


@wp.kernel
def finish(first: int, canvas: Canvas, blocks: wp.array[int]) -> None:
    finish_tile(canvas, blocks, first + wp.tid())
