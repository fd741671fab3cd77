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

// WIDTH counts elements. PITCH (from run to run here) and VECTOR (in one access) count reals.
template <int WIDTH, Layout LAYOUT, int PITCH, int VECTOR>
struct alignas(16) Tile {
    static constexpr int REAL_WIDTH = WIDTH * PARTS;
    static constexpr int RUNS = LAYOUT == FLAT ? 1 : LAYOUT == ROWS ? TILE_ROWS : WIDTH;
    static constexpr int RUN_LENGTH = TILE_ROWS * REAL_WIDTH / RUNS;
    static_assert(RUN_LENGTH % VECTOR == 0 && PITCH % VECTOR == 0 && PITCH >= RUN_LENGTH);

    struct alignas(VECTOR * sizeof(Real)) Vector {
        Real values[VECTOR];
    };

    Real values[RUNS * PITCH];

    __device__ Real& at(int row, int column) {
        if (LAYOUT == COLUMNS) return values[column / PARTS * PITCH + row * PARTS + column % PARTS];
        return values[row * (LAYOUT == FLAT ? REAL_WIDTH : PITCH) + column];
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
            action(values + run * PITCH + offset, global + run * matrix.ld + offset);
        }
    }

    template <typename Action>
    __device__ void for_each_real(Tall matrix, long long first_row, long long rows, Action action) {
        Real* const global = corner(matrix, first_row);
#pragma unroll 4
        for (unsigned index = threadIdx.x; index < RUNS * RUN_LENGTH; index += THREADS) {
            const unsigned run = index / RUN_LENGTH, offset = index % RUN_LENGTH;
            const unsigned row = LAYOUT == COLUMNS ? offset / PARTS : index / REAL_WIDTH;
            action(values + run * PITCH + offset, global + run * matrix.ld + offset,
                   first_row + row < rows);
        }
    }
};

// Calls use(stage, first_row) for each of this block's tiles, while the load(stage, first_row) of
// the next STAGES - 1 is in flight. The order is fixed, so sums repeat bit for bit.
template <typename Load, typename Use>
__device__ void stream_tiles(long long rows, Load load, Use use) {
    const long long step = (long long)gridDim.x * TILE_ROWS;
    const long long first = (long long)blockIdx.x * TILE_ROWS;
    int stage = 0;
#pragma unroll 1
    for (long long row = first - (STAGES - 1) * step; row < rows; row += step) {
        const long long ahead = row + (STAGES - 1) * step;
        if (ahead < rows) load(stage, ahead);
        close_copy_group();
        stage = stage + 1 == STAGES ? 0 : stage + 1;
        if (row < first) continue;
        await_copy_groups<STAGES - 1>();
        __syncthreads();
        use(stage, row);
        __syncthreads();
    }
}
