// What `normalizer.py` and `outliers.py` do to each column of a table of samples, in one pass each.

namespace learner {

struct Scaling {
    float *mean, *inverse_deviation;
    float clip;

    // NaN stays NaN.
    template <class T> T operator()(T value, T centre, T factor) const {
        const T scaled = (value - centre) * factor;
        return scaled > clip ? T(clip) : scaled < -clip ? T(-clip) : scaled;
    }

    void apply(const Matrix source, Index rows, Index columns, const Matrix target) const {
        for (Index row = 0; row < rows; ++row) {
            const float* values = source.row(row);
            if (columns < LANES) {
                SHORT_LOOP for (Index i = 0; i < columns; ++i)
                    target.row(row)[i] = (*this)(values[i], mean[i], inverse_deviation[i]);
                continue;
            }
            for (Index column = 0; column < columns; column += LANES) {
                const Index i = least(column, columns - LANES);
                at(target.row(row) + i) = operator()<Floats>(at(values + i), at(mean + i), at(inverse_deviation + i));
            }
        }
    }
};

struct Normalize {
    Claims claims;
    Scaling scaling;
    float *table, *out;
    Index rows, columns;
    void run(Index, Index) const { Scaling(scaling).apply({table, columns}, rows, columns, {out, columns}); }
};

struct Moments {
    Claims claims;
    float *table, *means, *variances;
    double* sums;  // two for each column, which start at zero
    Index rows, columns;

    void run(Index, Index) const {
        double *__restrict firsts = sums, *__restrict seconds = sums + columns;
        // About the first row, or a column that hardly varies would lose its variance to rounding.
        for (Index row = 0; row < rows; ++row)
#pragma clang loop vectorize_width(8) interleave_count(1)
            for (Index i = 0; i < columns; ++i) {
                const double offset = table[row * columns + i] - table[i];
                firsts[i] += offset, seconds[i] += offset * offset;
            }
        for (Index i = 0; i < columns; ++i) {
            const double shift = firsts[i] / rows, variance = seconds[i] / rows - shift * shift;
            means[i] = table[i] + shift, variances[i] = variance < 0 ? 0 : variance;
        }
    }
};

// `peaks_of`. Whole rounds of the groups are runs of `groups * columns` numbers, so one loop serves any width.
struct Peaks {
    Claims claims;
    float *table, *peaks;
    Index rows, columns, groups;

    void run(Index, Index) const {
        const Index size = groups * columns;
        float *__restrict highest = peaks, *__restrict negated_lowest = peaks + size;
        for (Index i = 0; i < size; ++i) highest[i] = table[i], negated_lowest[i] = -table[i];
        for (Index row = groups; row < rows; row += groups) {
            const float* values = table + least(row, rows - groups) * columns;
            for (Index i = 0; i < size; ++i) {
                highest[i] = values[i] > highest[i] ? values[i] : highest[i];
                negated_lowest[i] = -values[i] > negated_lowest[i] ? -values[i] : negated_lowest[i];
            }
        }
    }
};

}  // namespace learner
