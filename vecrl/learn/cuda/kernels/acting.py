"""The policy's two kernels. Neighbouring threads have neighbouring environments, so they all read the same weight.

`units` has a row for each output of each layer, and a column for each environment.
"""

import warp as wp

from vecrl.learn.cuda.kernels import MODULE, Flags, Floats, Table, activated, clipped, exponential, multiply_add

TILE = 8  # the outputs that a thread sums at once, or the columns that it stores
Tile = wp.types.vector(TILE, float)
Layers = wp.array2d(dtype=int)
INPUTS, OUTPUTS, WEIGHT, BIAS, FIRST_UNIT = range(5)  # of a layer; its weight and bias are places in `parameters`


@wp.func_native("return parameters.data[place];")
def parameter(parameters: Floats, place: int) -> float: ...


@wp.func
def with_input(sums: Tile, x: float, parameters: Floats, place: int, inputs: int, outputs: int) -> Tile:
    """`place` is that of the input's weight for the first output. Past the last output, that one is repeated."""
    for i in range(TILE):
        sums[i] = multiply_add(parameter(parameters, place + wp.min(i, outputs - 1) * inputs), x, sums[i])
    return sums


@wp.func
def write_units(
    sums: Tile, parameters: Floats, layers: Layers, layer: int, output: int, activation: int, units: Table, env: int
) -> None:
    for i in range(TILE):
        if output + i < layers[layer, OUTPUTS]:
            value = sums[i] + parameters[layers[layer, BIAS] + output + i]
            if layer + 1 < layers.shape[0]:
                value = activated(activation, value)[0]
            units[layers[layer, FIRST_UNIT] + output + i, env] = value


@wp.func
def store_tile(source: Table, target: Table, env: int, first: int) -> None:
    for column in range(first, wp.min(first + TILE, target.shape[1])):
        target[env, column] = source[env, column]


@wp.kernel(module=MODULE)
def store_and_begin(
    first: int,
    new_actor_observations: Table,
    actor_observations: Table,
    new_critic_observations: Table,
    critic_observations: Table,
    new_final_observations: Table,
    final_observations: Table,
    new_rewards: Table,
    rewards: Table,
    new_terminated: Flags,
    terminated: Flags,
    new_truncated: Flags,
    truncated: Flags,
    has_ends: int,
    stored_tiles: int,
    mean: Floats,
    inverse_deviation: Floats,
    clip: float,
    parameters: Floats,
    layers: Layers,
    activation: int,
    units: Table,
) -> None:
    """An environment's first threads each store a tile of what the task returned. Any others run the first layer."""
    thread, envs = first + wp.tid(), units.shape[1]
    env, tile = thread % envs, thread // envs
    if tile < stored_tiles:
        store_tile(new_actor_observations, actor_observations, env, tile * TILE)
        store_tile(new_critic_observations, critic_observations, env, tile * TILE)
        if has_ends != 0:
            if new_terminated[env, 0] or new_truncated[env, 0]:
                store_tile(new_final_observations, final_observations, env, tile * TILE)
            if tile == 0:
                rewards[env, 0] = new_rewards[env, 0]
                terminated[env, 0] = new_terminated[env, 0]
                truncated[env, 0] = new_truncated[env, 0]
        return
    output, inputs, sums = (tile - stored_tiles) * TILE, layers[0, INPUTS], Tile()
    place, outputs = layers[0, WEIGHT] + output * inputs, layers[0, OUTPUTS] - output
    for k in range(inputs):
        x = clipped((new_actor_observations[env, k] - mean[k]) * inverse_deviation[k], -clip, clip)
        sums = with_input(sums, x, parameters, place + k, inputs, outputs)
    write_units(sums, parameters, layers, 0, output, activation, units, env)


@wp.kernel(module=MODULE)
def finish_and_sample(
    first: int,
    parameters: Floats,
    layers: Layers,
    activation: int,
    units: Table,
    log_std: Floats,
    means: Table,
    actions: Table,
    log_probabilities: Floats,
    for_task: Table,
) -> None:
    """An environment's thread runs the other layers. `actions` hold standard normal noise until then."""
    env = first + wp.tid()
    for layer in range(1, layers.shape[0]):
        inputs, outputs, earlier = layers[layer, INPUTS], layers[layer, OUTPUTS], layers[layer - 1, FIRST_UNIT]
        for output in range(0, outputs, TILE):
            sums, place = Tile(), layers[layer, WEIGHT] + output * inputs
            for k in range(inputs):
                sums = with_input(sums, units[earlier + k, env], parameters, place + k, inputs, outputs - output)
            write_units(sums, parameters, layers, layer, output, activation, units, env)
    log_probability = float(0.0)
    for i in range(log_std.shape[0]):
        mean = units[layers[layers.shape[0] - 1, FIRST_UNIT] + i, env]
        action = multiply_add(exponential(log_std[i]), actions[env, i], mean)
        z_score = (action - mean) * exponential(-log_std[i])
        log_probability -= 0.5 * z_score * z_score + log_std[i]
        means[env, i] = mean
        actions[env, i] = action
        for_task[env, i] = action
    log_probabilities[env] = log_probability
