"""What a tensor is computed from, and whether samples of it say what it is for every input.

They do while it is affine in its inputs, but for clamps to constant bounds. A branch may hide between any samples.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import torch

ACTIONS, ORIENTATION, READINGS, RESETS, TIME = "actions", "orientation", "readings", "resets", "time"
MOTION = "motion"  # the joints of a clip
COMMAND, MOVING = "command", "moving"  # the second is whether the command is longer than some number

Clamp = tuple[str, int]  # a hook, and how many clamps come before this one in it

CLAMPS = {"clamp", "clamp_min", "clamp_max", "minimum", "maximum", "hardtanh", "relu"}
_IGNORE_VALUES = {"zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "zero"}
_IGNORE_VALUES |= {"new_zeros", "new_ones", "new_full"}
_MOVE = {"clone", "copy", "_to_copy", "lift_fresh_copy", "fill", "cat", "stack", "roll", "flip", "repeat"}
_MOVE |= {"constant_pad_nd", "where", "masked_fill", "gather", "scatter", "take"}
_MOVE |= {"index", "index_select", "index_put", "_index_put_impl", "index_copy", "index_fill"}
_COMPARE = {"gt", "ge", "lt", "le"}
_ADD = {"add", "sub", "rsub", "neg", "sum", "mean", "rad2deg", "deg2rad"}
_MULTIPLY = {"mul", "div", "mm", "bmm", "mv", "addmm", "addcmul", "linalg_cross"}
_ELEMENTWISE = {"add", "sub", "rsub", "neg", "mul", "div", "rad2deg", "deg2rad", *CLAMPS}


@dataclass(frozen=True)
class Origin:
    """With no inputs it is a constant or a random draw, of which samples tell all."""

    inputs: frozenset[str] = frozenset()
    clamps: frozenset[Clamp] = frozenset()
    obstacle: str = ""  # the first reason why samples do not tell
    least_commands: frozenset[float] = frozenset()  # the numbers of its `MOVING`

    @staticmethod
    def of(name: str, obstacle: str = "") -> "Origin":
        return Origin(frozenset([name]), obstacle=obstacle)

    @property
    def varies(self) -> bool:
        return bool(self.inputs or self.obstacle)

    def blocked(self, obstacle: str) -> "Origin":
        return replace(self, obstacle=self.obstacle or obstacle)


def joined(origins: Iterable[Origin]) -> Origin:
    whole = Origin()
    for part in origins:
        whole = Origin(
            whole.inputs | part.inputs,
            whole.clamps | part.clamps,
            whole.obstacle or part.obstacle,
            whole.least_commands | part.least_commands,
        )
    return whole


def operands_that_count(name: str, operands: list[tuple[torch.Tensor, Origin]]) -> list[tuple[torch.Tensor, Origin]]:
    """Those that vary. A choice of the environments that were just reset is none: every episode starts alike."""
    return [
        (tensor, origin)
        for tensor, origin in operands
        if origin.varies
        and name not in _IGNORE_VALUES
        and not (name in _MOVE and origin.inputs == {RESETS} and not tensor.is_floating_point())
    ]


def as_test_of_motion(name: str, args: tuple[Any, ...], origin: Origin, command: torch.Tensor | None) -> Origin | None:
    """If the operation compares the command's length, or the square of that, with a number: its result's origin."""
    if command is None or name not in _COMPARE or origin.inputs != {COMMAND} or not isinstance(args[1], int | float):
        return None
    squared, given = command.square().sum(1), args[0].flatten()
    for power in (1, 2) if given.shape == squared.shape and args[1] >= 0 else ():
        if torch.allclose(given, (squared ** (power / 2)).to(given), atol=1e-6):
            return Origin(frozenset([MOVING]), least_commands=frozenset([round(args[1] ** (1 / power), 7)]))
    return None


def is_plain(name: str, args: tuple[Any, ...], kwargs: dict[str, Any], varying: list[tuple[Any, Origin]]) -> bool:
    """Whether samples still tell all after this operation, which has at least one `varying` operand."""
    origins = [origin for _, origin in varying]
    if name in _MOVE:  # but a mask or an index that varies is a branch
        return all(
            tensor.is_floating_point() or (tensor is args[0] and name != "where") or origin.inputs == {MOVING}
            for tensor, origin in varying
        )
    if joined(origins).clamps and (len(varying) > 1 or name not in _ELEMENTWISE):
        return False
    if name == "div" and (kwargs.get("rounding_mode") or any(tensor is args[1] for tensor, _ in varying)):
        return False
    # A rotation is a polynomial in a unit quaternion, and a clock is periodic: samples cover both.
    unbounded = sum(origin.inputs not in ({ORIENTATION}, {MOVING}) for origin in origins)
    return (
        name in _ADD
        or (name in CLAMPS and len(varying) == 1)
        or (name in _MULTIPLY and unbounded <= 1)
        or (name == "pow" and not unbounded and isinstance(args[1], int | float) and args[1] == 2)
        or (name in ("sin", "cos") and origins[0].inputs == {TIME})
    )
