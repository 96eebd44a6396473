"""How a claim about a task is compared with samples, and how its numbers are written."""

import logging
import math
from typing import Any

import numpy as np

logger = logging.getLogger(__name__)

FIT = 2e-5  # relative to one, or to the largest value


def as_limits(bounds: Any) -> dict[str, Any]:
    return {"least": listed(bounds[0]), "most": listed(bounds[1])}


def listed(values: Any) -> list[float | None]:
    """To float32's precision, so that 0.82 reads as 0.82."""
    return [float(f"{round(value, 7):.7g}") + 0.0 if math.isfinite(value) else None for value in map(float, values)]


def fits(value: Any, expected: Any) -> bool:
    return value.shape == expected.shape and bool(
        np.abs(value - expected).max(initial=0) <= FIT * np.abs(expected).max(initial=1)
    )


def is_inside(values: Any, bounds: tuple[Any, Any]) -> Any:
    return (values > bounds[0]) & (values < bounds[1])


def explain(likeness: str, obstacle: str) -> None:
    reason = obstacle or "torch's operations do not show how it is computed"
    logger.warning("%s in a short run, but may not for every input: %s.", likeness, reason)
