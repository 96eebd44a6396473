// An MLP's forward and backward passes, for a chunk of samples that is small enough to stay in the cache.
// Rows are padded to whole vectors, and what lies in the padding is never read as data.

namespace learner {

constexpr int WIDE = 32;  // for activations, whose steps wait for each other unless several vectors go side by side
constexpr int CHUNK_ROWS = 64;

typedef float Wide __attribute__((ext_vector_type(WIDE), aligned(4)));
typedef int WideInts __attribute__((ext_vector_type(WIDE)));

enum Activation { ELU, RELU, SILU, TANH };  // as in `networks.py`

struct Layer {
    Index inputs, outputs;
    float *weight, *bias, *weight_gradient, *bias_gradient;  // torch's own
    Matrix by_input;   // the weight's transpose, and the bias as one more row
    Matrix by_output;  // the weight
    Matrix x;          // a chunk's inputs, once for each worker
    Matrix y;          // and its outputs, which are the next layer's `x`
    Matrix slopes;     // of the activation; then the loss's, by the sums before it
    Matrix gradients;  // like `by_input`, once for each shard
    Matrix normalized;  // the sums after a layer normalisation, and then what that multiplied by
};

struct Network {
    Index activation, depth, normalizes;
    Layer* layers;
    const Layer& last() const { return layers[depth - 1]; }
    float* input(Index worker, Index row) const { return layers[0].x.row(worker * CHUNK_ROWS + row); }
    float* output(Index worker, Index row) const { return last().y.row(worker * CHUNK_ROWS + row); }
    float* output_gradient(Index worker, Index row) const { return last().slopes.row(worker * CHUNK_ROWS + row); }
};

inline Index chunk_rows(Index first, Index end) { return least(end - first, CHUNK_ROWS); }

inline Wide& wide_at(float* address) { return *reinterpret_cast<Wide*>(address); }

// Within 3e-7 of itself. Beyond +-30 it stays as it is there, which keeps subnormal numbers out. NaN stays NaN.
__attribute__((always_inline)) inline Wide exponential(Wide x) {
    x = x < -30.0f ? Wide(-30.0f) : x;
    x = x > 30.0f ? Wide(30.0f) : x;
    const float rounder = 12582912.0f;  // adding it leaves a whole number in the lowest bits
    Wide shifted = x * 1.44269504f + rounder, doublings = shifted - rounder;
    Wide r = x - doublings * 0.693359375f + doublings * 2.12194440e-4f;
    Wide square = r * r, high = (1.0f / 24 + r * (1.0f / 120)) + square * (1.0f / 720);
    Wide series = (1.0f + r) + square * ((0.5f + r * (1.0f / 6)) + square * high);
    return series * __builtin_bit_cast(Wide, (__builtin_bit_cast(WideInts, shifted) + 127) << 23);
}

// Replaces a sum by the activation of it, and returns the slope.
template <Activation KIND> __attribute__((always_inline)) inline Wide activate(Wide& x) {
    const Wide zero = 0.0f, one = 1.0f;
    Wide slope;
    if (KIND == ELU) {
        slope = exponential(x > 0.0f ? zero : x);
        x = x > 0.0f ? x : slope - 1.0f;
    } else if (KIND == RELU) {
        slope = x > 0.0f ? one : zero;
        x = x < 0.0f ? zero : x;
    } else if (KIND == SILU) {
        Wide gate = 1.0f / (1.0f + exponential(-x));
        x *= gate;
        slope = gate + x * (1.0f - gate);
    } else {
        x = 1.0f - 2.0f / (1.0f + exponential(2.0f * x));
        slope = 1.0f - x * x;
    }
    return slope;
}

template <Activation KIND> void activate_rows(Matrix sums, Matrix slopes, Index rows, Index columns, bool training) {
    for (Index row = 0; row < rows; ++row)
        for (Index column = 0; column < columns; column += WIDE) {
            Wide slope = activate<KIND>(wide_at(sums.row(row) + column));
            if (training) wide_at(slopes.row(row) + column) = slope;
        }
}

inline float dot(const float* first, const float* second, Index count) {
#pragma clang fp reassociate(on)
    float total = 0;
    for (Index i = 0; i < count; ++i) total += first[i] * second[i];
    return total;
}

inline float sum(const float* values, Index count) {
#pragma clang fp reassociate(on)
    float total = 0;
    for (Index i = 0; i < count; ++i) total += values[i];
    return total;
}

// Where a row of `Layer.normalized` keeps its factor.
inline Index past(Index columns) { return (columns + LINE_FLOATS - 1) / LINE_FLOATS * LINE_FLOATS; }

// Two sums over a row's whole vectors and over the rest. Rows do not wait for each other, so their reductions overlap.
template <class Terms> __attribute__((always_inline)) inline void add_row(Index columns, float* totals, Terms terms) {
    Floats first = 0.0f, second = 0.0f;
    Index i = 0;
    for (; i + LANES <= columns; i += LANES) terms(i, first, second);
    if (i < columns) {
        Floats last[2] = {};
        terms(i, last[0], last[1]);
        for (Index lane = 0; lane < columns - i; ++lane) first[0] += last[0][lane], second[0] += last[1][lane];
    }
    const Floats both[2] = {first, second};
    totals[0] = sum((const float*)both, LANES), totals[1] = sum((const float*)both + LANES, LANES);
}

static void normalize_rows(Matrix sums, Matrix kept, Index rows, Index columns) {
    float totals[CHUNK_ROWS][2];
    for (Index row = 0; row < rows; ++row)
        add_row(columns, totals[row], [x = sums.row(row)](Index i, Floats& plain, Floats& squares) {
            plain += at(x + i), squares += at(x + i) * at(x + i);
        });
    for (Index row = 0; row < rows; ++row) {
        const float mean = totals[row][0] / columns, variance = totals[row][1] / columns - mean * mean;
        const float factor = kept.row(row)[past(columns)] = 1 / __builtin_sqrtf((variance < 0 ? 0 : variance) + 1e-5f);
        for (Index i = 0; i < columns; i += LANES)
            at(kept.row(row) + i) = at(sums.row(row) + i) = (at(sums.row(row) + i) - mean) * factor;
    }
}

static void differentiate_normalization(Matrix slopes, Matrix kept, Index rows, Index columns) {
    float totals[CHUNK_ROWS][2];
    for (Index row = 0; row < rows; ++row)
        add_row(columns, totals[row], [g = slopes.row(row), x = kept.row(row)](Index i, Floats& plain, Floats& along) {
            plain += at(g + i), along += at(g + i) * at(x + i);
        });
    for (Index row = 0; row < rows; ++row) {
        const float mean = totals[row][0] / columns, along = totals[row][1] / columns, factor = kept.row(row)[past(columns)];
        for (Index i = 0; i < columns; i += LANES)
            at(slopes.row(row) + i) = (at(slopes.row(row) + i) - mean - at(kept.row(row) + i) * along) * factor;
    }
}

// From the worker's `input` rows to its `output` rows. `training` saves the activations' slopes.
static void forward(const Network& network, Index worker, Index rows, bool training) {
    constexpr decltype(&activate_rows<ELU>) activations[] = {
        activate_rows<ELU>, activate_rows<RELU>, activate_rows<SILU>, activate_rows<TANH>};
    const Index first = worker * CHUNK_ROWS;
    for (Index index = 0; index < network.depth; ++index) {
        const Layer& layer = network.layers[index];
        Matrix x = layer.x.from(first), y = layer.y.from(first);
        Matrix bias = {layer.by_input.row(layer.inputs), 0};
        multiply({x.as_is(), layer.by_input, layer.inputs, y, bias}, rows, layer.outputs);
        if (index + 1 == network.depth) break;
        if (network.normalizes) normalize_rows(y, layer.normalized.from(first), rows, layer.outputs);
        activations[network.activation](y, layer.slopes.from(first), rows, layer.outputs, training);
    }
}

// From the loss's slopes by a layer's sums, to those by the sums of the layer before.
static void pass_back(const Network& network, Index index, Index worker, Index rows) {
    const Layer &layer = network.layers[index], &before = network.layers[index - 1];
    const Index first = worker * CHUNK_ROWS;
    const Matrix earlier = before.slopes.from(first);
    multiply({layer.slopes.from(first).as_is(), layer.by_output, layer.outputs, earlier, {}, true}, rows, layer.inputs);
    if (network.normalizes) differentiate_normalization(earlier, before.normalized.from(first), rows, layer.inputs);
}

// From the worker's `output_gradient` rows to the shard's gradients, which its first chunk replaces.
static void backward(const Network& network, Index worker, Index rows, Index shard, bool is_first) {
    float one = 1.0f;
    const Index first = worker * CHUNK_ROWS;
    for (Index index = network.depth - 1; index >= 0; --index) {
        const Layer& layer = network.layers[index];
        Matrix x = layer.x.from(first), slopes = layer.slopes.from(first);
        Matrix weights = layer.gradients.from(shard * (layer.inputs + 1)), biases = weights.from(layer.inputs);
        multiply({x.transposed(), slopes, rows, weights, is_first ? Matrix{} : weights}, layer.inputs, layer.outputs);
        multiply({{&one, 0, 0}, slopes, rows, biases, is_first ? Matrix{} : biases}, 1, layer.outputs);
        if (index > 0) pass_back(network, index, worker, rows);
    }
}

inline void pack(const Network& network, bool training = true) {
    for (Index index = 0; index < network.depth; ++index) {
        const Layer layer = network.layers[index];
        const Matrix weight = {layer.weight, layer.inputs};
        copy(weight.transposed(), layer.inputs, layer.outputs, layer.by_input);
        copy(layer.bias, layer.outputs, layer.by_input.row(layer.inputs));
        if (index > 0 && training) copy(weight.as_is(), layer.outputs, layer.inputs, layer.by_output);
    }
}

// In the order of the shards, so the result does not depend on which thread took which, or on how many there are.
inline void add_up(const Network& network, Index shards) {
    for (Index index = 0; index < network.depth; ++index) {
        const Layer layer = network.layers[index];
        // Packed weights are not needed again, so their places take the total and its transpose.
        for (Index input = 0; input <= layer.inputs; ++input)
            for (Index column = 0; column < layer.outputs; column += LANES) {
                Floats total = 0.0f;
                for (Index shard = 0; shard < shards; ++shard)
                    total += at(layer.gradients.row(shard * (layer.inputs + 1) + input) + column);
                at(layer.by_input.row(input) + column) = total;
            }
        copy(layer.by_input.transposed(), layer.outputs, layer.inputs, layer.by_output);
        for (Index output = 0; output < layer.outputs; ++output) {
            float* __restrict gradient = layer.weight_gradient + output * layer.inputs;
            for (Index input = 0; input < layer.inputs; ++input) gradient[input] += layer.by_output.row(output)[input];
            layer.bias_gradient[output] += layer.by_input.row(layer.inputs)[output];
        }
    }
}

}  // namespace learner
