// C = alpha A B + beta C for many small matrices, either operand of which may be conjugated.
//
// A warp takes one product on the tensor cores, straight from global memory: a whole small matrix
// fills the sectors that it touches. All sums are in double precision.
//
// Macros: M_TILES, N_TILES and K_TILES (each of 8), THREADS, and those of stack.cuh.

#include "stack.cuh"

struct Job {
    Stack a, b, c;
    long long count;
    double alpha[2], beta[2];
    int m, n, k, conjugate_a, conjugate_b;
};

extern "C" __global__ void __launch_bounds__(THREADS) multiply(const Job job) {
    const long long matrix = (long long)blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    if (matrix >= job.count) return;
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;

    Element a[2 * K_TILES][M_TILES], b[2 * K_TILES][N_TILES];
#pragma unroll
    for (int step = 0; step < 2 * K_TILES; ++step) {
        const int term = 4 * step + t;
#pragma unroll
        for (int i = 0; i < M_TILES; ++i) {
            const bool inside = term < job.k && 8 * i + g < job.m;
            a[step][i] = inside ? job.a.at(matrix, 8 * i + g, term) : Element::of(0);
        }
#pragma unroll
        for (int j = 0; j < N_TILES; ++j) {
            const bool inside = term < job.k && 8 * j + g < job.n;
            b[step][j] = inside ? job.b.at(matrix, term, 8 * j + g) : Element::of(0);
        }
    }

    const Wide alpha = Wide::of(job.alpha[0], job.alpha[1]);
    const Wide minus_beta = Wide::of(-job.beta[0], -job.beta[1]);
    const bool reads_c = job.beta[0] != 0 || job.beta[1] != 0;
#pragma unroll
    for (int tile = 0; tile < M_TILES * N_TILES; ++tile) {
        const int i = tile % M_TILES, j = tile / M_TILES;
        double re[2] = {}, im[2] = {};
#pragma unroll
        for (int step = 0; step < 2 * K_TILES; ++step) {
            const Element x = a[step][i], y = b[step][j];
            mma(re, x.re(), y.re());
            if constexpr (PARTS == 2) {
                const double x_im = job.conjugate_a ? -x.im() : x.im();
                const double y_im = job.conjugate_b ? -y.im() : y.im();
                mma(im, x.re(), y_im);
                mma(re, -x_im, y_im);
                mma(im, x_im, y.re());
            }
        }
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
            const int row = 8 * i + g, column = 8 * j + 2 * t + odd;
            if (row >= job.m || column >= job.n) continue;
            Element& c = job.c.at(matrix, row, column);
            const Wide product = Wide::of(re[odd], im[odd]).times(alpha);
            c = (reads_c ? product.less(minus_beta, c.as<double>()) : product).as<Real>();
        }
        __syncwarp();
    }
}
