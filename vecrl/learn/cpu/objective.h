// `Objective`, in one pass over a minibatch: each chunk of samples goes forward, through the loss, and back.

namespace objective {

using dense::Index;
using dense::Matrix;
using dense::Network;

enum Job { PACK, RUN_ACTOR, RUN_CRITIC, FIND_GRADIENTS, ADD_UP };

// `__init__.py` repeats this struct. The samples' arrays are those of `Batch`.
struct Plan {
    Index job, rows, shard_rows, next_shard, next_worker;
    Network actor, critic;
    float *actor_observations, *critic_observations, *actions, *means, *log_probabilities, *advantages, *returns;
    Index* chosen;
    float *outputs, *log_std, *inverse_std;
    Matrix sums;  // for each shard: two losses, each log_std's gradient, and each mean's squared change
    float clip_ratio, value_weight;
};

inline void run(const Plan& plan, const Network& network, const float* inputs, Index worker, Index first, Index rows) {
    const Index width = network.layers[0].inputs, outputs = network.last().outputs;
    for (Index row = 0; row < rows; ++row) dense::copy(inputs + (first + row) * width, width, network.input(worker, row));
    dense::forward(network, worker, rows, false);
    for (Index row = 0; row < rows; ++row)
        dense::copy(network.output(worker, row), outputs, plan.outputs + (first + row) * outputs);
}

inline void forward(const Network& network, const float* inputs, const Index* chosen, Index worker, Index rows) {
    const Index width = network.layers[0].inputs;
    for (Index row = 0; row < rows; ++row) __builtin_prefetch(inputs + chosen[row] * width);
    for (Index row = 0; row < rows; ++row) dense::copy(inputs + chosen[row] * width, width, network.input(worker, row));
    dense::forward(network, worker, rows, true);
}

inline void surrogate_loss(const Plan& plan, const Index* chosen, Index worker, Index rows, float* sums) {
    const Index count = plan.actor.last().outputs;
    float* __restrict by_log_std = sums + 2;
    float* __restrict squared_changes = by_log_std + count;
    float log_std_sum = 0;
    for (Index i = 0; i < count; ++i) log_std_sum += plan.log_std[i];
    for (Index row = 0; row < rows; ++row) {
        const Index sample = chosen[row];
        const float *means = plan.actor.output(worker, row), *actions = plan.actions + sample * count;
        float* __restrict z_scores = plan.actor.output_gradient(worker, row);
        float squares = 0;
        for (Index i = 0; i < count; ++i) {
            z_scores[i] = (actions[i] - means[i]) * plan.inverse_std[i];
            squares += z_scores[i] * z_scores[i];
        }
        const float ratio = expf(-0.5f * squares - log_std_sum - plan.log_probabilities[sample]);
        const float low = 1 - plan.clip_ratio, high = 1 + plan.clip_ratio, advantage = plan.advantages[sample];
        const float unclipped = ratio * advantage;
        const float clipped = (ratio < low ? low : ratio > high ? high : ratio) * advantage;
        const float by_log_probability = clipped < unclipped ? 0 : -unclipped / plan.rows;
        sums[0] -= clipped < unclipped ? clipped : unclipped;
        for (Index i = 0; i < count; ++i) {
            const float change = means[i] - plan.means[sample * count + i];
            squared_changes[i] += change * change;
            by_log_std[i] += by_log_probability * (z_scores[i] * z_scores[i] - 1);
            z_scores[i] *= by_log_probability * plan.inverse_std[i];
        }
    }
}

inline void value_loss(const Plan& plan, const Index* chosen, Index worker, Index rows, float* sums) {
    for (Index row = 0; row < rows; ++row) {
        const float error = *plan.critic.output(worker, row) - plan.returns[chosen[row]];
        sums[1] += error * error;
        *plan.critic.output_gradient(worker, row) = error * (2 * plan.value_weight / plan.rows);
    }
}

// One network at a time, so that its weights and gradients stay in the cache for the whole shard.
inline void find_gradients(const Plan& plan, Index worker, Index shard, Index start, Index end) {
    float* sums = plan.sums.row(shard);
    for (Index i = 0; i < 2 + 2 * plan.actor.last().outputs; ++i) sums[i] = 0;
    for (int is_critic = 0; is_critic < 2; ++is_critic)
        for (Index first = start; first < end; first += dense::CHUNK_ROWS) {
            const Network& network = is_critic ? plan.critic : plan.actor;
            const Index rows = dense::chunk_rows(first, end), *chosen = plan.chosen + first;
            forward(network, is_critic ? plan.critic_observations : plan.actor_observations, chosen, worker, rows);
            (is_critic ? value_loss : surrogate_loss)(plan, chosen, worker, rows, sums);
            dense::backward(network, worker, rows, shard, first == start);
        }
}

// One thread packs and adds up. For the other jobs, each thread claims shards of the samples until none is left.
inline void work(Plan& shared) {
    const Plan plan = shared;
    const Index shards = (plan.rows + plan.shard_rows - 1) / plan.shard_rows;
    if (plan.job == PACK) return dense::pack(plan.actor), dense::pack(plan.critic);
    if (plan.job == ADD_UP) return dense::add_up(plan.actor, shards), dense::add_up(plan.critic, shards);
    const Index worker = __atomic_fetch_add(&shared.next_worker, 1, __ATOMIC_RELAXED);
    for (Index shard; (shard = __atomic_fetch_add(&shared.next_shard, 1, __ATOMIC_RELAXED)) < shards;) {
        const Index start = shard * plan.shard_rows, end = shard + 1 < shards ? start + plan.shard_rows : plan.rows;
        if (plan.job == FIND_GRADIENTS) {
            find_gradients(plan, worker, shard, start, end);
            continue;
        }
        const Network& network = plan.job == RUN_ACTOR ? plan.actor : plan.critic;
        const float* inputs = plan.job == RUN_ACTOR ? plan.actor_observations : plan.critic_observations;
        for (Index first = start; first < end; first += dense::CHUNK_ROWS)
            run(plan, network, inputs, worker, first, dense::chunk_rows(first, end));
    }
}

}  // namespace objective
