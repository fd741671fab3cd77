// How the phases of eigh_block.cu lay a block's threads over its matrix.
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// The threads form groups of SIZE. Each group has one thread for each row, or for each column.
constexpr int GROUPS = MAX_THREADS / SIZE;

__device__ inline int own_group() { return threadIdx.x / SIZE; }
__device__ inline int own_place() { return threadIdx.x % SIZE; }

__device__ constexpr int bits_of(int power) { return power > 1 ? 1 + bits_of(power / 2) : 0; }
__device__ constexpr int lesser(int a, int b) { return a < b ? a : b; }

// The most of a column that a thread keeps in registers.
constexpr int HELD_BYTES = 128;

// What one instruction can load. Each column of the matrix starts with one.
struct alignas(16) Pack {
    static constexpr int REALS = 16 / sizeof(Real);
    Real reals[REALS];
};

__device__ inline int packs_of(int elements) {
    return (elements * PARTS + Pack::REALS - 1) / Pack::REALS;
}

// A real symmetric matrix. Coupling j joins rows j and j + 1, and the last is zero.
struct Tridiagonal {
    Real *diagonal, *couplings;
};

// 1 / x to rounding, if both are normal numbers. In double precision, the estimate is refined by
// one step of third order.
__device__ inline Real reciprocal(Real x) {
    const Real estimate = estimate_reciprocal(x), error = 1 - x * estimate;
    return sizeof(Real) == 4 ? estimate : estimate + estimate * (error + error * error);
}
