// C = alpha A B + beta C (batched gemm) for a long batch of tiny matrices, on the tensor cores.
//
// There is one warp for each product. It loads all of A and B into registers, and then forms C in
// tiles of 8 x 8. Loading a whole tiny matrix uses all of each memory sector that it touches.
//
// Macros: M_TILES, N_TILES and K_TILES (m, n and k in tiles of 8), THREADS, and those of
// product.cuh.

#include "product.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) multiply(const Parameters params) {
    let_next_kernel_start();
    const long long matrix = (long long)blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (matrix >= params.count) return;
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    await_previous_kernel();

    Element a[2 * K_TILES][M_TILES], b[2 * K_TILES][N_TILES];
#pragma unroll
    for (int step = 0; step < 2 * K_TILES; ++step) {
#pragma unroll
        for (int i = 0; i < M_TILES; ++i) a[step][i] = params.a_at(matrix, 8 * i + g, 4 * step + t);
#pragma unroll
        for (int j = 0; j < N_TILES; ++j) b[step][j] = params.b_at(matrix, 4 * step + t, 8 * j + g);
    }

#pragma unroll
    for (int tile = 0; tile < M_TILES * N_TILES; ++tile) {
        const int i = tile % M_TILES, j = tile / M_TILES;
        TileSums sums;
#pragma unroll
        for (int step = 0; step < 2 * K_TILES; ++step) {
            sums.add_four_terms(params, a[step][i], b[step][j]);
        }
        sums.store(params, matrix, 8 * i + g, 8 * j + 2 * t);
        __syncwarp();
    }
}
