// C = alpha X^T Y + beta C (gemm) for tall, skinny X and Y, either of which may be conjugated. The
// long sum is split over the blocks (split-K). All sums are in double precision.
//
// `partial_sums` reads every byte once. Each block takes every gridDim.x-th tile of TILE_ROWS rows,
// whose rows its warps share out and multiply on the tensor cores. It leaves one small matrix for
// each block, and `finish` adds those in a fixed order.
//
// Macros: the Tile parameters of X and Y, Y_IS_X (in memory), STAGES, SHARED_BYTES, FINISH_THREADS,
// FINISH_REALS, and those of tall_tile.cuh.

#include "tall_tile.cuh"

// A warp reads rows that are two apart, so that at any width at most two lanes share a bank.
using XTile = Tile<X_WIDTH, X_LAYOUT, X_VECTOR, X_RAGGED, 2>;
using YTile = Tile<Y_WIDTH, Y_LAYOUT, Y_VECTOR, Y_RAGGED, 2>;

constexpr int P = XTile::REAL_WIDTH, Q = YTile::REAL_WIDTH;
constexpr int P_TILES = divide_up(P, 8), Q_TILES = divide_up(Q, 8);
constexpr int RESULT_REALS = X_WIDTH * Y_WIDTH * PARTS;

// Narrow matrices would leave most of an 8 x 8 product idle. So FOLD groups of rows stand side by
// side, SLOT columns each, and the blocks on the product's diagonal are added at the end.
constexpr int WIDEST = P > Q ? P : Q;
constexpr int SLOT = WIDEST > 4 ? 8 : WIDEST > 2 ? 4 : WIDEST;
constexpr int FOLD = 8 / SLOT;
constexpr int WARP_ROWS = 8 * FOLD;
static_assert(TILE_ROWS % (WARPS * WARP_ROWS) == 0);

struct Parameters {
    Tall x, y;
    long long rows;
    double* partials;  // [blocks][RESULT_REALS], each column-major
    Real* c;
    long long ldc;  // in elements
    Scalar alpha, beta;
    int conjugate_x, conjugate_y;
    long long blocks;
};

#if Y_IS_X
union Stage {
#else
struct Stage {
#endif
    XTile x;
    YTile y;
};

union Shared {
    Stage stages[STAGES];
    double sums[8 * P_TILES][8 * Q_TILES + 2];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

using Sums = double[P_TILES][Q_TILES][2];

__device__ void accumulate(XTile& x, YTile& y, Sums& sums) {
    const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll 4
    for (int step = 0; step < 2 * TILE_ROWS / (WARPS * WARP_ROWS); ++step) {
        const int row = (step / 2 * WARPS + warp) * WARP_ROWS + g / SLOT * 8 + 2 * t + step % 2;
        // A lane past the last column repeats it, and feeds only sums that nobody reads.
        double a[P_TILES], b[Q_TILES];
#pragma unroll
        for (int i = 0; i < P_TILES; ++i) a[i] = x.at(row, min(g % SLOT, P - 1 - 8 * i), 8 * i);
#pragma unroll
        for (int j = 0; j < Q_TILES; ++j) {
            b[j] = Y_IS_X ? a[j % P_TILES] : y.at(row, min(g % SLOT, Q - 1 - 8 * j), 8 * j);
        }
#pragma unroll
        for (int j = 0; j < Q_TILES; ++j) {
#pragma unroll
            for (int i = 0; i + 1 < P_TILES; i += 2) {
                mma_pair(sums[i][j], sums[i + 1][j], a[i], a[i + 1], b[j]);
            }
            if (P_TILES % 2) mma(sums[P_TILES - 1][j], a[P_TILES - 1], b[j]);
        }
    }
}

// Streams this block's tiles through STAGES buffers, in a fixed order, so sums repeat bit for bit.
__device__ void sum_own_tiles(const Parameters& params, Shared& shared, Sums& sums) {
    const long long first = (long long)blockIdx.x * TILE_ROWS;
    const long long stride = (long long)gridDim.x * TILE_ROWS;
    const auto refill = [&](int stage, long long row) {
        if (row < params.rows) {
            shared.stages[stage].x.load(params.x, row, params.rows);
            if (!Y_IS_X) shared.stages[stage].y.load(params.y, row, params.rows);
        }
        close_copy_group();
    };
#pragma unroll 1
    for (int stage = 0; stage < STAGES; ++stage) refill(stage, first + stage * stride);
    int stage = 0;
#pragma unroll 1
    for (long long row = first; row < params.rows; row += stride) {
        await_copy_groups<STAGES - 1>();
        __syncthreads();
        accumulate(shared.stages[stage].x, shared.stages[stage].y, sums);
        __syncthreads();
        refill(stage, row + STAGES * stride);
        stage = (stage + 1) % STAGES;
    }
}

__device__ void add_warps_in_turn(const Sums& sums, Shared& shared) {
    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll 1
    for (int warp = 0; warp < WARPS; ++warp) {
        if (warp == threadIdx.x / 32) {
#pragma unroll
            for (int index = 0; index < P_TILES * Q_TILES * 2; ++index) {
                const int i = index / 2 / Q_TILES, j = index / 2 % Q_TILES, half = index % 2;
                double& total = shared.sums[8 * i + g][8 * j + 2 * t + half];
                total = (warp ? total : 0.0) + sums[i][j][half];
            }
        }
        __syncthreads();
    }
}

// The product of real column i of X and real column j of Y, over this block's rows.
__device__ double real_product(const Shared& shared, int i, int j) {
    double sum = 0;
#pragma unroll
    for (int first = 0; first < 8; first += SLOT) sum += shared.sums[first + i][first + j];
    return sum;
}

extern "C" __global__ void __launch_bounds__(THREADS) partial_sums(const Parameters params) {
    Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
    let_next_kernel_start();
    Sums sums = {};
    sum_own_tiles(params, shared, sums);
    add_warps_in_turn(sums, shared);

    const double sign_x = params.conjugate_x ? -1 : 1, sign_y = params.conjugate_y ? -1 : 1;
    for (int index = threadIdx.x; index < X_WIDTH * Y_WIDTH; index += THREADS) {
        const int i = index % X_WIDTH * PARTS, j = index / X_WIDTH * PARTS;
        double* const partial = params.partials + blockIdx.x * RESULT_REALS + index * PARTS;
        if constexpr (PARTS == 1) {
            partial[0] = real_product(shared, i, j);
        } else {
            partial[0] = real_product(shared, i, j) -
                         sign_x * sign_y * real_product(shared, i + 1, j + 1);
            partial[1] = sign_y * real_product(shared, i, j + 1) +
                         sign_x * real_product(shared, i + 1, j);
        }
    }
}

// Each block finishes FINISH_REALS neighbouring reals of C.
extern "C" __global__ void __launch_bounds__(FINISH_THREADS) finish(const Parameters params) {
    constexpr int SLICES = FINISH_THREADS / FINISH_REALS;
    __shared__ double warp_sums[FINISH_THREADS / 32][FINISH_REALS];

    const int mine = threadIdx.x % FINISH_REALS, real = blockIdx.x * FINISH_REALS + mine;
    double sum = 0;
    await_previous_kernel();
    if (real < RESULT_REALS) {
#pragma unroll 8
        for (int block = threadIdx.x / FINISH_REALS; block < params.blocks; block += SLICES) {
            sum += params.partials[block * RESULT_REALS + real];
        }
    }
#pragma unroll
    for (int lanes = 16; lanes >= FINISH_REALS; lanes /= 2) {
        sum += __shfl_xor_sync(0xffffffff, sum, lanes);
    }
    if (threadIdx.x % 32 < FINISH_REALS) warp_sums[threadIdx.x / 32][mine] = sum;
    __syncthreads();
    if (threadIdx.x >= FINISH_REALS || real >= RESULT_REALS || real % PARTS) return;

    Scalar total = {0, 0};
#pragma unroll
    for (int warp = 0; warp < FINISH_THREADS / 32; ++warp) {
        total.re += warp_sums[warp][mine];
        if (PARTS == 2) total.im += warp_sums[warp][mine + 1];
    }
    const int index = real / PARTS;
    Real* const c = params.c + (index % X_WIDTH + index / X_WIDTH * params.ldc) * PARTS;
    Scalar result = multiply(params.alpha, total);
    if (params.beta.re != 0 || params.beta.im != 0) {
        const Scalar old = multiply(params.beta, {c[0], c[PARTS - 1]});
        result = {result.re + old.re, result.im + old.im};
    }
    c[0] = result.re;
    if (PARTS == 2) c[1] = result.im;
}
