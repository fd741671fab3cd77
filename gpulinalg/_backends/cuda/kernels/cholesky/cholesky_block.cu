// The Cholesky factors (potrf) of matrices that fit the registers of a block, by the unblocked
// right-looking algorithm, with one barrier for each column.
//
// The threads form a square of SIDE x SIDE, which tiles the matrix. A thread keeps its element of
// each tile of the lower triangle, so that all have work until the last columns.
//
// Macros: SIDE, TILES (along each axis), and those of cholesky.cuh.

#include "cholesky.cuh"

constexpr int SIZE = SIDE * TILES, THREADS = SIDE * SIDE;
// Two of the larger blocks share a multiprocessor if their elements leave enough registers.
constexpr int BLOCKS = THREADS > 64 && (PARTS == 1 || TILES <= 6) ? 2 : 1;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS) factor(const Parameters params) {
    __shared__ Wide columns[2][SIZE];  // They take turns, so none is written while it is read.
    __shared__ double pivots[SIZE], reciprocals[SIZE];
    const int fast = threadIdx.x % SIDE, slow = threadIdx.x / SIDE;
    const int down = params.x.by_rows() ? slow : fast, across = params.x.by_rows() ? fast : slow;

    Wide own[TILES][TILES];
#pragma unroll
    for (int at = 0; at < TILES * TILES; ++at) {
        const int i = at / TILES, j = at % TILES;
        if (j > i) continue;
        const Element given = params.a_at(blockIdx.x, i * SIDE + down, j * SIDE + across);
        own[i][j] = given.conjugated(params.conjugate_a).as<double>();
    }

    // A finished column is left unscaled until the end, which keeps that off the path to the next.
#pragma unroll
    for (int tile = 0; tile < TILES; ++tile) {
#pragma unroll 1
        for (int place = 0; place < min(SIDE, params.n - tile * SIDE); ++place) {
            Wide* const column = columns[place % 2];
#pragma unroll
            for (int i = tile; i < TILES; ++i) {
                if (across == place) column[i * SIDE + down] = own[i][tile];
            }
            __syncthreads();
            const int k = tile * SIDE + place;
            const double pivot = column[k].re();
            const double reciprocal = rsqrt(is_sound(pivot) ? pivot : -1);
            if (threadIdx.x == 0) pivots[k] = pivot, reciprocals[k] = reciprocal;
            Wide left[TILES];
#pragma unroll
            for (int i = tile; i < TILES; ++i) left[i] = column[i * SIDE + down].scaled(reciprocal);
#pragma unroll
            for (int j = tile; j < TILES; ++j) {
                if (j == tile && across <= place) continue;
                const Wide right = column[j * SIDE + across].scaled(reciprocal).conjugated(true);
#pragma unroll
                for (int i = j; i < TILES; ++i) own[i][j] = own[i][j].less(left[i], right);
            }
        }
    }
    __syncthreads();

    const StridedBatch x = params.x.from(blockIdx.x, down, across);
#pragma unroll
    for (int at = 0; at < TILES * TILES; ++at) {
        const int i = at / TILES, j = at % TILES;
        if (j > i || (i == j && down <= across) || i * SIDE + down >= params.n) continue;
        x.at(0, i * SIDE, j * SIDE) = own[i][j].scaled(reciprocals[j * SIDE + across]).as<Real>();
    }
#pragma unroll 1
    for (int row = down; row < params.n; row += SIDE) {
#pragma unroll 1
        for (int column = row - down + across; column < params.n; column += SIDE) {
            if (column > row) params.x.at(blockIdx.x, row, column) = Element::of(0);
        }
    }
    static_assert(SIZE <= THREADS);
    if (const int k = threadIdx.x; k < params.n)
        params.x.at(blockIdx.x, k, k) = checked_root(params, pivots[k]).as<Real>();
}
