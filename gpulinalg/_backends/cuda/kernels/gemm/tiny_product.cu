// C = alpha A B + beta C (batched gemm) for a long batch of matrices that would leave most of a
// tensor core's tile empty.
//
// There is one thread for each element of C, in each of several matrices, whose loads overlap.
//
// Macros: THREADS, TURNS (the matrices of a thread), and those of product.cuh.

#include "product.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) multiply(const Parameters params) {
    let_next_kernel_start();
    const unsigned elements = params.m * params.n, slots = THREADS / elements;
    const unsigned slot = threadIdx.x / elements, place = threadIdx.x % elements;
    const int row = place % params.m, column = place / params.m;
    const long long first = (long long)blockIdx.x * slots * TURNS + slot;
    if (slot >= slots) return;
    const Element *a[TURNS], *b[TURNS];
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
        // A turn past the end repeats the last matrix, and stores nothing.
        const long long matrix = min(first + turn * slots, params.count - 1);
        a[turn] = &params.a.at(matrix, row, 0);
        b[turn] = &params.b.at(matrix, 0, column);
    }
    await_previous_kernel();

    Wide sums[TURNS] = {};
#pragma unroll 2
    for (int term = 0; term < params.k; ++term) {
#pragma unroll
        for (int turn = 0; turn < TURNS; ++turn) {
            const Element x = a[turn][term * params.a.across].conjugated(params.conjugate_a);
            const Element y = b[turn][term * params.b.down].conjugated(params.conjugate_b);
            sums[turn] = sums[turn].less(x.as<double>().scaled(-1), y.as<double>());
        }
    }
#pragma unroll
    for (int turn = 0; turn < TURNS; ++turn) {
        const long long matrix = first + turn * slots;
        if (matrix >= params.count) return;
        params.store(matrix, row, column, sums[turn]);
        if (params.mirrors) params.store_mirrored(matrix, row, column, sums[turn]);
    }
}
