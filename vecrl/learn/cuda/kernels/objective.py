"""What lies between the matrix products of a minibatch. Each table has the actor's columns, and then the critic's."""

import warp as wp

from vecrl.learn.cuda.kernels import MODULE, Floats, Ints, Table, activated, clipped, exponential

Chosen = wp.array(dtype=wp.int64)


@wp.kernel(module=MODULE)
def gather(
    first: int, chosen: Chosen, actors: Table, critics: Table, actor_inputs: Table, critic_inputs: Table
) -> None:
    thread, width = first + wp.tid(), actors.shape[1] + critics.shape[1]
    row, column = thread // width, thread % width
    sample, critics_column = int(chosen[row]), column - actors.shape[1]
    if critics_column < 0:
        actor_inputs[row, column] = actors[sample, column]
    else:
        critic_inputs[row, critics_column] = critics[sample, critics_column]


@wp.kernel(module=MODULE)
def activate(first: int, parameters: Floats, biases: Ints, activation: int, sums: Floats, values: Floats) -> None:
    """Leaves the slopes in place of the sums. A column whose bias has no place is padding."""
    thread = first + wp.tid()
    bias = biases[thread % biases.shape[0]]
    if bias >= 0:
        result = activated(activation, sums[thread] + parameters[bias])
        values[thread] = result[0]
        sums[thread] = result[1]


@wp.kernel(module=MODULE)
def find_losses(
    first: int,
    chosen: Chosen,
    actions: Table,
    old_means: Table,
    old_log_probabilities: Floats,
    advantages: Floats,
    returns: Table,
    old_log_std: Floats,
    log_std: Floats,
    actor_bias: Floats,
    critic_bias: Floats,
    actor_sums: Table,
    critic_sums: Table,
    actor_terms: Table,
    critic_terms: Table,
    clip_ratio: float,
    value_weight: float,
    entropy_weight: float,
) -> None:
    """Writes a sample's share of the gradients by the outputs. The actor's are followed by those by `log_std`, and by
    both losses and the KL divergence, so that the product which sums the first sums them all."""
    row, count, share = first + wp.tid(), log_std.shape[0], 1.0 / float(chosen.shape[0])
    sample = int(chosen[row])
    log_probability, kl = float(0.0), float(0.0)
    for i in range(count):
        mean, inverse_std = actor_sums[row, i] + actor_bias[i], exponential(-log_std[i])
        z_score, change = (actions[sample, i] - mean) * inverse_std, (old_means[sample, i] - mean) * inverse_std
        growth = log_std[i] - old_log_std[i]
        log_probability -= 0.5 * z_score * z_score + log_std[i]
        kl += growth + 0.5 * (exponential(-2.0 * growth) - 1.0 + change * change)
        actor_terms[row, i] = z_score * inverse_std
        actor_terms[row, count + i] = z_score * z_score - 1.0
    ratio = exponential(log_probability - old_log_probabilities[sample])
    unclipped = ratio * advantages[sample]
    held = clipped(ratio, 1.0 - clip_ratio, 1.0 + clip_ratio) * advantages[sample]
    by_log_probability = wp.where(held < unclipped, 0.0, -unclipped * share)
    for i in range(count):
        actor_terms[row, i] = by_log_probability * actor_terms[row, i]
        actor_terms[row, count + i] = by_log_probability * actor_terms[row, count + i] - entropy_weight * share
    error = critic_sums[row, 0] + critic_bias[0] - returns[sample, 0]
    critic_terms[row, 0] = 2.0 * value_weight * share * error
    actor_terms[row, 2 * count] = -share * wp.where(held < unclipped, held, unclipped)
    actor_terms[row, 2 * count + 1] = share * error * error
    actor_terms[row, 2 * count + 2] = share * kl


@wp.kernel(module=MODULE)
def add_totals(first: int, totals: Floats, places: Ints, gradient: Floats) -> None:
    i = first + wp.tid()
    gradient[i] = gradient[i] + totals[places[i]]
