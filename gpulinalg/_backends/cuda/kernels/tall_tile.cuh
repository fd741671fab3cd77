// A tile of a tall matrix in shared memory, and the pipeline that streams tiles through a block.
//
// Tiles move between global and shared memory in whole coalesced runs, whatever the layout. The
// arithmetic then sees one thing: a real matrix, in which a complex column is two real ones.
//
// Macros: REAL, PARTS (1, or 2 for complex), TILE_ROWS, STAGES, THREADS, SHARED_BYTES.
#pragma once

#include "hardware.cuh"

using Real = REAL;
constexpr int WARPS = THREADS / 32;

__device__ constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }

enum Layout {
    FLAT,     // rows that follow one another with no gap: the tile is a single run
    ROWS,     // a run for each row
    COLUMNS,  // a run for each column
};

struct Tall {
    Real* data;
    long long ld;  // reals from one run to the next
};

struct Scalar {
    double re, im;
};

__device__ inline Scalar multiply(Scalar a, Scalar b) {
    if (PARTS == 1) return {a.re * b.re, 0};
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// WIDTH counts elements, and VECTOR the reals in one access.
template <int WIDTH, Layout LAYOUT, int VECTOR>
struct alignas(128) Tile {
    static constexpr int REAL_WIDTH = WIDTH * PARTS;
    static constexpr int RUNS = LAYOUT == FLAT ? 1 : LAYOUT == ROWS ? TILE_ROWS : WIDTH;
    static constexpr int RUN_LENGTH = TILE_ROWS * REAL_WIDTH / RUNS;
    static_assert(RUN_LENGTH % VECTOR == 0);

    struct alignas(VECTOR * sizeof(Real)) Vector {
        Real values[VECTOR];
    };

    Real values[TILE_ROWS * REAL_WIDTH];

    __device__ Real& at(unsigned row, unsigned column) {
        if (LAYOUT != COLUMNS) return *swizzled(row * REAL_WIDTH + column, row / 2);
        return *swizzled((column / PARTS * TILE_ROWS + row) * PARTS + column % PARTS, column / PARTS);
    }

    // Rows past the matrix's end become zeros.
    __device__ void load(Tall matrix, long long first_row, long long rows) {
        if (first_row + TILE_ROWS <= rows) {
            for_each_vector(matrix, first_row, [](Real* shared, Real* global) {
                copy_async<sizeof(Vector)>(shared, global);
            });
        } else {
            for_each_real(matrix, first_row, rows, [](Real* shared, Real* global, bool inside) {
                *shared = inside ? *global : Real(0);
            });
        }
    }

    __device__ void store(Tall matrix, long long first_row, long long rows) {
        if (first_row + TILE_ROWS <= rows) {
            for_each_vector(matrix, first_row, [](Real* shared, Real* global) {
                *reinterpret_cast<Vector*>(global) = *reinterpret_cast<Vector*>(shared);
            });
        } else {
            for_each_real(matrix, first_row, rows, [](Real* shared, Real* global, bool inside) {
                if (inside) *global = *shared;
            });
        }
    }

   private:
    // A warp reads several columns, or several pairs of rows, at once: call each a group.
    static constexpr unsigned GROUP = LAYOUT == COLUMNS ? RUN_LENGTH : 2 * REAL_WIDTH;
    static constexpr unsigned SECTOR = 32 / sizeof(Real);

    // Groups of whole 128-byte lines would all start in one bank, so each permutes the sectors of
    // its lines differently. Padding would also do, but slows asynchronous copies by a tenth.
    __device__ Real* swizzled(unsigned index, unsigned group) {
        if (GROUP % (4 * SECTOR)) return values + index;
        return values + (index ^ (group % 2 * 2 + group / 2 % 2) * SECTOR);
    }

    __device__ Real* in_run_order(unsigned index) { return swizzled(index, index / GROUP); }

    static __device__ Real* corner(Tall matrix, long long row) {
        return matrix.data + row * (LAYOUT == COLUMNS ? PARTS : matrix.ld);
    }

    template <typename Action>
    __device__ void for_each_vector(Tall matrix, long long first_row, Action action) {
        constexpr unsigned PER_RUN = RUN_LENGTH / VECTOR, COUNT = RUNS * PER_RUN;
        Real* const global = corner(matrix, first_row);
#pragma unroll
        for (unsigned first = 0; first < COUNT; first += THREADS) {
            const unsigned index = first + threadIdx.x;
            if (first + THREADS > COUNT && index >= COUNT) break;
            const unsigned run = RUNS == 1 ? 0 : index / PER_RUN;
            const unsigned offset = (index - run * PER_RUN) * VECTOR;
            action(in_run_order(index * VECTOR), global + run * matrix.ld + offset);
        }
    }

    template <typename Action>
    __device__ void for_each_real(Tall matrix, long long first_row, long long rows, Action action) {
        Real* const global = corner(matrix, first_row);
#pragma unroll 4
        for (unsigned index = threadIdx.x; index < RUNS * RUN_LENGTH; index += THREADS) {
            const unsigned run = index / RUN_LENGTH, offset = index % RUN_LENGTH;
            const unsigned row = LAYOUT == COLUMNS ? offset / PARTS : index / REAL_WIDTH;
            action(in_run_order(index), global + run * matrix.ld + offset, first_row + row < rows);
        }
    }
};

// Streams this block's tiles through STAGES buffers, in a fixed order, so sums repeat bit for bit.
// load(stage, first_row) starts the copies of one tile. The first ones start on construction.
template <typename Load>
struct Pipeline {
    const long long rows;
    const Load load;
    long long next_row = (long long)blockIdx.x * TILE_ROWS;

    __device__ Pipeline(long long rows, Load load) : rows(rows), load(load) {
#pragma unroll 1
        for (int stage = 0; stage < STAGES; ++stage) refill(stage);
    }

    // Calls use(stage, first_row) on each tile once it has arrived.
    template <typename Use>
    __device__ void drain(Use use) {
        int stage = 0;
#pragma unroll 1
        for (long long row = (long long)blockIdx.x * TILE_ROWS; row < rows; row += step()) {
            await_copy_groups<STAGES - 1>();
            __syncthreads();
            use(stage, row);
            __syncthreads();
            refill(stage);
            stage = stage + 1 == STAGES ? 0 : stage + 1;
        }
    }

   private:
    static __device__ long long step() { return (long long)gridDim.x * TILE_ROWS; }

    __device__ void refill(int stage) {
        if (next_row < rows) load(stage, next_row);
        close_copy_group();
        next_row += step();
    }
};
