// Matrices, their copies and their products, and how threads share a job.

namespace learner {

#ifdef __AVX512F__
constexpr int LANES = 16, MOST_VECTORS = 4;  // a tile's sums take 24 of 32 registers
#else
constexpr int LANES = 8, MOST_VECTORS = 2;  // or 12 of 16
#endif
constexpr int LINE_FLOATS = 16;

// For a loop over the actions, which are too few for the vectors that the compiler would choose.
#define SHORT_LOOP _Pragma("clang loop vectorize_width(4) interleave_count(1)")

using Index = long long;
typedef float Floats __attribute__((ext_vector_type(LANES), aligned(4)));
typedef float Eight __attribute__((ext_vector_type(8), aligned(4)));

inline Index least(Index first, Index second) { return first < second ? first : second; }
inline Floats& at(const float* address) { return *(Floats*)address; }

// With any strides.
struct Table {
    float* data;
    Index row_stride, column_stride;
    float& operator()(Index row, Index column) const { return data[row * row_stride + column * column_stride]; }
    Table from(Index row) const { return {data + row * row_stride, row_stride, column_stride}; }
};

// Each row is in one piece.
struct Matrix {
    float* data;
    Index stride;
    float* row(Index index) const { return data + index * stride; }
    Matrix from(Index index) const { return {row(index), stride}; }
    Table as_is() const { return {data, stride, 1}; }
    Table transposed() const { return {data, 1, stride}; }
};

// The first member of every job, which has a `run(worker, share)`.
struct Claims {
    Index shares, next_share, next_worker;
};

// Each thread claims shares until none is left. No result may depend on which thread took which.
template <class Job> void work_on(Job& shared) {
    const Index worker = __atomic_fetch_add(&shared.claims.next_worker, 1, __ATOMIC_RELAXED);
    for (Index share; (share = __atomic_fetch_add(&shared.claims.next_share, 1, __ATOMIC_RELAXED)) < shared.claims.shares;)
        shared.run(worker, share);
}

inline void copy(const float* source, Index count, float* target) {
    if (count < LANES) {
#pragma clang loop vectorize(disable) unroll(disable)
        for (Index index = 0; index < count; ++index) target[index] = source[index];
        return;
    }
#pragma clang loop unroll(disable)
    for (Index index = 0; index < count; index += LANES) {
        const Index start = least(index, count - LANES);
        at(target + start) = at(source + start);
    }
}

// Three rounds of interleaving transpose eight rows of eight.
inline void transpose_block(const float* source, Index source_stride, float* target, Index target_stride) {
    Eight a[8], b[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) a[i] = *(const Eight*)(source + i * source_stride);
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
        b[i] = __builtin_shufflevector(a[i], a[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
        b[i + 1] = __builtin_shufflevector(a[i], a[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
        const int low = i / 4 * 4 + i / 2 % 2;
        a[i] = __builtin_shufflevector(b[low], b[low + 2], 0, 1, 8, 9, 4, 5, 12, 13);
        a[i + 1] = __builtin_shufflevector(b[low], b[low + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        *(Eight*)(target + i * target_stride) = __builtin_shufflevector(a[i], a[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
        *(Eight*)(target + (i + 4) * target_stride) = __builtin_shufflevector(a[i], a[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
}

// It touches nothing beyond `rows` and `columns`.
__attribute__((noinline)) static void copy(const Table source, Index rows, Index columns, const Matrix target) {
    if (source.column_stride == 1) {
        for (Index row = 0; row < rows; ++row) copy(&source(row, 0), columns, target.row(row));
    } else if (source.row_stride == 1 && rows >= 8 && columns >= 8) {
        for (Index column = 0; column < columns; column += 8)
            for (Index row = 0; row < rows; row += 8) {
                const Index i = least(row, rows - 8), j = least(column, columns - 8);
                transpose_block(&source(i, j), source.column_stride, target.row(i) + j, target.stride);
            }
    } else {
        for (Index column = 0; column < columns; ++column)
#pragma clang loop vectorize(disable)
            for (Index row = 0; row < rows; ++row) target.row(row)[column] = source(row, column);
    }
}

// The rows of `right`, `out` and `start` are padded to whole vectors.
struct Product {
    Table left;
    Matrix right;
    Index depth;
    Matrix out;
    Matrix start;     // what the product is added to, if anything
    bool scales_out;  // whether it multiplies `out`, entry by entry, instead of replacing it
};

template <int ROWS, int VECTORS> inline void tile(const Product& p, Index row, Index column) {
    Floats sums[ROWS][VECTORS] = {};
    if (p.start.data) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
#pragma unroll
            for (int j = 0; j < VECTORS; ++j) sums[i][j] = at(p.start.row(row + i) + column + j * LANES);
    }
    const float *left = &p.left(row, 0), *right = p.right.data + column;
#pragma clang loop unroll(disable)
    for (Index k = 0; k < p.depth; ++k, left += p.left.column_stride, right += p.right.stride) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
#pragma unroll
            for (int j = 0; j < VECTORS; ++j) sums[i][j] += left[i * p.left.row_stride] * at(right + j * LANES);
    }
    if (p.scales_out) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
#pragma unroll
            for (int j = 0; j < VECTORS; ++j) sums[i][j] *= at(p.out.row(row + i) + column + j * LANES);
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i)
#pragma unroll
        for (int j = 0; j < VECTORS; ++j) at(p.out.row(row + i) + column + j * LANES) = sums[i][j];
}

template <int VECTORS> __attribute__((noinline)) void panel(const Product& product, Index rows, Index column) {
    const Product p = product;  // a copy, which no store can change
    Index row = 0;
    for (; row + 6 <= rows && row + 8 != rows; row += 6) tile<6, VECTORS>(p, row, column);
    for (; row + 4 <= rows; row += 4) tile<4, VECTORS>(p, row, column);
    for (; row < rows; ++row) tile<1, VECTORS>(p, row, column);
}

static void multiply(const Product& product, Index rows, Index columns) {
    for (Index column = 0, vectors; column < columns; column += vectors * LANES) {
        const Index left = (columns - column + LANES - 1) / LANES, panels = (left + MOST_VECTORS - 1) / MOST_VECTORS;
        vectors = (left + panels - 1) / panels;  // panels of even width, since a narrow one waits for its loads
        if (vectors == 1) panel<1>(product, rows, column);
        else if (vectors == 2) panel<2>(product, rows, column);
        else if constexpr (MOST_VECTORS > 2) (vectors == 3 ? panel<3> : panel<4>)(product, rows, column);
    }
}

}  // namespace learner
