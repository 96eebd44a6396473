// `Optimizer.step`.

namespace learner {

inline float sum_of_squares(const float* values, Index count) {
#pragma clang fp reassociate(on)
    float sum = 0;
    for (Index i = 0; i < count; ++i) sum += values[i] * values[i];
    return sum;
}

// Clips the gradient, updates both moments and clears the gradient. It moves the parameters that are not Muon's, and
// leaves the others' Nesterov momentum in `direction`.
struct Adam {
    Claims claims;
    float *parameters, *gradient, *mean, *square, *direction, *steps, *learning_rate;
    bool* is_muons;
    Index count;
    float max_norm, epsilon;
    double momentum, squares_momentum;

    void run(Index, Index) const {
        const float shortening = max_norm / (__builtin_sqrtf(sum_of_squares(gradient, count)) + 1e-6f);
        const float scale = shortening > 1 ? 1 : shortening, rate = *learning_rate, least_spread = epsilon;
        const float step = ++*steps, new_share = 1 - momentum, new_squares_share = 1 - squares_momentum;
        const float mean_bias = 1 - pow(momentum, double(step)), square_bias = 1 - pow(squares_momentum, double(step));
        float *p = parameters, *g = gradient, *m = mean, *v = square, *d = direction;
        const bool* muons = is_muons;
#pragma clang loop vectorize(assume_safety) interleave_count(1)
        for (Index i = 0, end = count; i < end; ++i) {
            const float clipped = g[i] * scale;
            m[i] += new_share * (clipped - m[i]);
            v[i] += new_squares_share * (clipped * clipped - v[i]);
            const float adams = m[i] / ((__builtin_sqrtf(v[i] * (1 / square_bias)) + least_spread) * mean_bias);
            p[i] -= muons[i] ? 0 : rate * adams;
            d[i] = m[i] + new_share * (clipped - m[i]);
            g[i] = 0;
        }
    }
};

struct MuonMatrix {
    float *parameters, *direction;
    Index outputs, inputs;
    Matrix x, next;            // the direction, turned so that it is tall
    Matrix gram, polynomial;   // square, of the shorter side
};

// A share is a matrix.
struct Muon {
    Claims claims;
    MuonMatrix* matrices;
    float* learning_rate;
    Index rounds;
    float a, b, c, size;

    void run(Index, Index share) const {
        const MuonMatrix m = matrices[share];
        const bool is_wide = m.outputs <= m.inputs;
        const Index rows = is_wide ? m.inputs : m.outputs, side = is_wide ? m.outputs : m.inputs, count = rows * side;
        const float scale = 1 / (__builtin_sqrtf(sum_of_squares(m.direction, count)) + 1e-12f);
        for (Index i = 0; i < count; ++i) m.direction[i] *= scale;
        const Matrix direction = {m.direction, m.inputs};
        Matrix x = m.x, next = m.next;
        copy(is_wide ? direction.transposed() : direction.as_is(), rows, side, x);
        for (Index round = 0; round < rounds; ++round) {
            multiply({x.transposed(), x, rows, m.gram}, side, side);
            multiply({m.gram.as_is(), m.gram, side, m.polynomial}, side, side);
            for (Index row = 0; row < side; ++row) {
                float* terms = m.polynomial.row(row);
                for (Index i = 0; i < side; i += LANES) at(terms + i) = b * at(m.gram.row(row) + i) + c * at(terms + i);
                terms[row] += a;
            }
            multiply({x.as_is(), m.polynomial, side, next}, rows, side);
            const Matrix spare = x;
            x = next, next = spare;
        }
        copy(is_wide ? x.transposed() : x.as_is(), m.outputs, m.inputs, direction);
        const float step = *learning_rate * size * __builtin_sqrtf(rows);
        for (Index i = 0; i < count; ++i) m.parameters[i] -= step * m.direction[i];
    }
};

}  // namespace learner
