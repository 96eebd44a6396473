"""The time and the memory that a terrain of legged_gym's size takes, from the user's arrays to a ready simulator."""

import argparse
import math
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import vecrl
from vecrl.bench.figures import Figure
from vecrl.support.rotations import Array

SHAPE, CELL, QUANTUM = (1300, 2100), 0.1, 0.005
TILE, BORDER = 80, 250  # samples
NUM_ENVS = 64
STATUS = Path("/proc/self/status")


def course(shape: tuple[int, int] = SHAPE, border: int = BORDER) -> Array:
    """In legged_gym's default proportions: slopes, rough slopes, stairs and blocks, harder in each row."""
    heights, random = np.zeros(shape), np.random.default_rng(0)
    rows, columns = ((side - 2 * border) // TILE for side in shape)
    from_rim = np.minimum(np.arange(TILE), np.arange(TILE)[::-1])
    inwards = np.minimum.outer(from_rim, from_rim).clip(0, 25)
    for row, column in np.ndindex(rows, columns):
        difficulty, kind = row / rows, column / columns
        if kind < 0.2:
            tile = 0.4 * difficulty * CELL * inwards + (kind >= 0.1) * random.uniform(-0.05, 0.05, (TILE, TILE))
        elif kind < 0.8:
            tile = (0.05 + 0.18 * difficulty) * (inwards // 3) * (-1 if kind < 0.55 else 1)
        else:
            tile = (0.05 + 0.2 * difficulty) * np.kron(random.integers(-2, 2, (5, 5)) / 2, np.ones((16, 16)))
        i, j = border + TILE * row, border + TILE * column
        heights[i : i + TILE, j : j + TILE] = QUANTUM * np.rint(tile / QUANTUM)
    return heights


def as_mesh(heights: Array) -> tuple[Any, Any]:
    """As Isaac Gym's users have it: in single precision, with the foot of each steep side moved under its top."""
    xy = np.indices(heights.shape, np.float32)
    for axis in (0, 1):
        rises, places = np.diff(heights, axis=axis).swapaxes(0, axis), xy[axis].swapaxes(0, axis)
        places[:-1] += rises > 0.75 * CELL
        places[1:] -= rises < -0.75 * CELL
    vertices = np.stack([*(xy * np.float32(CELL)), heights], -1, dtype=np.float32).reshape(-1, 3)
    firsts, row = np.arange(heights.size, dtype=np.uint32).reshape(heights.shape)[:-1, :-1], heights.shape[1]
    return vertices, (firsts[..., None] + np.array([0, row + 1, 1, 0, row, row + 1], np.uint32)).reshape(-1, 3)


def _bumps() -> Array:
    return np.random.default_rng(0).uniform(0, 0.05, SHAPE)


_field = partial(vecrl.Scene.add_height_field, cell_size=CELL)
CASES: dict[str, tuple[Callable[[], Any], Callable[[vecrl.Scene, Any], None]]] = {
    "a height field with steps": (course, _field),
    "a height field without steps": (course, partial(_field, max_slope=math.inf)),
    "a mesh": (lambda: as_mesh(course()), vecrl.Scene.add_ground_mesh),
    "a height field that is all bumps": (_bumps, _field),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim_device", default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for case in CASES:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            builds = [fresh.submit(_build, case, arguments.sim_device).result() for _ in range(arguments.repeats)]
        print(Figure(f"Building {case}", "s", [build["seconds"] for build in builds]))
        if STATUS.exists():
            print(Figure("  The peak memory that it adds", "MB", [each["peak"] - each["before"] for each in builds]))
            print(Figure("  With torch, Warp and the user's arrays", "MB", [each["peak"] for each in builds]))


def _build(case: str, device: str) -> dict[str, float]:
    def simulate(add_ground: Callable[[vecrl.Scene], None]) -> None:
        scene = vecrl.Scene()
        add_ground(scene)
        scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 1))
        vecrl.Sim(scene, NUM_ENVS, device).step()

    simulate(partial(_field, heights=np.zeros((2, 2))))  # loads the kernel
    make, add = CASES[case]
    given = make()
    if STATUS.exists():
        STATUS.with_name("clear_refs").write_text("5", encoding="ascii")  # forgets the peak so far
    before, began = _megabytes("VmRSS"), time.perf_counter()
    simulate(lambda scene: add(scene, given))
    return {"seconds": time.perf_counter() - began, "before": before, "peak": _megabytes("VmHWM")}


def _megabytes(name: str) -> float:
    found = re.search(rf"{name}:\s*(\d+)", STATUS.read_text(encoding="utf-8")) if STATUS.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else 0.0


if __name__ == "__main__":
    main()
