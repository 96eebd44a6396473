"""The kernels that make a picture: a draft of every fourth pixel, and then more rays wherever it is not smooth."""

import warp as wp

from vecrl.physics.compiler import configure
from vecrl.rays.cast import Targets, cast
from vecrl.rays.terrain import GROUND, NOTHING

configure(__name__)

SUN = wp.vec3(0.1, -0.5, 0.74**0.5)  # of length one
# Colours are linear here, and their square roots go into the picture.
ZENITH, HORIZON = wp.vec3(0.22, 0.4, 0.72), wp.vec3(0.72, 0.79, 0.87)
PALE_SQUARE, DARK_SQUARE = wp.vec3(0.56, 0.6, 0.65), wp.vec3(0.42, 0.47, 0.53)
SQUARE = 0.5  # m
# Summed over the colours. Below the first a pixel is interpolated, and above the second it gets four rays.
SMOOTH_CONTRAST, EDGE_CONTRAST = 0.05, 0.35


@wp.struct
class Canvas:
    targets: Targets
    colours: wp.array[wp.vec3]  # of the pieces
    camera: wp.array[wp.vec3]  # the eye, the ray through the top left corner, and its change per column and per row
    depth: float  # m at which haze hides everything
    draft: wp.array2d[wp.vec3]
    picture: wp.array2d[wp.vec3ub]


@wp.func
def stripe(place: float, blur: float) -> float:
    """The mean of a square wave of plus and minus one over `blur` around `place`, from its integral."""
    width = blur / SQUARE + 1e-3
    start = 0.5 * (place / SQUARE - 0.5 * width)
    end = start + 0.5 * width
    return 2.0 * (wp.abs(start - wp.floor(start) - 0.5) - wp.abs(end - wp.floor(end) - 0.5)) / width


@wp.func
def chequer(canvas: Canvas, point: wp.vec3, normal: wp.vec3, ray: wp.vec3, reach: float) -> wp.vec3:
    """Averaged over the pixel's footprint, so that far squares do not flicker."""
    slide = ray / wp.min(wp.dot(ray, normal), -1e-4)
    across = canvas.camera[2] - slide * wp.dot(canvas.camera[2], normal)
    down = canvas.camera[3] - slide * wp.dot(canvas.camera[3], normal)
    blur = reach * (wp.abs(across) + wp.abs(down))
    inside = point - 0.01 * normal  # a wall often stands on the border between two squares
    return wp.lerp(DARK_SQUARE, PALE_SQUARE, 0.5 + 0.5 * stripe(inside[0], blur[0]) * stripe(inside[1], blur[1]))


@wp.func
def shade(canvas: Canvas, column: float, row: float) -> wp.vec3:
    eye = canvas.camera[0]
    ray = canvas.camera[1] + column * canvas.camera[2] + row * canvas.camera[3]
    shortening = 1.0 / wp.length(ray)
    direction = ray * shortening
    hit = cast(canvas.targets, 0, eye, direction, canvas.depth)
    colour = wp.lerp(HORIZON, ZENITH, wp.clamp(2.0 * direction[2], 0.0, 1.0))
    if hit.piece != NOTHING:
        normal = wp.where(wp.dot(hit.normal, direction) > 0.0, -hit.normal, hit.normal)
        point = eye + hit.distance * direction
        sunlight = wp.max(wp.dot(normal, SUN), 0.0)
        if sunlight > 0.0:
            clear_of_surface = point + 3e-4 * (1.0 + hit.distance) * normal
            if cast(canvas.targets, 0, clear_of_surface, SUN, canvas.depth).piece != NOTHING:
                sunlight = 0.0
        light = 0.3 + 0.12 * normal[2] - 0.14 * wp.dot(normal, direction) + 0.62 * sunlight
        if hit.piece == GROUND:
            lit = light * chequer(canvas, point, normal, ray, hit.distance * shortening)
        else:
            gloss = wp.pow(wp.max(wp.dot(normal, wp.normalize(SUN - direction)), 0.0), 40.0)
            lit = light * canvas.colours[hit.piece] + wp.vec3(0.25 * gloss * sunlight)
        clearness = 1.0 - hit.distance / canvas.depth
        colour = wp.lerp(colour, lit, clearness * clearness * (3.0 - 2.0 * clearness))
    return wp.vec3(wp.sqrt(colour[0]), wp.sqrt(colour[1]), wp.sqrt(colour[2]))


@wp.kernel
def draft(first: int, canvas: Canvas, rows: wp.array[int]) -> None:
    index = first + wp.tid()
    line = index // canvas.draft.shape[1]
    column = index - line * canvas.draft.shape[1]
    canvas.draft[rows[line], column] = shade(canvas, float(2 * column) + 0.5, float(2 * rows[line]) + 0.5)


@wp.kernel
def finish(first: int, canvas: Canvas, rows: wp.array[int]) -> None:
    index = first + wp.tid()
    line = index // canvas.picture.shape[1]
    column = index - line * canvas.picture.shape[1]
    row = rows[line]
    top, left = row >> 1, column >> 1
    a, b = canvas.draft[top, left], canvas.draft[top, left + 1]
    c, d = canvas.draft[top + 1, left], canvas.draft[top + 1, left + 1]
    spread = wp.max(wp.max(a, b), wp.max(c, d)) - wp.min(wp.min(a, b), wp.min(c, d))
    contrast = spread[0] + spread[1] + spread[2]
    across, down = 0.5 * float(column & 1), 0.5 * float(row & 1)
    colour = wp.lerp(wp.lerp(a, b, across), wp.lerp(c, d, across), down)
    if contrast > SMOOTH_CONTRAST:
        rays = wp.where(contrast > EDGE_CONTRAST, 4, 1)
        offset = wp.where(rays > 1, wp.vec2(0.125, 0.375), wp.vec2())
        colour = wp.vec3()
        for _ in range(rays):
            colour += shade(canvas, float(column) + 0.5 + offset[0], float(row) + 0.5 + offset[1]) / float(rays)
            offset = wp.vec2(-offset[1], offset[0])
    level = 255.0 * wp.min(colour, wp.vec3(1.0)) + wp.vec3(0.5)
    canvas.picture[row, column] = wp.vec3ub(wp.uint8(level[0]), wp.uint8(level[1]), wp.uint8(level[2]))
