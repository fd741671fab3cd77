// C = alpha A B + beta C (gemm) on the tensor cores, for mid-sized products, which take less time
// here than a call to cuBLAS takes on the host. Of a Hermitian C it computes only half (herk).
//
// A block takes one tile of C. Its warps share out the terms, load them straight into registers,
// and add their sums in a fixed order.
//
// Macros: MAX_THREADS, HEIGHT (of a tile), TERMS (how much of k a warp loads at once), and those of
// product.cuh.

#include "product.cuh"

constexpr int WIDTH = HEIGHT / PARTS;
// A warp multiplies fragments of 8 rows or 8 columns.
constexpr int DOWN = HEIGHT / 8, ACROSS = WIDTH / 8;

// By columns. The odd length keeps rows and columns alike free of bank conflicts.
using Tile = Wide[WIDTH][HEIGHT + 1];

// A warp's sums. `mma` says which two elements of each 8 x 8 block a lane holds.
struct Sums {
    double of[PARTS][DOWN][ACROSS][2] = {};

    __device__ void add_four_terms(const Wide (&x)[DOWN], const Wide (&y)[ACROSS]) {
#pragma unroll
        for (int i = 0; i < DOWN; i += 2) {
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                const auto add = [&](int part, double upper, double lower, double right) {
                    mma_pair(of[part][i][j], of[part][i + 1][j], upper, lower, right);
                };
                add(0, x[i].re(), x[i + 1].re(), y[j].re());
                if constexpr (PARTS == 2) {
                    add(1, x[i].re(), x[i + 1].re(), y[j].im());
                    add(0, x[i].im(), x[i + 1].im(), -y[j].im());
                    add(1, x[i].im(), x[i + 1].im(), y[j].re());
                }
            }
        }
    }

    __device__ void store(Tile& tile, int g, int t) const {
#pragma unroll
        for (int at = 0; at < DOWN * ACROSS * 2; ++at) {
            const int i = at / 2 / ACROSS, j = at / 2 % ACROSS, odd = at % 2;
            tile[8 * j + 2 * t + odd][8 * i + g] =
                Wide::of(of[0][i][j][odd], of[PARTS - 1][i][j][odd]);
        }
    }
};

// Writes a warp's share of the tile of A B that starts at row `top` and column `left`.
__device__ inline void sum_terms(const Parameters& params, long long matrix, int top, int left,
                                 Tile& tile) {
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    // A lane past the edge repeats the last row or column, whose sums are then not stored.
    const Element *rows[DOWN], *columns[ACROSS];
#pragma unroll
    for (int i = 0; i < DOWN; ++i)
        rows[i] = &params.a.at(matrix, min(top + 8 * i + g, params.m - 1), 0);
#pragma unroll
    for (int j = 0; j < ACROSS; ++j)
        columns[j] = &params.b.at(matrix, 0, min(left + 8 * j + g, params.n - 1));

    Sums sums;
#pragma unroll 1
    for (int first = threadIdx.x / 32 * TERMS; first < params.k; first += blockDim.x / 32 * TERMS) {
        Element a[TERMS / 4][DOWN] = {}, b[TERMS / 4][ACROSS] = {};
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) {
            const int term = first + 4 * step + t;
#pragma unroll
            for (int i = 0; i < DOWN; ++i) {
                if (term < params.k) a[step][i] = rows[i][term * params.a.across];
            }
#pragma unroll
            for (int j = 0; j < ACROSS; ++j) {
                if (term < params.k) b[step][j] = columns[j][term * params.b.down];
            }
        }
#pragma unroll
        for (int step = 0; step < TERMS / 4; ++step) {
            Wide x[DOWN], y[ACROSS];
#pragma unroll
            for (int i = 0; i < DOWN; ++i)
                x[i] = a[step][i].conjugated(params.conjugate_a).as<double>();
#pragma unroll
            for (int j = 0; j < ACROSS; ++j)
                y[j] = b[step][j].conjugated(params.conjugate_b).as<double>();
            sums.add_four_terms(x, y);
        }
    }
    sums.store(tile, g, t);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) multiply(const Parameters params) {
    let_next_kernel_start();
    const unsigned down = (params.m + HEIGHT - 1) / HEIGHT, across = (params.n + WIDTH - 1) / WIDTH;
    const unsigned matrix = blockIdx.x / down / across;
    const int top = blockIdx.x % down * HEIGHT, left = blockIdx.x / down % across * WIDTH;
    if (params.mirrors && top + HEIGHT <= left) return;
    const int height = min(HEIGHT, params.m - top), width = min(WIDTH, params.n - left);
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    Tile* const tiles = reinterpret_cast<Tile*>(dynamic_shared);
    await_previous_kernel();

    sum_terms(params, matrix, top, left, tiles[warp]);
    __syncthreads();
    const int own_row = threadIdx.x % HEIGHT, own_column = threadIdx.x % WIDTH;
#pragma unroll 4
    for (int j = threadIdx.x / HEIGHT; j < width; j += blockDim.x / HEIGHT) {
        Wide sum = tiles[0][j][own_row];
#pragma unroll 1
        for (int other = 1; other < warps; ++other) sum = sum.plus(tiles[other][j][own_row]);
        tiles[0][j][own_row] = sum;
        if (own_row < height) params.store(matrix, top + own_row, left + j, sum);
    }
    if (!params.mirrors) return;
    __syncthreads();
    if (own_column >= width) return;
    // The lanes now run along the tile's rows, so that these stores are coalesced too.
#pragma unroll 4
    for (int i = threadIdx.x / WIDTH; i < height; i += blockDim.x / WIDTH)
        params.store_mirrored(matrix, top + i, left + own_column, tiles[0][own_column][i]);
}
