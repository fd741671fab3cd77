// Products that are over before cuBLAS could have chosen a kernel. Latency is all that counts, so
// each 8 x 8 tile of C gets a warp of its own, and nothing is staged in shared memory.
//
// Macros: THREADS, TERMS (loaded at once), and those of product.cuh.

#include "product.cuh"

// Without the second bound, the compiler saves registers by making each load wait for a product.
extern "C" __global__ void __launch_bounds__(THREADS, 4) multiply(const Job job) {
    let_next_kernel_start();
    const unsigned down = (job.m + 7) / 8, across = (job.n + 7) / 8;
    const unsigned tile = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    const unsigned matrix = tile / down / across;
    if (matrix >= job.count) return;
    const int top = tile % down * 8, left = tile / down % across * 8;
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    // A lane past the edge repeats the last row or column, whose sums are then not stored.
    const Element* row = &job.a.at(matrix, min(top + g, job.m - 1), t);
    const Element* column = &job.b.at(matrix, t, min(left + g, job.n - 1));
    await_previous_kernel();

    TileSums sums;
    for (int first = 0; first < job.k; first += TERMS) {
        Element a[TERMS / 4], b[TERMS / 4];
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) {
            a[step] = b[step] = Element::of(0);
            if (first + 4 * step + t < job.k) a[step] = *row, b[step] = *column;
            row += 4 * job.a.across;
            column += 4 * job.b.down;
        }
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) sums.add_four_terms(job, a[step], b[step]);
    }
    sums.store(job, matrix, top + g, left + 2 * t);
}
