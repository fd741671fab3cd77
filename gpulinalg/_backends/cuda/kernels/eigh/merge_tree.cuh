// What divide and conquer from global memory does alike for tridiagonal and bidiagonal matrices.
//
// The values need only the first and last rows of each part's vectors. `find_segments` starts, the
// problem's own kernels merge level by level, and `sort` ends. All that they find stays in a
// record, from which the factors of the vectors are written. The caller multiplies those.
//
// The matrix is padded with uncoupled rows to `size`, so that the upper levels' parts are equal.
// Level 0 is the last merge, and level s has 2^s merges. Each launch has one warp for each row or
// column, and no block waits for another.
//
// Macros: those of eigh_team.cuh.
#pragma once

#include "secular.cuh"

// What the record keeps for each level, in vectors of `size` doubles.
struct Level {
    static constexpr int VECTORS = 8;
    Secular posed;
    double* exact_z;
    double* units;  // for each root, what normalises its eigenvector
    Ends* ends;     // of the halves' eigenvectors

    __device__ Secular solved() const { return {posed.poles, exact_z, posed.roots}; }
};

struct Parameters {
    Tridiagonal t;
    double* record;
    double* target;  // the sorted values, or a packed column-major block of a factor
    int n, size, levels, level;
    int first_row, first_column, rows, columns;  // of that block
    int is_left;                                 // for singular vectors

    // The record, whose length the caller knows as MergeTree.record_length.
    __device__ double* vector(int index) const { return record + index * size; }
    __device__ Segment* segments() const { return (Segment*)vector(0); }
    __device__ double* couplings() const { return vector(1); }  // on their segments' scales
    __device__ double* values() const { return vector(2); }     // in no order
    __device__ int* order() const { return (int*)vector(3); }   // their indices, ascending

    __device__ Level at(int level) const {
        const int first = 4 + level * Level::VECTORS;
        const Secular posed = {vector(first), vector(first + 1), (Root*)vector(first + 2)};
        return {posed, vector(first + 4), vector(first + 5), (Ends*)vector(first + 6)};
    }

    // Part i of a level starts at row floor(i size / 2^level).
    __device__ int start_of(int level, int part) const { return part * size >> level; }
    __device__ int part_of(int level, int j) const { return (((j + 1) << level) - 1) / size; }

    // The merge that row j takes part in. It is all zeros if the row's segment lies in one half.
    __device__ Merge merge_of(int level, int j) const {
        const Segment own = segments()[j];
        const int part = part_of(level, j), middle = start_of(level + 1, 2 * part + 1);
        const int start = max(start_of(level, part), int(own.start));
        const int stop = min(start_of(level, part + 1), int(own.stop));
        if (middle <= start || middle >= stop) return {};
        return {start, middle, stop, fabs(couplings()[middle - 1])};
    }
};

__device__ inline int warp_in_grid() { return blockIdx.x * ROWS + own_warp(); }

__device__ inline double warp_max(double value) {
    return across_warp(value, [](double a, double b) { return fmax(a, b); });
}

// The last row of j's segment in a direction, which is 1 or -1.
__device__ inline int end_of_segment(Tridiagonal t, int n, int j, int direction) {
    for (int row = j + direction * own_lane();; row += direction * 32) {
        const int coupling = direction > 0 ? row : row - 1;
        const bool is_end = coupling < 0 || coupling >= n - 1 || splits_after(t, coupling);
        if (__any_sync(0xffffffff, is_end)) {
            return -direction * int(warp_max(is_end ? -direction * row : -n));
        }
    }
}

// Finds the segments. One that is not finite falls apart into rows whose values are NaN.
__device__ inline void write_segments(const Parameters& params) {
    const int j = warp_in_grid(), n = params.n;
    if (j >= params.size) return;
    const Tridiagonal t = params.t;
    int start = j, stop = j + 1;
    double largest = 0, zero_or_nan = 0;
    if (j < n) {
        start = end_of_segment(t, n, j, -1);
        stop = end_of_segment(t, n, j, 1) + 1;
        for (int row = start + own_lane(); row < stop; row += 32) {
            const double value = t.diagonal[row], coupling = row + 1 < stop ? t.couplings[row] : 0;
            largest = fmax(largest, fmax(fabs(value), fabs(coupling)));
            zero_or_nan += value * 0 + coupling * 0;
        }
    }
    largest = warp_max(largest);
    zero_or_nan = warp_sum(zero_or_nan);
    if (own_lane()) return;
    if (zero_or_nan != 0) start = j, stop = j + 1, largest = 1;
    const Segment own = Segment::of(start, stop, largest);
    params.segments()[j] = own;
    params.values()[j] = j < n ? t.diagonal[j] * own.scale() + zero_or_nan : 0;
    const double coupling = j + 1 < stop ? t.couplings[j] * own.scale() : 0;
    params.couplings()[j] = j + 1 < stop ? copysign(fmax(fabs(coupling), QUANTUM), coupling) : 0;
}

// An integer that sorts as the number does, and gives NaN a place too.
__device__ inline long long key_of(double value) {
    const long long bits = __double_as_longlong(value);
    return bits < 0 ? bits ^ 0x7fffffffffffffff : bits;
}

__device__ inline void write_sorted(const Parameters& params) {
    const int k = warp_in_grid();
    if (k >= params.n) return;
    const double* const values = params.values();
    const long long own = key_of(values[k]);
    int lower = 0;
#pragma unroll 4
    for (int j = own_lane(); j < params.n; j += 32) {
        const long long other = key_of(values[j]);
        lower += other < own || (other == own && j < k);
    }
    const int rank = int(warp_sum(lower));
    if (own_lane()) return;
    params.target[rank] = values[k];
    params.order()[rank] = k;
}

// The next two write factors. Column(params, level, k) is column k of a level's factor, and gives
// its `merge` and its `element` in a row of that. Column::single is the vector of a 1 x 1 part.

// Writes the vectors of a level's parts, one under the other. A part has at most 32 rows, so that a
// warp can hold a row and take it through all the levels below.
template <typename Column>
__device__ void write_leaf_vectors(const Parameters& params) {
    const int row = warp_in_grid(), width = params.columns;
    if (row >= params.size) return;
    const int start = row - row % width, k = start + min(own_lane(), width - 1);
    double own = k == row ? Column::single(params, row) : 0;
    for (int level = params.levels - 1; level >= params.level; --level) {
        const Column column(params, level, k);
        const Merge of_row = params.merge_of(level, row);
        const bool changes = column.merge.rho != 0 && column.merge.start == of_row.start;
        double sum = 0;
        for (int j = of_row.start; j < of_row.stop; ++j) {
            const double element = __shfl_sync(0xffffffff, own, j - start);
            if (changes) sum += element * column.element(j);
        }
        if (changes) own = sum;
    }
    if (own_lane() < width) params.target[own_lane() * params.size + row] = own;
}

// Writes the vectors of a level's merges, one under the other. Level 0 has its columns in the order
// of the values. A warp takes one column of one merge.
template <typename Column>
__device__ void write_merge_vectors(const Parameters& params) {
    const int part = warp_in_grid() / params.columns, at = warp_in_grid() % params.columns;
    if (part >= 1 << params.level) return;
    const int start = params.start_of(params.level, part);
    const int k = params.level ? start + at : params.order()[params.first_column + at];
    const int stop = min(params.start_of(params.level, part + 1), params.first_row + params.rows);
    const Column column(params, params.level, k);
    double* const target = params.target + (long long)at * params.rows - params.first_row;
#pragma unroll 4
    for (int j = max(start, params.first_row) + own_lane(); j < stop; j += 32) {
        const bool is_merged = column.merge.start <= j && j < column.merge.stop;
        target[j] = is_merged ? column.element(j) : j == k;
    }
}
