// Y = alpha X S + beta Y (gemm) for tall, skinny X and Y and a small S. X and S may be conjugated.
//
// There is one block for each tile of TILE_ROWS rows, since many short blocks keep the memory
// system busier than a few long ones. The block copies its tile to shared memory, multiplies it by
// an S that is held in registers, and copies the result out. Either each warp takes 16 rows at a
// time on the tensor cores (TensorProduct), or each thread takes one row (RowProduct).
//
// Macros: the Tile parameters of X and Y, READS_Y (beta is not 0), PRODUCT (one of the two structs
// below), COLUMN_WARPS, SHARES_TILE, PREFETCH_AHEAD (in rows), STREAMS_Y, MIN_BLOCKS, SHARED_BYTES,
// and those of tall_tile.cuh.

#include "tall_tile.cuh"

// How far apart the rows are that a warp takes at once, for the fewest bank conflicts.
constexpr int COLUMN_MAJOR = (X_LAYOUT == COLUMNS) + (Y_LAYOUT == COLUMNS);
constexpr int SPACING = 4 >> COLUMN_MAJOR;

using XTile = Tile<X_WIDTH, X_LAYOUT, X_VECTOR, X_RAGGED, SPACING>;
using YTile = Tile<Y_WIDTH, Y_LAYOUT, Y_VECTOR, Y_RAGGED, SPACING>;

constexpr int P = XTile::REAL_WIDTH, Q = YTile::REAL_WIDTH;

struct Parameters {
    Tall x, y;
    long long rows;
    const Real* s;
    long long s_down, s_across;  // in elements
    Scalar alpha, beta;
    int conjugate_x, conjugate_s;
};

#if SHARES_TILE
// Two column-major tiles keep each row in the same places, so results can replace their inputs.
static_assert(COLUMN_MAJOR == 2 && !READS_Y);
union Shared {
#else
struct Shared {
#endif
    XTile x;
    YTile y;
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

// S as the real P x Q matrix that acts on X's real columns, and 0 outside it.
__device__ double real_s(const Parameters& params, int row, int column) {
    // Free of branches, so that a thread's loads are all in flight together.
    const int i = min(row, P - 1) / PARTS, j = min(column, Q - 1) / PARTS;
    const bool imaginary = PARTS == 2 && row % 2 != column % 2;
    const double value = params.s[(i * params.s_down + j * params.s_across) * PARTS + imaginary];
    // An imaginary row of X meets -Im S for the real part, and Re S for the imaginary part.
    const bool imaginary_row = PARTS == 2 && row % 2;
    const bool flipped_by_x = imaginary_row && imaginary != bool(params.conjugate_x);
    const bool negate = flipped_by_x != (imaginary && params.conjugate_s);
    return row >= P || column >= Q ? 0 : negate ? -value : value;
}

// Puts alpha `product` + beta Y into the element of Y that starts at real column `column + known`.
__device__ void update(const Parameters& params, YTile& y, int row, int column, int known,
                       Scalar product) {
    if (column + known >= Q) return;
    Vector<PARTS>& place = reinterpret_cast<Vector<PARTS>&>(y.at(row, column, known));
    Scalar result = multiply(params.alpha, product);
    Vector<PARTS> element;
    if (READS_Y) {
        element = place;
        const Scalar old = multiply(params.beta, {element.values[0], element.values[PARTS - 1]});
        result = {result.re + old.re, result.im + old.im};
    }
    element.values[PARTS - 1] = result.im;
    element.values[0] = result.re;
    place = element;
}

// A warp takes 16 rows at a time, with its columns of S spread over its registers. A wide S is
// split among COLUMN_WARPS warps, which leaves registers for more blocks and starts them sooner.
struct TensorProduct {
    static constexpr int P_TILES = divide_up(P, 4), Q_TILES = divide_up(Q, 8 * COLUMN_WARPS);
    static constexpr int ROW_WARPS = WARPS / COLUMN_WARPS;
    static_assert(TILE_ROWS % (16 * ROW_WARPS) == 0);

    const unsigned warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
    const unsigned first_column = warp % COLUMN_WARPS * 8 * Q_TILES;
    double s[P_TILES][Q_TILES];

    // A lane gets results 2t and 2t + 1 of 8. They are one complex number, or else S is permuted
    // to make them columns t and t + 4, so that stores meet the banks as loads do.
    __device__ unsigned column_of(unsigned result) const {
        return first_column + (PARTS == 2 ? result : result / 2 + result % 2 * 4);
    }

    __device__ explicit TensorProduct(const Parameters& params) {
#pragma unroll
        for (int k = 0; k < P_TILES; ++k) {
#pragma unroll
            for (int j = 0; j < Q_TILES; ++j) {
                s[k][j] = real_s(params, 4 * k + t, column_of(g) + 8 * j);
            }
        }
    }

    __device__ void apply(const Parameters& params, XTile& x, YTile& y) const {
        const unsigned own_row = SPACING == 4 ? g % 4 * 4 + g / 4 * 2 : g * SPACING;
#pragma unroll 1
        for (int step = 0; step < TILE_ROWS / (16 * ROW_WARPS); ++step) {
            const unsigned row = (step * ROW_WARPS + warp / COLUMN_WARPS) * 16 + own_row;
            const unsigned rows[2] = {row, row + (SPACING == 1 ? 8 : 1)};
            double sums[2][Q_TILES][2] = {};
#pragma unroll
            for (int k = 0; k < P_TILES; ++k) {
                // Loading first and choosing afterwards keeps the warp from diverging.
                const bool inside = 4 * k + 3 < P || 4 * k + t < P;
                const double first = x.at(rows[0], inside ? t : 0, 4 * k);
                const double second = x.at(rows[1], inside ? t : 0, 4 * k);
                const double a0 = inside ? first : 0, a1 = inside ? second : 0;
#pragma unroll
                for (int j = 0; j < Q_TILES; ++j) mma_pair(sums[0][j], sums[1][j], a0, a1, s[k][j]);
            }
            if (SHARES_TILE) __syncthreads();  // Other warps are still reading these rows.
#pragma unroll
            for (int index = 0; index < 2 * Q_TILES; ++index) {
                const int half = index % 2, j = index / 2, column = column_of(2 * t);
                const double(&pair)[2] = sums[half][j];
                update(params, y, rows[half], column, 8 * j, {pair[0], pair[1]});
                if (PARTS == 1) update(params, y, rows[half], column, 8 * j + 4, {pair[1], 0});
            }
            __syncwarp();
        }
    }
};

// One thread for each row. For a tiny S, the tensor cores would mostly multiply padding.
struct RowProduct {
    double s[P][Q];

    __device__ explicit RowProduct(const Parameters& params) {
#pragma unroll
        for (int k = 0; k < P; ++k) {
#pragma unroll
            for (int j = 0; j < Q; ++j) s[k][j] = real_s(params, k, j);
        }
    }

    __device__ void apply(const Parameters& params, XTile& x, YTile& y) const {
#pragma unroll 2
        for (int row = threadIdx.x; row < TILE_ROWS; row += THREADS) {
            double sums[Q] = {};
#pragma unroll
            for (int k = 0; k < P; ++k) {
                const double value = x.at(row, k);
#pragma unroll
                for (int j = 0; j < Q; ++j) sums[j] += value * s[k][j];
            }
#pragma unroll
            for (int j = 0; j < Q; j += PARTS) {
                update(params, y, row, 0, j, {sums[j], sums[j + PARTS - 1]});
            }
        }
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS) apply(const Parameters params) {
    Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
    const long long row = (long long)blockIdx.x * TILE_ROWS;
    await_previous_kernel();
    let_next_kernel_start();
    shared.x.load(params.x, row, params.rows);
    if (READS_Y) shared.y.load(params.y, row, params.rows);
    close_copy_group();
    if (PREFETCH_AHEAD) shared.x.prefetch(params.x, row + PREFETCH_AHEAD, params.rows);
    const PRODUCT product(params);
    __syncthreads();  // Keeps the loads of S ahead of the wait, so that the two overlap.
    await_copy_groups<0>();
    __syncthreads();
    product.apply(params, shared.x, shared.y);
    __syncthreads();
    shared.y.store<STREAMS_Y>(params.y, row, params.rows);
}
