// C = alpha A B + beta C (gemm) on the tensor cores, for products so small that they finish before
// cuBLAS could have chosen a kernel.
//
// Only latency counts, so there is one warp for each 8 x 8 tile of C, and nothing is staged in
// shared memory.
//
// Macros: THREADS, TERMS (how much of k is loaded at once), and those of product.cuh.

#include "product.cuh"

// Without the minimum of 4 blocks, the compiler saves registers by making each load wait for a
// product.
extern "C" __global__ void __launch_bounds__(THREADS, 4) multiply(const Parameters params) {
    let_next_kernel_start();
    const unsigned down = (params.m + 7) / 8, across = (params.n + 7) / 8;
    const unsigned tile = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    const unsigned matrix = tile / down / across;
    if (matrix >= params.count) return;
    const int top = tile % down * 8, left = tile / down % across * 8;
    if (params.mirrors && top < left) return;
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    // A lane past the edge repeats the last row or column, whose sums are then not stored.
    const Element* row = &params.a.at(matrix, min(top + g, params.m - 1), t);
    const Element* column = &params.b.at(matrix, t, min(left + g, params.n - 1));
    await_previous_kernel();

    TileSums sums;
    for (int first = 0; first < params.k; first += TERMS) {
        Element a[TERMS / 4], b[TERMS / 4];
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) {
            a[step] = b[step] = Element::of(0);
            if (first + 4 * step + t < params.k) a[step] = *row, b[step] = *column;
            row += 4 * params.a.across;
            column += 4 * params.b.down;
        }
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) sums.add_four_terms(params, a[step], b[step]);
    }
    sums.store(params, matrix, top + g, left + 2 * t);
}
