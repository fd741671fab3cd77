// The Cholesky factors (potrf) of matrices that fit shared memory, by the left-looking algorithm, a
// few columns at a time.
//
// A block takes one matrix, with one thread for each row. Every thread factors the small block on
// the diagonal for itself, so that a step needs only two barriers.
//
// Macros: MAX_THREADS, and those of cholesky.cuh.

#include "cholesky.cuh"

constexpr int WIDTH = 4;  // The matrix is padded with the identity to a multiple of this.
constexpr int LOADS_IN_FLIGHT = 16;

// The lower triangle is packed by rows.
__device__ inline Wide* row_at(int row) {
    return reinterpret_cast<Wide*>(dynamic_shared) + row * (row + 1) / 2;
}

__device__ inline void load(const Parameters& params, int size) {
    const bool by_rows = params.a.by_rows();
    const int own = threadIdx.x;
#pragma unroll 1
    for (int first = 0; first < size; first += LOADS_IN_FLIGHT) {
        Element given[LOADS_IN_FLIGHT];
#pragma unroll
        for (int at = 0; at < LOADS_IN_FLIGHT; ++at) {
            const int row = by_rows ? first + at : own, column = by_rows ? own : first + at;
            given[at] = params.a_at(blockIdx.x, row, column);
        }
#pragma unroll
        for (int at = 0; at < LOADS_IN_FLIGHT; ++at) {
            const int row = by_rows ? first + at : own, column = by_rows ? own : first + at;
            if (column <= row && row < size)
                row_at(row)[column] = given[at].as<double>().conjugated(params.conjugate_a);
        }
    }
}

// Finds a row's elements in the columns from `first`, less the terms of all earlier columns.
__device__ inline void subtract_earlier(int row, int first, Wide (&sums)[WIDTH]) {
    const Wide* const own = row_at(row);
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) sums[j] = own[min(first + j, row)];
#pragma unroll 1
    for (int start = 0; start < first; start += WIDTH) {
#pragma unroll
        for (int k = start; k < start + WIDTH; ++k) {
#pragma unroll
            for (int j = 0; j < WIDTH; ++j)
                sums[j] = sums[j].less(own[k], row_at(first + j)[k].conjugated(true));
        }
    }
}

// Factors the block on the diagonal, and solves one row against it. The block's pivots are left on
// its diagonal.
__device__ inline void solve_with_corner(Wide (&corner)[WIDTH][WIDTH], Wide (&sums)[WIDTH]) {
#pragma unroll
    for (int j = 0; j < WIDTH; ++j) {
        const double pivot = corner[j][j].re(), reciprocal = rsqrt(is_sound(pivot) ? pivot : -1);
        sums[j] = sums[j].scaled(reciprocal);
#pragma unroll
        for (int i = j + 1; i < WIDTH; ++i) {
            corner[i][j] = corner[i][j].scaled(reciprocal);
            sums[i] = sums[i].less(sums[j], corner[i][j].conjugated(true));
#pragma unroll
            for (int k = j + 1; k <= i; ++k)
                corner[i][k] = corner[i][k].less(corner[i][j], corner[k][j].conjugated(true));
        }
    }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) factor(const Parameters params) {
    __shared__ Wide diagonal_block[WIDTH][WIDTH];
    const int n = params.n, size = (n + WIDTH - 1) / WIDTH * WIDTH, own = threadIdx.x;
    load(params, size);
    double pivot = 1;
#pragma unroll 1
    for (int first = 0; first < size; first += WIDTH) {
        const bool is_active = first <= own && own < size;
        Wide sums[WIDTH] = {}, corner[WIDTH][WIDTH];
        __syncthreads();
        if (is_active) subtract_earlier(own, first, sums);
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            if (is_active && own < first + WIDTH) diagonal_block[own - first][j] = sums[j];
        }
        __syncthreads();
        if (!is_active) continue;
#pragma unroll
        for (int at = 0; at < WIDTH * WIDTH; ++at)
            corner[at / WIDTH][at % WIDTH] = diagonal_block[at / WIDTH][at % WIDTH];
        solve_with_corner(corner, sums);
#pragma unroll
        for (int j = 0; j < WIDTH; ++j) {
            if (own > first + j) row_at(own)[first + j] = sums[j];
            if (own == first + j) pivot = corner[j][j].re();
        }
    }
    if (own < n) row_at(own)[own] = checked_root(params, pivot);
    __syncthreads();

    if (own >= n) return;
    const bool by_rows = params.x.by_rows();
#pragma unroll 4
    for (int line = 0; line < n; ++line) {
        const int row = by_rows ? line : own, column = by_rows ? own : line;
        params.x.at(blockIdx.x, row, column) =
            column <= row ? row_at(row)[column].as<Real>() : Element::of(0);
    }
}
