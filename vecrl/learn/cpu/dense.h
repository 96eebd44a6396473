// An MLP's forward and backward passes, for a chunk of samples that is small enough to stay in the cache.
// Rows are padded to whole vectors, and what lies in the padding is never read as data.

#pragma clang fp contract(on)
#pragma clang diagnostic ignored "-Wpsabi"  // no wide vector crosses a real call

namespace dense {

#ifdef __AVX512F__
constexpr int LANES = 16;
#else
constexpr int LANES = 8;
#endif
constexpr int WIDE = 32;  // for activations, whose steps wait for each other unless several vectors go side by side
constexpr int CHUNK_ROWS = 64;

using Index = long long;
typedef float Floats __attribute__((ext_vector_type(LANES), aligned(4)));
typedef float Wide __attribute__((ext_vector_type(WIDE), aligned(4)));
typedef int WideInts __attribute__((ext_vector_type(WIDE)));

// `__init__.py` repeats this list and these structs.
enum Activation { ELU, RELU, SILU, TANH };

struct Matrix {
    float* data;
    Index stride;
    float* row(Index index) const { return data + index * stride; }
    Matrix from(Index index) const { return {row(index), stride}; }
};

struct Layer {
    Index inputs, outputs;
    float *weight, *bias, *weight_gradient, *bias_gradient;  // torch's own
    Matrix by_input;   // the weight's transpose, and the bias as one more row
    Matrix by_output;  // the weight
    Matrix x;          // a chunk's inputs, once for each worker
    Matrix y;          // and its outputs, which are the next layer's `x`
    Matrix slopes;     // of the activation; then the loss's, by the sums before it
    Matrix gradients;  // like `by_input`, once for each shard
};

struct Network {
    Index activation, depth;
    Layer* layers;
    const Layer& last() const { return layers[depth - 1]; }
    float* input(Index worker, Index row) const { return layers[0].x.row(worker * CHUNK_ROWS + row); }
    float* output(Index worker, Index row) const { return last().y.row(worker * CHUNK_ROWS + row); }
    float* output_gradient(Index worker, Index row) const { return last().slopes.row(worker * CHUNK_ROWS + row); }
};

inline Index chunk_rows(Index first, Index end) { return end - first < CHUNK_ROWS ? end - first : CHUNK_ROWS; }

inline void copy(const float* source, Index count, float* target) {
    for (Index index = 0; index < count; ++index) target[index] = source[index];
}

inline Floats& at(float* address) { return *reinterpret_cast<Floats*>(address); }
inline Wide& wide_at(float* address) { return *reinterpret_cast<Wide*>(address); }

// What becomes of a product.
enum Use { ADD_TO_ROW, ADD_TO_OUT, REPLACE_OUT, SCALE_OUT };

struct Product {
    const float* left;  // its entry (i, k) is left[i * left_row + k * left_step]
    Index left_row, left_step;
    Matrix right;
    Index depth;
    Use use;
    float* added_row;
    Matrix out;
};

// Six rows of two vectors are twelve sums in registers, which keeps both multipliers busy.
template <int ROWS, int VECTORS> inline void tile(const Product& p, Index row, Index column) {
    Floats sums[ROWS][VECTORS] = {};
    const float* left = p.left + row * p.left_row;
    float* right = p.right.data + column;
    for (Index k = 0; k < p.depth; ++k, left += p.left_step, right += p.right.stride) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
#pragma unroll
            for (int j = 0; j < VECTORS; ++j) sums[i][j] += left[i * p.left_row] * at(right + j * LANES);
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
#pragma unroll
        for (int j = 0; j < VECTORS; ++j) {
            Floats& out = at(p.out.row(row + i) + column + j * LANES);
            if (p.use == ADD_TO_ROW) out = sums[i][j] + at(p.added_row + column + j * LANES);
            else if (p.use == ADD_TO_OUT) out += sums[i][j];
            else if (p.use == SCALE_OUT) out *= sums[i][j];
            else out = sums[i][j];
        }
}

template <int VECTORS> inline void panel(const Product& p, Index rows, Index column) {
    Index row = 0;
    for (; row + 6 <= rows && row + 8 != rows; row += 6) tile<6, VECTORS>(p, row, column);
    for (; row + 4 <= rows; row += 4) tile<4, VECTORS>(p, row, column);
    for (; row < rows; ++row) tile<1, VECTORS>(p, row, column);
}

__attribute__((noinline)) static void multiply(const Product& product, Index rows, Index columns) {
    const Product p = product;  // a copy, which no store can change
    Index column = 0;
    for (; column + LANES < columns; column += 2 * LANES) panel<2>(p, rows, column);
    if (column < columns) panel<1>(p, rows, column);
}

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

// From the worker's `input` rows to its `output` rows. `training` saves the activations' slopes.
static void forward(const Network& network, Index worker, Index rows, bool training) {
    constexpr decltype(&activate_rows<ELU>) activations[] = {
        activate_rows<ELU>, activate_rows<RELU>, activate_rows<SILU>, activate_rows<TANH>};
    const Index first = worker * CHUNK_ROWS;
    for (Index index = 0; index < network.depth; ++index) {
        const Layer& layer = network.layers[index];
        Matrix x = layer.x.from(first), y = layer.y.from(first);
        float* bias = layer.by_input.row(layer.inputs);
        multiply({x.data, x.stride, 1, layer.by_input, layer.inputs, ADD_TO_ROW, bias, y}, rows, layer.outputs);
        if (index + 1 < network.depth)
            activations[network.activation](y, layer.slopes.from(first), rows, layer.outputs, training);
    }
}

// From the worker's `output_gradient` rows to the shard's gradients, which its first chunk replaces.
static void backward(const Network& network, Index worker, Index rows, Index shard, bool is_first) {
    const float one = 1.0f;
    const Index first = worker * CHUNK_ROWS;
    const Use use = is_first ? REPLACE_OUT : ADD_TO_OUT;
    for (Index index = network.depth - 1; index >= 0; --index) {
        const Layer& layer = network.layers[index];
        Matrix x = layer.x.from(first), slopes = layer.slopes.from(first);
        Matrix sums = layer.gradients.from(shard * (layer.inputs + 1));
        multiply({x.data, 1, x.stride, slopes, rows, use, nullptr, sums}, layer.inputs, layer.outputs);
        multiply({&one, 0, 0, slopes, rows, use, nullptr, sums.from(layer.inputs)}, 1, layer.outputs);
        if (index > 0) {
            Matrix earlier = network.layers[index - 1].slopes.from(first);
            Product back = {slopes.data, slopes.stride, 1, layer.by_output, layer.outputs, SCALE_OUT, nullptr, earlier};
            multiply(back, rows, layer.inputs);
        }
    }
}

inline void pack(const Layer layer) {
    for (Index output = 0; output < layer.outputs; ++output) {
        const float* weights = layer.weight + output * layer.inputs;
        for (Index input = 0; input < layer.inputs; ++input)
            layer.by_input.row(input)[output] = layer.by_output.row(output)[input] = weights[input];
        layer.by_input.row(layer.inputs)[output] = layer.bias[output];
    }
}

// In the order of the shards, so the result does not depend on which thread took which, or on how many there are.
inline void add_up(const Layer layer, Index shards) {
    for (Index input = 0; input <= layer.inputs; ++input) {
        float* total = layer.gradients.row(input);
        for (Index shard = 1; shard < shards; ++shard) {
            float* part = layer.gradients.row(shard * (layer.inputs + 1) + input);
            for (Index column = 0; column < layer.outputs; column += LANES) at(total + column) += at(part + column);
        }
        for (Index output = 0; output < layer.outputs; ++output) {
            if (input < layer.inputs) layer.weight_gradient[output * layer.inputs + input] += total[output];
            else layer.bias_gradient[output] += total[output];
        }
    }
}

inline void pack(const Network& network) {
    for (Index index = 0; index < network.depth; ++index) pack(network.layers[index]);
}

inline void add_up(const Network& network, Index shards) {
    for (Index index = 0; index < network.depth; ++index) add_up(network.layers[index], shards);
}

}  // namespace dense
