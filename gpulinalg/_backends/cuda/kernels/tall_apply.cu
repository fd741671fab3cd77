// Y = alpha X S + beta Y for tall X and Y and a small S. X and S may be conjugated.
//
// Macros: the Tile parameters of X and Y, READS_Y (beta is not 0), PRODUCT (one of the two
// structs below), and tall_tile.cuh's.

#include "tall_tile.cuh"

using XTile = Tile<X_WIDTH, X_LAYOUT, X_VECTOR>;
using YTile = Tile<Y_WIDTH, Y_LAYOUT, Y_VECTOR>;

constexpr int P = XTile::REAL_WIDTH, Q = YTile::REAL_WIDTH;

struct Job {
    Tall x, y;
    long long rows;
    const Real* s;
    long long s_down, s_across;  // in elements
    Scalar alpha, beta;
    int conjugate_x, conjugate_s;
};

struct Shared {
    XTile x[STAGES];
    YTile y[READS_Y ? STAGES : 1];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

// S as the real P x Q matrix that acts on X's real columns, and 0 outside it.
__device__ double real_s(const Job& job, int row, int column) {
    if (row >= P || column >= Q) return 0;
    const Real* const s = job.s + (row / PARTS * job.s_down + column / PARTS * job.s_across) * PARTS;
    if (PARTS == 1) return s[0];
    const double re = s[0], im = job.conjugate_s ? -s[1] : s[1];
    if (row % 2 == 0) return column % 2 ? im : re;
    return (job.conjugate_x ? -1 : 1) * (column % 2 ? re : -im);
}

// Puts alpha (first, second) + beta Y into real columns `column` and `column + 1` of Y.
__device__ void update_pair(const Job& job, YTile& y, int row, int column, double first,
                            double second) {
    if (column >= Q) return;
    const bool both = Q % 2 == 0 || column + 1 < Q;
    const auto times = [](Scalar factor, double first, double second) -> Scalar {
        if (PARTS == 2) return multiply(factor, {first, second});
        return {factor.re * first, factor.re * second};
    };
    Scalar result = times(job.alpha, first, second);
    if (READS_Y) {
        const Scalar old = times(job.beta, y.at(row, column), both ? y.at(row, column + 1) : 0);
        result = {result.re + old.re, result.im + old.im};
    }
    y.at(row, column) = result.re;
    if (both) y.at(row, column + 1) = result.im;
}

// A warp takes 16 rows at a time, with S spread over its registers.
struct TensorProduct {
    static constexpr int P_TILES = divide_up(P, 4), Q_TILES = divide_up(Q, 8);
    static_assert(TILE_ROWS % (16 * WARPS) == 0);

    const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    double s[P_TILES][Q_TILES];

    __device__ explicit TensorProduct(const Job& job) {
#pragma unroll
        for (int k = 0; k < P_TILES; ++k) {
#pragma unroll
            for (int j = 0; j < Q_TILES; ++j) s[k][j] = real_s(job, 4 * k + t, 8 * j + g);
        }
    }

    __device__ void apply(const Job& job, XTile& x, YTile& y) const {
#pragma unroll 2
        for (int step = 0; step < TILE_ROWS / (16 * WARPS); ++step) {
            // Taking every second row keeps bank conflicts low for odd and even widths alike.
            const int row = (step * WARPS + threadIdx.x / 32) * 16 + 2 * g;
            double even[Q_TILES][2] = {}, odd[Q_TILES][2] = {};
#pragma unroll
            for (int k = 0; k < P_TILES; ++k) {
                // Loading first and choosing afterwards keeps the warp in step.
                const bool inside = 4 * k + 3 < P || 4 * k + t < P;
                const int column = inside ? 4 * k + t : 0;
                const double first = x.at(row, column), second = x.at(row + 1, column);
                const double a0 = inside ? first : 0, a1 = inside ? second : 0;
#pragma unroll
                for (int j = 0; j < Q_TILES; ++j) mma_pair(even[j], odd[j], a0, a1, s[k][j]);
            }
#pragma unroll
            for (int j = 0; j < Q_TILES; ++j) {
                update_pair(job, y, row, 8 * j + 2 * t, even[j][0], even[j][1]);
                update_pair(job, y, row + 1, 8 * j + 2 * t, odd[j][0], odd[j][1]);
            }
            __syncwarp();
        }
    }
};

// A thread takes a row. For a tiny S, the tensor cores would mostly multiply padding.
struct RowProduct {
    double s[P][Q + 1];

    __device__ explicit RowProduct(const Job& job) {
#pragma unroll
        for (int k = 0; k < P; ++k) {
#pragma unroll
            for (int j = 0; j <= Q; ++j) s[k][j] = real_s(job, k, j);
        }
    }

    __device__ void apply(const Job& job, XTile& x, YTile& y) const {
#pragma unroll 2
        for (int row = threadIdx.x; row < TILE_ROWS; row += THREADS) {
            double sums[Q + 1] = {};
#pragma unroll
            for (int k = 0; k < P; ++k) {
                const double value = x.at(row, k);
#pragma unroll
                for (int j = 0; j < Q; ++j) sums[j] += value * s[k][j];
            }
#pragma unroll
            for (int j = 0; j < Q; j += 2) update_pair(job, y, row, j, sums[j], sums[j + 1]);
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) apply(const Job job) {
    Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
    Pipeline tiles(job.rows, [&](int stage, long long row) {
        shared.x[stage].load(job.x, row, job.rows);
        if (READS_Y) shared.y[stage].load(job.y, row, job.rows);
    });
    const PRODUCT product(job);
    tiles.drain([&](int stage, long long row) {
        YTile& y = shared.y[READS_Y ? stage : 0];
        product.apply(job, shared.x[stage], y);
        __syncthreads();
        y.store(job.y, row, job.rows);
    });
}
