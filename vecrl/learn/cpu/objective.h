// `Objective`, in one pass over a minibatch: each chunk of samples goes forward, through the loss, and back.

namespace learner {

struct Pack {
    Claims claims;
    Network network;
    void run(Index, Index) const { pack(network); }
};

// A share is a chunk.
struct Evaluate {
    Claims claims;
    Network network;
    Index rows;
    Table inputs;
    float* outputs;

    void run(Index worker, Index share) const {
        const Index first = share * CHUNK_ROWS, count = chunk_rows(first, rows), width = network.last().outputs;
        const Layer& layer = network.layers[0];
        copy(inputs.from(first), count, layer.inputs, layer.x.from(worker * CHUNK_ROWS));
        forward(network, worker, count, false);
        copy(network.last().y.from(worker * CHUNK_ROWS).as_is(), count, width, {outputs + first * width, width});
    }
};

// The samples' arrays are those of `Batch`.
struct Minibatch {
    Network actor, critic;
    float *actor_observations, *critic_observations, *actions, *means, *log_probabilities, *advantages, *returns;
    Index* chosen;
    Index rows, shard_rows;
    float *log_std, *old_log_std, *log_std_gradient;
    Matrix sums;          // for each shard and network: a loss, each log_std's gradient, and each mean's squared change
    Matrix inverse_stds;  // for each worker
    float clip_ratio, value_weight, entropy_weight;
};

constexpr int AHEAD = 6;  // the rows of a minibatch lie far apart, so each is asked for this many rows early

inline void prefetch(const float* first, Index count) {
    for (Index index = 0; index < count + LINE_FLOATS - 1; index += LINE_FLOATS) __builtin_prefetch(first + index);
}

inline void surrogate_loss(const Minibatch& plan, const Index* chosen, Index worker, Index rows, float* sums) {
    const Index count = plan.actor.last().outputs;
    float* __restrict by_log_std = sums + 1;
    float* __restrict squared_changes = by_log_std + count;
    float* __restrict inverse_std = plan.inverse_stds.row(worker);
    float log_std_sum = 0;
    for (Index i = 0; i < count; ++i) log_std_sum += plan.log_std[i], inverse_std[i] = expf(-plan.log_std[i]);
    for (Index row = 0; row < rows; ++row) {
        const Index sample = chosen[row];
        const float *means = plan.actor.output(worker, row), *actions = plan.actions + sample * count;
        float* __restrict z_scores = plan.actor.output_gradient(worker, row);
        float squares = 0;
        SHORT_LOOP for (Index i = 0; i < count; ++i) {
            z_scores[i] = (actions[i] - means[i]) * inverse_std[i];
            squares += z_scores[i] * z_scores[i];
        }
        const float ratio = expf(-0.5f * squares - log_std_sum - plan.log_probabilities[sample]);
        const float low = 1 - plan.clip_ratio, high = 1 + plan.clip_ratio, advantage = plan.advantages[sample];
        const float unclipped = ratio * advantage;
        const float clipped = (ratio < low ? low : ratio > high ? high : ratio) * advantage;
        const float by_log_probability = clipped < unclipped ? 0 : -unclipped / plan.rows;
        sums[0] -= clipped < unclipped ? clipped : unclipped;
        SHORT_LOOP for (Index i = 0; i < count; ++i) {
            const float change = means[i] - plan.means[sample * count + i];
            squared_changes[i] += change * change;
            by_log_std[i] += by_log_probability * (z_scores[i] * z_scores[i] - 1);
            z_scores[i] *= by_log_probability * inverse_std[i];
        }
    }
}

inline void value_loss(const Minibatch& plan, const Index* chosen, Index worker, Index rows, float* sums) {
    for (Index row = 0; row < rows; ++row) {
        const float error = *plan.critic.output(worker, row) - plan.returns[chosen[row]];
        sums[0] += error * error;
        *plan.critic.output_gradient(worker, row) = error * (2 * plan.value_weight / plan.rows);
    }
}

// A share is one network on one shard of the samples, so that its weights and gradients stay in the cache.
struct FindGradients {
    Claims claims;
    Minibatch* minibatch;

    void run(Index worker, Index share) const {
        const Minibatch plan = *minibatch;
        const bool is_critic = share % 2;
        const Network& network = is_critic ? plan.critic : plan.actor;
        const float* inputs = is_critic ? plan.critic_observations : plan.actor_observations;
        const Index width = network.layers[0].inputs, actions = plan.actor.last().outputs;
        const Index start = share / 2 * plan.shard_rows, end = least(start + plan.shard_rows, plan.rows);
        float* sums = plan.sums.row(share);
        for (Index i = 0; i < 1 + 2 * actions; ++i) sums[i] = 0;
        for (Index first = start; first < end; first += CHUNK_ROWS) {
            const Index rows = chunk_rows(first, end), *chosen = plan.chosen + first;
            for (Index row = 0; row < rows; ++row) {
                if (first + row + AHEAD < end) prefetch(inputs + chosen[row + AHEAD] * width, width);
                copy(inputs + chosen[row] * width, width, network.input(worker, row));
                if (is_critic) continue;
                prefetch(plan.actions + chosen[row] * actions, actions);
                prefetch(plan.means + chosen[row] * actions, actions);
            }
            forward(network, worker, rows, true);
            (is_critic ? value_loss : surrogate_loss)(plan, chosen, worker, rows, sums);
            backward(network, worker, rows, share / 2, first == start);
        }
    }
};

// Adds the shards' gradients to the parameters' own, and writes both losses and the KL divergence.
struct AddUp {
    Claims claims;
    Minibatch* minibatch;
    float* losses;

    void run(Index, Index) const {
        const Minibatch plan = *minibatch;
        const Index shards = (plan.rows + plan.shard_rows - 1) / plan.shard_rows, actions = plan.actor.last().outputs;
        add_up(plan.actor, shards);
        add_up(plan.critic, shards);
        auto total = [&](Index is_critic, Index column) {
            float sum = 0;
            for (Index shard = 0; shard < shards; ++shard) sum += plan.sums.row(2 * shard + is_critic)[column];
            return sum;
        };
        float kl = 0;
        for (Index i = 0; i < actions; ++i) {
            plan.log_std_gradient[i] += total(0, 1 + i) - plan.entropy_weight;
            const float growth = plan.log_std[i] - plan.old_log_std[i], change = total(0, 1 + actions + i) / plan.rows;
            kl += growth + 0.5f * (expf(-2 * growth) - 1 + change * expf(-2 * plan.log_std[i]));
        }
        losses[0] = total(0, 0) / plan.rows, losses[1] = total(1, 0) / plan.rows, losses[2] = kl;
    }
};

}  // namespace learner
