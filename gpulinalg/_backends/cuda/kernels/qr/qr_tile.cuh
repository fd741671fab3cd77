// A few whole columns of a matrix in the registers of one block, and reflecting them.
//
// Macros: ROWS (of each thread), COLUMNS (a power of two), MAX_THREADS, and those of matrices.cuh.
#pragma once

#include "matrices.cuh"

constexpr unsigned WHOLE_WARP = 0xffffffff;

// The matrix's row that is this thread's `at`th. A warp has a run of 32 ROWS rows.
__device__ inline int row_at(int at) {
    return (threadIdx.x / 32 * ROWS + at) * 32 + threadIdx.x % 32;
}

// Where each column has a number, such as its product with a vector, a thread keeps this one's.
__device__ inline int own_column() { return threadIdx.x % COLUMNS; }

__device__ inline Element of_column(int column, Element own) {
    for (Real& part : own.parts) part = __shfl_sync(WHOLE_WARP, part, column);
    return own;
}

__device__ inline Element of_lane_across(int distance, Element own) {
    for (Real& part : own.parts) part = __shfl_xor_sync(WHOLE_WARP, part, distance);
    return own;
}

struct Tile {
    Element rows[ROWS][COLUMNS] = {};
    int turn = 0;  // Two shared buffers take turns, so that a reduction needs only one barrier.

    // Calls action(element, at, column) for each of this thread's elements, with little code.
    template <typename Action>
    __device__ void for_each(Action action) {
#pragma unroll 1
        for (int column = 0; column < COLUMNS; ++column) {
#pragma unroll
            for (int at = 0; at < ROWS; ++at) action(rows[at][0], at, column);
            rotate();
        }
    }

    // Joins each column's values over the block, and returns the own column's. Zero must be
    // neutral. It is a barrier.
    template <typename Join>
    __device__ Element reduce(Element (&values)[COLUMNS], Join join) {
        __shared__ Element of_warps[2][MAX_THREADS / 32 * COLUMNS];
        const auto over_lanes = [&](Element value) {
#pragma unroll
            for (int distance = COLUMNS; distance < 32; distance *= 2)
                value = join(value, of_lane_across(distance, value));
            return value;
        };
        // At each step a lane gives away half of its columns, so that few shuffles are needed.
#pragma unroll
        for (int half = COLUMNS / 2; half; half /= 2) {
#pragma unroll
            for (int at = 0; at < COLUMNS / 2; ++at) {
                if (at >= half) continue;
                const bool keeps_upper = threadIdx.x & half;
                const Element lower = values[at], upper = values[at + half];
                values[at] = join(keeps_upper ? upper : lower,
                                  of_lane_across(half, keeps_upper ? lower : upper));
            }
        }
        const Element of_warp = over_lanes(values[0]);
        const int lane = threadIdx.x % 32, count = blockDim.x / 32 * COLUMNS;
        Element* const shared = of_warps[turn ^= 1];
        if (lane < COLUMNS) shared[threadIdx.x / 32 * COLUMNS + lane] = of_warp;
        __syncthreads();
        if (blockDim.x == 32) return of_warp;
        Element total = lane < count ? shared[lane] : Element::of(0);
#pragma unroll
        for (int first = 32; first < MAX_THREADS / 32 * COLUMNS; first += 32) {
            if (first + lane < count) total = join(total, shared[first + lane]);
        }
        return over_lanes(total);
    }

    // Returns v^H times the own column. It is a barrier.
    __device__ Element dot(const Element (&v)[ROWS]) {
        Element sums[COLUMNS] = {};
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            const Element negated = v[at].conjugated(true).scaled(-1);
#pragma unroll
            for (int column = 0; column < COLUMNS; ++column)
                sums[column] = sums[column].less(negated, rows[at][column]);
        }
        return reduce(sums, [](Element a, Element b) { return a.plus(b); });
    }

    // Subtracts v times its weight from each column. A NaN does not reach the rows before `first`.
    __device__ void subtract(const Element (&v)[ROWS], Element own_weight, int first) {
        Element weights[COLUMNS];
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column)
            weights[column] = of_column(column, own_weight);
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            if (row_at(at) < first) continue;
#pragma unroll
            for (int column = 0; column < COLUMNS; ++column)
                rows[at][column] = rows[at][column].less(v[at], weights[column]);
        }
    }

    // Moves the first column to the end. A loop needs that, since it cannot index registers.
    __device__ void rotate() {
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            const Element first = rows[at][0];
#pragma unroll
            for (int column = 1; column < COLUMNS; ++column)
                rows[at][column - 1] = rows[at][column];
            rows[at][COLUMNS - 1] = first;
        }
    }
};
