// `SoftLosses`, in one pass over a batch for each loss. A share is a shard of the samples.

namespace learner {

// The samples' arrays are those of `Batch`, and the single numbers those of `Dials` and `SoftNetworks`.
struct SoftBatch {
    Network *actor, *critics, *targets;
    float *actor_observations, *critic_observations, *actions, *rewards, *discounts;
    float *next_actor_observations, *next_critic_observations, *noise, *next_noise;
    float *lowest, *temperature, *target_entropy, *reach;
    Index rows, shard_rows, num_actions, bins;
    Matrix squashed, spreads, gates, by_actions, wanted;  // for each row of each worker's chunk
    Matrix sums;                                          // two for each shard
    float horizon, pessimism, most_log_std, log_std_span, log_std_shift, least_slope;
};

// Within 1e-6, for positive normal numbers.
__attribute__((always_inline)) inline Wide logarithm(Wide x) {
    const WideInts bits = __builtin_bit_cast(WideInts, x), doublings = (bits - 0x3f3504f3) >> 23;
    const Wide near_one = __builtin_bit_cast(Wide, bits - (doublings << 23));
    const Wide s = (near_one - 1.0f) / (near_one + 1.0f), t = s * s;
    return __builtin_convertvector(doublings, Wide) * 0.69314718f + s * (2.0f + t * (2.0f / 3 + t * (0.4f + t * (2.0f / 7))));
}

// `SoftNetworks.sample`, from the actor's outputs for a chunk to the inputs of both `critics`.
static void sample(const SoftBatch& b, Index worker, Index rows, const float* noise, Network* critics, float* entropies) {
    const Index count = b.num_actions;
    const float reach = *b.reach;
    for (Index row = 0; row < rows; ++row) {
        const Index own = worker * CHUNK_ROWS + row;
        const float* outputs = b.actor->output(worker, row);
        float *squashed = b.squashed.row(own), *spreads = b.spreads.row(own), *gates = b.gates.row(own);
        float* entropy = b.by_actions.row(own);
        copy(outputs, count, squashed), copy(outputs + count, count, gates), copy(noise + row * count, count, spreads);
        for (Index i = 0; i < count; i += WIDE) {
            const Wide gate = 1.0f / (1.0f + exponential(wide_at(gates + i) + b.log_std_shift));
            const Wide log_std = b.most_log_std - b.log_std_span * gate, spread = exponential(log_std) * wide_at(spreads + i);
            const Wide lack = 2.0f / (1.0f + exponential((wide_at(squashed + i) + spread) * (2.0f / reach)));
            wide_at(squashed + i) = 1.0f - lack, wide_at(spreads + i) = spread, wide_at(gates + i) = gate;
            wide_at(entropy + i) = log_std + logarithm(lack * (2.0f - lack) + b.least_slope);
        }
        entropies[row] = sum(entropy, count) / count;
        for (Index i = 0; i < count; ++i) entropy[i] = reach * squashed[i];
        for (Index k = 0; k < 2; ++k) copy(entropy, count, critics[k].input(worker, row));
    }
}

inline void observe(const Network& network, Index worker, Index rows, Index skipped, const float* table, Index first) {
    const Index width = network.layers[0].inputs - skipped;
    for (Index row = 0; row < rows; ++row) copy(table + (first + row) * width, width, network.input(worker, row) + skipped);
}

// Turns logits into chances, and returns the logarithm of what it divided by.
inline float softmax(float* logits, Index count) {
    float most = logits[0];
    for (Index i = 0; i + LANES <= count; i += LANES) most = __builtin_fmaxf(most, __builtin_reduce_max(at(logits + i)));
    for (Index i = count / LANES * LANES; i < count; ++i) most = __builtin_fmaxf(most, logits[i]);
    for (Index i = 0; i < count; i += WIDE) wide_at(logits + i) = exponential(wide_at(logits + i) - most);
    const float total = sum(logits, count), inverse = 1 / total;
    for (Index i = 0; i < count; i += LANES) at(logits + i) *= inverse;
    return most + logf(total);
}

// `SoftLosses._cautious`, for one row. It leaves each critic's chances in its outputs.
struct Verdict {
    float *chances[2], means[2], weights[2];

    Verdict(const SoftBatch& b, const Network* critics, Index worker, Index row) {
#pragma clang fp reassociate(on)
        for (Index k = 0; k < 2; ++k) {
            softmax(chances[k] = critics[k].output(worker, row), b.bins);
            float total = 0;
            for (int i = 0; i < int(b.bins); ++i) total += chances[k][i] * i;
            means[k] = total / (b.bins - 1);
        }
        weights[0] = (1 + b.pessimism * ((means[1] > means[0]) - (means[1] < means[0]))) / 2, weights[1] = 1 - weights[0];
    }
};

struct SoftCritics {
    Claims claims;
    SoftBatch* batch;

    void run(Index worker, Index shard) const {
        const SoftBatch b = *batch;
        const Index start = shard * b.shard_rows, end = least(start + b.shard_rows, b.rows), count = b.num_actions;
        float loss = 0, entropies[CHUNK_ROWS];
        for (Index first = start; first < end; first += CHUNK_ROWS) {
            const Index rows = chunk_rows(first, end);
            observe(*b.actor, worker, rows, 0, b.next_actor_observations, first);
            forward(*b.actor, worker, rows, false);
            sample(b, worker, rows, b.next_noise + first * count, b.targets, entropies);
            for (Index k = 0; k < 2; ++k) {
                observe(b.targets[k], worker, rows, count, b.next_critic_observations, first);
                forward(b.targets[k], worker, rows, false);
            }
            for (Index row = 0; row < rows; ++row) project(b, worker, row, first + row, entropies[row]);
            for (Index k = 0; k < 2; ++k) {
                const Network& critic = b.critics[k];
                for (Index row = 0; row < rows; ++row) copy(b.actions + (first + row) * count, count, critic.input(worker, row));
                observe(critic, worker, rows, count, b.critic_observations, first);
                forward(critic, worker, rows, true);
                for (Index row = 0; row < rows; ++row) {
                    float *outputs = critic.output(worker, row), *wanted = b.wanted.row(worker * CHUNK_ROWS + row);
                    const float agreement = dot(wanted, outputs, b.bins), scale = 0.5f / b.rows;
                    loss += softmax(outputs, b.bins) - agreement;
                    float* gradient = critic.output_gradient(worker, row);
                    for (Index i = 0; i < b.bins; i += LANES) at(gradient + i) = (at(outputs + i) - at(wanted + i)) * scale;
                }
                backward(critic, worker, rows, shard, first == start);
            }
        }
        b.sums.row(shard)[0] = loss / 2;
    }

    // Bins lie a discount apart afterwards, so each falls between the same two as the one before, or the next two.
    static void project(const SoftBatch& b, Index worker, Index row, Index sample, float entropy) {
        const Verdict verdict(b, b.targets, worker, row);
        const float discount = b.discounts[sample], last = b.bins - 1;
        const float bonus = *b.temperature / b.horizon * (entropy - *b.target_entropy);
        const float origin = (b.rewards[sample] + discount * (*b.lowest + bonus) - *b.lowest) * last;
        float *wanted = b.wanted.row(worker * CHUNK_ROWS + row), *chances = verdict.chances[0], *places = verdict.chances[1];
        for (int i = 0; i < int(b.bins); ++i) {
            chances[i] = verdict.weights[0] * chances[i] + verdict.weights[1] * places[i];
            const float place = origin + discount * i;
            places[i] = place > 0 ? (place < last ? place : last) : 0, wanted[i] = 0;
        }
        int below = int(places[0]);
        float lower = 0, upper = 0;
        for (Index i = 0; i < b.bins; ++i) {
            while (places[i] >= below + 1) wanted[below++] = lower, lower = upper, upper = 0;
            const float share = chances[i] * (places[i] - below);
            lower += chances[i] - share, upper += share;
        }
        wanted[below] = lower, wanted[below + 1] = upper;  // past the last bin, that is zero and in the padding
    }
};

struct SoftActor {
    Claims claims;
    SoftBatch* batch;

    void run(Index worker, Index shard) const {
        const SoftBatch b = *batch;
        const Index start = shard * b.shard_rows, end = least(start + b.shard_rows, b.rows), count = b.num_actions;
        float value = 0, entropy = 0, entropies[CHUNK_ROWS];
        for (Index first = start; first < end; first += CHUNK_ROWS) {
            const Index rows = chunk_rows(first, end);
            observe(*b.actor, worker, rows, 0, b.actor_observations, first);
            forward(*b.actor, worker, rows, true);
            sample(b, worker, rows, b.noise + first * count, b.critics, entropies);
            for (Index k = 0; k < 2; ++k) {
                observe(b.critics[k], worker, rows, count, b.critic_observations, first);
                forward(b.critics[k], worker, rows, true);
            }
            for (Index row = 0; row < rows; ++row) {
                const Verdict verdict(b, b.critics, worker, row);
                entropy += entropies[row], value += *b.lowest;
                for (Index k = 0; k < 2; ++k) {
                    const float scale = -verdict.weights[k] * b.horizon / b.rows, width = 1.0f / (b.bins - 1);
                    const float *chances = verdict.chances[k], mean = verdict.means[k];
                    float* __restrict gradient = b.critics[k].output_gradient(worker, row);
                    for (int i = 0; i < int(b.bins); ++i) gradient[i] = scale * chances[i] * (i * width - mean);
                    value += verdict.weights[k] * mean;
                }
            }
            const Matrix by_actions = b.by_actions.from(worker * CHUNK_ROWS);
            for (Index k = 0; k < 2; ++k) {
                const Layer& layer = b.critics[k].layers[0];
                for (Index index = b.critics[k].depth - 1; index > 0; --index) pass_back(b.critics[k], index, worker, rows);
                const Table slopes = layer.slopes.from(worker * CHUNK_ROWS).as_is();
                multiply({slopes, layer.by_output, layer.outputs, by_actions, k ? by_actions : Matrix{}}, rows, count);
            }
            for (Index row = 0; row < rows; ++row) differentiate_sample(b, worker, row);
            backward(*b.actor, worker, rows, shard, first == start);
        }
        b.sums.row(shard)[0] = value, b.sums.row(shard)[1] = entropy;
    }

    static void differentiate_sample(const SoftBatch& b, Index worker, Index row) {
        const Index own = worker * CHUNK_ROWS + row, count = b.num_actions;
        const float by_entropy = -*b.temperature / (b.rows * count);
        float *by_means = b.by_actions.row(own), *gates = b.gates.row(own);
        for (Index i = 0; i < count; i += WIDE) {
            const Wide squashed = wide_at(b.squashed.row(own) + i), slope = 1.0f - squashed * squashed, gate = wide_at(gates + i);
            const Wide by_mean = slope * (wide_at(by_means + i) - by_entropy * (2 / *b.reach) * squashed / (slope + b.least_slope));
            wide_at(by_means + i) = by_mean;
            wide_at(gates + i) = (by_mean * wide_at(b.spreads.row(own) + i) + by_entropy) * b.log_std_span * gate * (1.0f - gate);
        }
        copy(by_means, count, b.actor->output_gradient(worker, row));
        copy(gates, count, b.actor->output_gradient(worker, row) + count);
    }
};

// `SoftLosses.gather`. A share is a chunk of the samples.
struct SoftGather {
    Claims claims;
    Scaling actor, critic;
    Matrix buffer, actions, seen, judged, next_seen, next_judged;
    Index *first, *last;
    Index rows, actor_size, critic_size, num_actions;

    void run(Index, Index share) const {
        const Index start = share * CHUNK_ROWS, end = start + chunk_rows(start, rows), width = actor_size + critic_size;
        for (Index row = start; row < end; ++row) {
            const Index ahead = least(row + 4, end - 1);  // the buffer is far larger than the caches
            for (Index i = 0; i < width + num_actions; i += LINE_FLOATS)
                __builtin_prefetch(buffer.row(first[ahead]) + i), __builtin_prefetch(buffer.row(last[ahead]) + i);
            normalize(buffer.row(first[row]), seen.from(row), judged.from(row));
            normalize(buffer.row(last[row]), next_seen.from(row), next_judged.from(row));
            copy(buffer.row(first[row]) + width, num_actions, actions.row(row));
        }
    }

    void normalize(float* values, Matrix for_actor, Matrix for_critic) const {
        actor.apply({values, 0}, 1, actor_size, for_actor), critic.apply({values + actor_size, 0}, 1, critic_size, for_critic);
    }
};

// A share is a network. Slopes pass back through the first `trained`, and for the actor's sake on to the actions.
struct SoftPack {
    Claims claims;
    Network* networks;
    Index trained, num_actions;

    void run(Index, Index share) const {
        const Layer& layer = networks[share].layers[0];
        pack(networks[share], share < trained);
        copy(Matrix{layer.weight, layer.inputs}.as_is(), layer.outputs, least(num_actions, layer.inputs), layer.by_output);
    }
};

struct SoftAddUp {
    Claims claims;
    Network* networks;
    SoftBatch* batch;
    float* means;  // of both `sums`
    Index shards;

    void run(Index, Index share) const {
        add_up(networks[share], shards);
        for (Index k = 0; k < 2 && share == 0; ++k) {
            float total = 0;
            for (Index shard = 0; shard < shards; ++shard) total += batch->sums.row(shard)[k];
            means[k] = total / batch->rows;
        }
    }
};

}  // namespace learner
