"""Square tiles of rough ground, as heights. A robot starts on the flat middle of one, and the rim is at zero."""

from collections.abc import Callable

import numpy as np

from vecrl.support.rotations import Array

CELL = 0.1  # m
SAMPLES = 64  # along a side
MAX_SLOPE = 0.45  # a steeper rise between samples is a vertical step
PLATFORM, OBSTACLES = 0.8, 2.3  # m from the middle, where the obstacles start and end
TREAD = 0.3
BOX_CELLS, BUMP_CELLS = 8, 3

_ALONG = (np.arange(SAMPLES) - (SAMPLES - 1) / 2) * CELL
_OUT = np.maximum.outer(np.abs(_ALONG), np.abs(_ALONG))
_BAND = (_OUT > PLATFORM) & (_OUT < OBSTACLES)


def _between(easiest: float, hardest: float, difficulty: float) -> float:
    return easiest + (hardest - easiest) * difficulty


def _slope(difficulty: float, _: np.random.Generator) -> Array:
    return _between(0.05, 0.4, difficulty) * (OBSTACLES - _OUT.clip(PLATFORM, OBSTACLES))


def _stairs(difficulty: float, _: np.random.Generator) -> Array:
    steps_to_go = np.ceil((OBSTACLES - _OUT.clip(PLATFORM - CELL, OBSTACLES)) / TREAD)
    return _between(0.05, 0.2, difficulty) * steps_to_go


def _rough(difficulty: float, random: np.random.Generator) -> Array:
    knots = np.arange(0, SAMPLES, BUMP_CELLS)
    spread = np.stack([np.interp(np.arange(SAMPLES), knots, unit) for unit in np.eye(len(knots))], axis=1)
    heights = random.uniform(-1, 1, (len(knots), len(knots))) * _BAND[np.ix_(knots, knots)]
    return _between(0.015, 0.065, difficulty) * spread @ heights @ spread.T


def _boxes(difficulty: float, random: np.random.Generator) -> Array:
    raised = random.random((SAMPLES // BOX_CELLS,) * 2) < 0.5
    return _between(0.05, 0.15, difficulty) * np.kron(raised, np.ones((BOX_CELLS, BOX_CELLS))) * _BAND


# Each takes a difficulty from 0 to 1. Up and down are as seen from the middle.
KINDS: dict[str, Callable[[float, np.random.Generator], Array]] = {
    "slope_up": lambda *arguments: -_slope(*arguments),
    "slope_down": _slope,
    "rough": _rough,
    "stairs_up": lambda *arguments: -_stairs(*arguments),
    "stairs_down": _stairs,
    "boxes": _boxes,
}
