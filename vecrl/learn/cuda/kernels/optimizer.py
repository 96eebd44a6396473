"""The optimiser's kernels, with a thread for each parameter. One of Muon's has a place in the stack of its matrices."""

import math

import warp as wp

from vecrl.learn.cuda.kernels import MODULE, Floats, Ints, exponential
from vecrl.learn.optimizer import EPSILON, MOMENTUM, SQUARES_MOMENTUM

NEW_SHARE, NEW_SQUARES_SHARE = 1 - MOMENTUM, 1 - SQUARES_MOMENTUM
LOG_MOMENTUM, LOG_SQUARES_MOMENTUM = math.log(MOMENTUM), math.log(SQUARES_MOMENTUM)


@wp.kernel(module=MODULE)
def update_moments(
    first: int,
    gradient: Floats,
    norm: Floats,
    max_norm: float,
    means: Floats,
    squares: Floats,
    earlier_steps: Floats,
    directions: Floats,
    places: Ints,
    stack: Floats,
) -> None:
    """Clears the gradient, and writes Adam's direction or Muon's Nesterov momentum."""
    i, shortening, steps = first + wp.tid(), max_norm / (norm[0] + 1e-6), earlier_steps[0] + 1.0
    own = gradient[i] * wp.where(shortening > 1.0, 1.0, shortening)
    mean = means[i] + NEW_SHARE * (own - means[i])
    square = squares[i] + NEW_SQUARES_SHARE * (own * own - squares[i])
    gradient[i] = 0.0
    means[i] = mean
    squares[i] = square
    if places[i] >= 0:
        stack[places[i]] = mean + NEW_SHARE * (own - mean)
    else:
        spread = wp.sqrt(square / (1.0 - exponential(steps * LOG_SQUARES_MOMENTUM))) + EPSILON
        directions[i] = mean / (spread * (1.0 - exponential(steps * LOG_MOMENTUM)))


@wp.kernel(module=MODULE)
def begin_rounds(first: int, stack: Floats, norms: Floats, side: int, diagonals: Floats, squares: Floats) -> None:
    """Gives each matrix of the stack a norm of 1, and makes each group of `squares` a multiple of the identity."""
    i = first + wp.tid()
    if i < stack.shape[0]:
        stack[i] = stack[i] / (norms[i // (stack.shape[0] // norms.shape[0])] + 1e-12)
    if i < squares.shape[0]:
        group = i // (squares.shape[0] // diagonals.shape[0])
        squares[i] = wp.where(i % (side * side) % (side + 1) == 0, diagonals[group], 0.0)


@wp.kernel(module=MODULE)
def move(
    first: int, parameters: Floats, directions: Floats, places: Ints, stack: Floats, rate: Floats, steps: Floats
) -> None:
    """For one of Muon's, `directions` holds the size of its matrix's step."""
    i = first + wp.tid()
    direction = directions[i]
    if places[i] >= 0:
        direction *= stack[places[i]]
    parameters[i] = parameters[i] - rate[0] * direction
    if i == 0:
        steps[0] = steps[0] + 1.0


@wp.kernel(module=MODULE)
def tie(first: int, values: Floats, partners: wp.array[wp.int64], signs: Floats) -> None:
    """The first of two partners writes both."""
    i = first + wp.tid()
    other = int(partners[i])
    if i <= other:
        mean = 0.5 * (values[i] + signs[i] * values[other])
        values[other] = signs[i] * mean
        values[i] = mean
