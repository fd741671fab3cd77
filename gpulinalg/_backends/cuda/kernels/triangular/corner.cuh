// Substitution against a block of 32 x 32 on a triangle's diagonal, called a corner, with one lane
// for each column. No block is ever inverted, which would lose digits on an ill-conditioned triangle.
//
// Macros: THREADS, and those of matrices.cuh.
#pragma once

#include "triangular.cuh"

constexpr int PANEL = 32, WARPS = THREADS / 32;
static_assert(PANEL % WARPS == 0);

// The block's matrix, as far as row `end`. Past that it reads as the identity.
struct Triangle {
    const Parameters& params;
    long long matrix;
    int end;

    __device__ Element at(int row, int column) const {
        return params.a_at(matrix, row, column, end);
    }
};

// A block of the triangle. A corner has the reciprocals on its diagonal.
struct Square {
    Wide values[PANEL][PANEL + 1];
};

// A thread's share of a Square, on its way from global memory.
struct SquareShare {
    Element values[PANEL / WARPS];

    template <typename Action>
    static __device__ void for_each(const Triangle& a, Action action) {
        const bool by_rows = a.params.a.by_rows();
#pragma unroll
        for (int index = 0; index < PANEL / WARPS; ++index) {
            const int fast = threadIdx.x % 32, slow = index * WARPS + threadIdx.x / 32;
            action(index, by_rows ? slow : fast, by_rows ? fast : slow);
        }
    }

    __device__ void load(const Triangle& a, int top, int left) {
        for_each(a, [&](int index, int row, int column) {
            values[index] = a.at(top + row, left + column);
        });
    }

    __device__ void store(const Triangle& a, Square& square) const {
        for_each(a, [&](int index, int row, int column) {
            square.values[row][column] = values[index].as<double>();
        });
    }

    __device__ void store_corner(const Triangle& a, Square& corner) const {
        store(a, corner);
        const int lane = threadIdx.x % 32;
        if (lane % WARPS != threadIdx.x / 32) return;  // Another thread has stored that pivot.
        corner.values[lane][lane] = corner.values[lane][lane].reciprocal();
    }
};

// A warp solves N rows in place. Each lane holds one column of them.
template <int N>
__device__ void solve_with_corner(const Square& corner, Wide (&rest)[N]) {
    const int lane = threadIdx.x % 32;
    const Wide reciprocal = corner.values[lane][lane];
#pragma unroll
    for (int column = PANEL - 1; column > 0; --column) {
        const Wide a = corner.values[column][lane];
#pragma unroll
        for (int row = 0; row < N; ++row) {
            Wide x = rest[row].times(reciprocal);
#pragma unroll
            for (double& part : x.parts) part = __shfl_sync(0xffffffff, part, column);
            if (lane < column) rest[row] = rest[row].less(x, a);
        }
    }
#pragma unroll
    for (int row = 0; row < N; ++row) rest[row] = rest[row].times(reciprocal);
}

// If the host has asked for a verdict, the first block only searches the diagonals, and this returns
// true there. The host thus has its answer while the other blocks are still at work.
__device__ inline bool gives_verdict(const Parameters& params) {
    constexpr int NO_ZERO = 1, ZERO = 2;
    if (!params.verdict || blockIdx.x) return false;
    bool has_zero = false;
#pragma unroll 4
    for (int index = threadIdx.x; index < params.count * params.n; index += THREADS) {
        const int row = index % params.n;
        const Element pivot = params.a.at(index / params.n, row, row);
        has_zero |= (pivot.re() == 0) & (pivot.im() == 0);
    }
    has_zero = __syncthreads_or(has_zero);
    if (threadIdx.x == 0) *params.verdict = has_zero ? ZERO : NO_ZERO;
    return true;
}
