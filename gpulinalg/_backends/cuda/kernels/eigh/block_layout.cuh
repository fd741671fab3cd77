// How the phases of eigh_block.cu lay a block's threads over its matrix.
#pragma once

#include "reciprocal.cuh"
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
