// What a finished panel of LU does to other columns: laswp, trsm and gemm, in double precision.
//
// A complex product is done as a real one of twice the depth and width. Its terms then come in the
// same order as in the substitution, so a repeated row cancels exactly.
#pragma once

#include "pivots.cuh"

constexpr int DEPTH = 32, PANEL = DEPTH / PARTS;  // a panel's real and whole columns
constexpr int TILE_ROWS = 16, TILE_COLUMNS = 8 / PARTS;
constexpr int MIN_WARPS = 8;

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warps() { return blockDim.x / 32; }
// The shuffle shows the compiler that a branch on this keeps the warp together.
__device__ inline int warp() { return __shfl_sync(WHOLE_WARP, int(threadIdx.x / 32), 0); }

// It has fewer than 2^31 elements.
struct ColumnMajor {
    Element* data;
    int rows;

    __device__ Element& at(int row, int column) const { return data[column * rows + row]; }
};

// The net effect of a panel's exchanges. Its row k came from sources[k], and the row that was there
// went to targets[k]. No other row has moved.
struct Moves {
    int sources[PANEL], targets[PANEL];
};

// Up to PANEL neighbouring columns.
struct Strip {
    int first, count;
};

// The panel's triangle of L.
struct Corner {
    Wide columns[PANEL][32];
};

// A strip's block of U, negated, as the real operand of the product.
struct Upper {
    double columns[DEPTH][DEPTH + 4];  // The padding spreads an operand of mma over all banks.

    __device__ void set(int row, int column, Wide u) {
        columns[PARTS * column][PARTS * row] = -u.re();
        if constexpr (PARTS == 2) {
            columns[2 * column][2 * row + 1] = u.im();
            columns[2 * column + 1][2 * row] = -u.im();
            columns[2 * column + 1][2 * row + 1] = -u.re();
        }
    }

    __device__ Element get(int row, int column) const {
        return Element::of(-columns[PARTS * column][PARTS * row],
                           columns[PARTS * column][PARTS * row + PARTS - 1]);
    }
};

// Lane k of each warp looks after the panel's row k.
struct FinishedPanel {
    ColumnMajor a;
    int top, width;  // The width is 0 if there is no such panel.
    int source, target;

    static __device__ FinishedPanel of(ColumnMajor a, int top, int width, const Moves& moves) {
        if (lane() >= width) return {a, top, width, -1, -1};
        // With this bound, a miscompiled panel fails its proof and does not fault the GPU.
        const auto bounded = [&](unsigned row) { return int(min(row, a.rows - 1u)); };
        return {a, top, width, bounded(moves.sources[lane()]), bounded(moves.targets[lane()])};
    }

    __device__ bool has_row() const { return lane() < width; }
    __device__ bool lowers_row() const { return target >= top + width; }

    // Exchanges the rows in some columns, which `count` warps share. This is warp `own` of them.
    __device__ void exchange(int first, int end, int own, int count) const {
        constexpr int AT_ONCE = 4;
#pragma unroll 1
        for (first += own * AT_ONCE; first < end; first += count * AT_ONCE) {
            Element raised[AT_ONCE] = {}, lowered[AT_ONCE] = {};
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j) {
                if (first + j < end && has_row()) raised[j] = a.at(source, first + j);
                if (first + j < end && lowers_row()) lowered[j] = a.at(top + lane(), first + j);
            }
            __syncwarp();
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j) {
                if (first + j < end && has_row()) a.at(top + lane(), first + j) = raised[j];
                if (first + j < end && lowers_row()) a.at(target, first + j) = lowered[j];
            }
        }
    }

    // A barrier must follow.
    __device__ void load(Corner& corner) const {
#pragma unroll
        for (int at = 0; at < PANEL / MIN_WARPS; ++at) {
            const int k = at * MIN_WARPS + warp() % MIN_WARPS;
            const bool is_in_l = k < lane() && has_row();
            corner.columns[k][lane()] =
                (is_in_l ? a.at(top + lane(), top + k) : Element::of(0)).as<double>();
        }
    }

    // Finds a strip's block of U by substitution. If asked, it also moves down the rows that U
    // will replace. A barrier must follow.
    __device__ void solve(Strip strip, const Corner& corner, Upper& upper, bool makes_room) const {
        constexpr int AT_ONCE = PANEL / MIN_WARPS;
        const int own = warp() * AT_ONCE;
        if (own >= PANEL) return;
        Element lowered[AT_ONCE] = {};
        Wide u[AT_ONCE];
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j) {
            const int column = strip.first + own + j;
            const bool exists = own + j < strip.count && has_row();
            u[j] = (exists ? a.at(source, column) : Element::of(0)).as<double>();
            if (exists && makes_room) lowered[j] = a.at(top + lane(), column);
        }
#pragma unroll 2
        for (int k = 0; k < PANEL; ++k) {
            const Wide l = corner.columns[k][lane()];
#pragma unroll
            for (int j = 0; j < AT_ONCE; ++j) {
                Wide solved = u[j];
#pragma unroll
                for (double& part : solved.parts) part = __shfl_sync(WHOLE_WARP, part, k);
                if (lane() > k) u[j] = u[j].less(l, solved);
            }
        }
        __syncwarp();
#pragma unroll
        for (int j = 0; j < AT_ONCE; ++j) {
            if (lane() < PANEL) upper.set(lane(), own + j, u[j]);
            if (makes_room && own + j < strip.count && lowers_row())
                a.at(target, strip.first + own + j) = lowered[j];
        }
    }

    __device__ void store(Strip strip, const Upper& upper) const {
#pragma unroll 1
        for (int column = warp(); column < strip.count; column += warps()) {
            if (has_row()) a.at(top + lane(), strip.first + column) = upper.get(lane(), column);
        }
    }

    // One warp subtracts L U from TILE_ROWS rows of a strip. Each row is read from origin(row), and
    // each result goes to put(row, column in the strip, element).
    template <typename Origin, typename Put>
    __device__ void subtract(Strip strip, const Upper& upper, int first_row, Origin origin,
                             Put put) const {
        constexpr int TILES = PANEL / TILE_COLUMNS, STEPS = DEPTH / 4, OWN = 2 / PARTS;
        const int g = lane() / 4, t = lane() % 4;
        const auto column = [&](int at) { return at / OWN * TILE_COLUMNS + OWN * t + at % OWN; };
        Real l[2][STEPS];
        double sums[TILES][2][2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            // Past the last row or column, that one is read again. It costs less than a branch.
            const int row = min(first_row + 8 * half + g, a.rows - 1), from = origin(row);
#pragma unroll
            for (int step = 0; step < STEPS; ++step) {
                const int k = (4 * step + t) / PARTS;
                l[half][step] = width ? a.at(row, top + k).parts[t % PARTS] : 0;
            }
#pragma unroll
            for (int at = 0; at < TILES * OWN; ++at) {
                const Element element = a.at(from, strip.first + min(column(at), strip.count - 1));
#pragma unroll
                for (int part = 0; part < PARTS; ++part)
                    sums[at / OWN][half][at % OWN + part] = element.parts[part];
            }
        }
        __syncwarp();  // This also keeps U from being held in registers for all tiles.
#pragma unroll
        for (int pair = 0; pair < TILES; pair += 2) {
            if (!width || pair * TILE_COLUMNS >= strip.count) break;
#pragma unroll
            for (int at = 0; at < 2 * STEPS; ++at) {
                const int step = at / 2, tile = pair + at % 2;
                mma_pair(sums[tile][0], sums[tile][1], l[0][step], l[1][step],
                         upper.columns[8 * tile + g][4 * step + t]);
            }
        }
#pragma unroll
        for (int half = 0; half < 2; ++half) {
#pragma unroll
            for (int at = 0; at < TILES * OWN; ++at) {
                const double* const sum = sums[at / OWN][half];
                put(first_row + 8 * half + g, column(at), Element::of(sum[at % OWN], sum[1]));
            }
        }
    }

    // One block brings a strip up to date, in place.
    __device__ void update(Strip strip, const Corner& corner, Upper& upper) const {
        solve(strip, corner, upper, true);
        __syncthreads();
        store(strip, upper);
        const int first = top + PANEL + warp() * TILE_ROWS;
#pragma unroll 1
        for (int tile = first; tile < a.rows; tile += warps() * TILE_ROWS) {
            subtract(strip, upper, tile, [](int row) { return row; },
                     [&](int row, int column, Element x) {
                         if (row < a.rows && column < strip.count)
                             a.at(row, strip.first + column) = x;
                     });
        }
        __syncthreads();
    }
};
