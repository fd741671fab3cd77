// How the blocks that diagonalise one matrix, called a team, work together. Each warp owns one row.
// In a round, each row posts one message in global memory, and every block reads them all.
//
// Macros: ROWS (in each block), SPARE_VECTORS (scratch vectors of n doubles in shared memory), and
// those of matrices.cuh.
#pragma once

#include "matrices.cuh"

constexpr int THREADS = 32 * ROWS;

__device__ inline int own_lane() { return threadIdx.x % 32; }
__device__ inline int own_warp() { return threadIdx.x / 32; }

// Reduces over the warp. Every lane gets the same bits, if `join` commutes.
template <typename Join>
__device__ double across_warp(double value, Join join) {
#pragma unroll
    for (int distance = 16; distance; distance /= 2) {
        value = join(value, __shfl_xor_sync(0xffffffff, value, distance));
    }
    return value;
}

__device__ inline double warp_sum(double value) {
    return across_warp(value, [](double a, double b) { return a + b; });
}

// Sums over the block, and is a barrier. Another barrier must pass before `partials` is reused.
__device__ inline double block_sum(double value, double* partials) {
    value = warp_sum(value);
    if (own_lane() == 0) partials[own_warp()] = value;
    __syncthreads();
    double sum = 0;
#pragma unroll
    for (int warp = 0; warp < ROWS; ++warp) sum += partials[warp];
    return sum;
}

// One message from each row to all blocks. A message is a struct of doubles, none of them NaN.
// Its words start with all bits set, and have arrived once they differ: no flag or fence is needed.
template <typename Message>
struct Round {
    static constexpr int WORDS = sizeof(Message) / sizeof(double);
    double* words;

    // The whole warp calls this, and its first lane writes.
    __device__ void post(int from, Message message) const {
        if (own_lane()) return;
#pragma unroll
        for (int at = 0; at < WORDS; ++at) {
            store_for_other_blocks(words + from * WORDS + at, ((double*)&message)[at]);
        }
    }

    __device__ Message await(int from) const {
        Message message;
        for (bool missing = true; missing;) {
            missing = false;
#pragma unroll
            for (int at = 0; at < WORDS; ++at) {
                const double word = load_from_other_block(words + from * WORDS + at);
                ((double*)&message)[at] = word;
                missing |= __double_as_longlong(word) == -1;
            }
        }
        return message;
    }
};

// Each block holds only its own rows of a matrix, but computes every vector in full, bit for bit
// as the other blocks do.
struct Team {
    int n, row;  // The last block may have warps whose row is past the end.
    bool wants_vectors;
    double* unused_words;

    // All threads of the team open the same rounds in the same order.
    template <typename Message>
    __device__ Round<Message> open_round(int first_row = 0) {
        constexpr int WORDS = Round<Message>::WORDS;
        const Round<Message> round{unused_words - first_row * WORDS};
        unused_words += (n - first_row) * WORDS;
        return round;
    }
};

// A real symmetric matrix. couplings[j] is the off-diagonal element that joins rows j and j + 1.
struct Tridiagonal {
    double *diagonal, *couplings;
};
