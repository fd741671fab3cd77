// Products that are over before cuBLAS could have chosen a kernel. Latency is all that counts, so
// each 8 x 8 tile of C gets a warp of its own, and nothing is staged in shared memory.
//
// Macros: THREADS, TERMS (loaded at once), and those of product.cuh.

#include "product.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) multiply(const Job job) {
    let_next_kernel_start();
    const unsigned down = (job.m + 7) / 8, across = (job.n + 7) / 8;
    const unsigned tile = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    const unsigned matrix = tile / down / across;
    if (matrix >= job.count) return;
    const int top = tile % down * 8, left = tile / down % across * 8;
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    await_previous_kernel();

    TileSums sums;
    for (int first = 0; first < job.k; first += TERMS) {
        Element a[TERMS / 4], b[TERMS / 4];
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) {
            a[step] = job.a_at(matrix, top + g, first + 4 * step + t);
            b[step] = job.b_at(matrix, first + 4 * step + t, left + g);
        }
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) sums.add_four_terms(job, a[step], b[step]);
    }
    sums.store(job, matrix, top + g, left + 2 * t);
}
