// A tile of a tall matrix in shared memory.
//
// A run is a piece of a tile that is contiguous in global memory. Tiles move between global and
// shared memory in whole coalesced runs, whatever the layout. The arithmetic then always sees a
// real matrix, in which a complex column is two real ones.
//
// Macros: REAL, PARTS (1, or 2 for complex), TILE_ROWS and THREADS.
#pragma once

#include "hardware.cuh"

using Real = REAL;
constexpr int WARPS = THREADS / 32;
constexpr unsigned SECTOR = 32 / sizeof(Real);  // the reals in memory's smallest unit
constexpr int PREFETCH_ROWS = 256;              // at a time, so that memory sees long runs

__device__ constexpr int divide_up(int a, int b) { return (a + b - 1) / b; }

enum Layout {
    FLAT,     // rows that follow one another with no gap: the tile is a single run
    ROWS,     // a run for each row
    COLUMNS,  // a run for each column
};

struct Tall {
    Real* data;
    long long ld;  // reals from one row to the next, or from one column to the next for COLUMNS
};

struct Scalar {
    double re, im;
};

__device__ inline Scalar multiply(Scalar a, Scalar b) {
    if (PARTS == 1) return {a.re * b.re, 0};
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <int COUNT>
struct alignas(COUNT * sizeof(Real)) Vector {
    Real values[COUNT];
};

// WIDTH counts elements, and VECTOR the reals in one access. RAGGED means that a run may start
// inside a burst, the 64 bytes that the GPU reads from its memory at once.
// Half a warp reads 4 neighbouring columns of 4 rows that are SPACING apart, and the tile is laid
// out to spread those over all banks.
template <int WIDTH, Layout LAYOUT, int VECTOR, bool RAGGED, int SPACING>
class alignas(128) Tile {
   public:
    static constexpr int REAL_WIDTH = WIDTH * PARTS;

    // The column is `column + known`. The part that is known at compile time costs no arithmetic.
    __device__ Real& at(unsigned row, unsigned column, unsigned known = 0) {
        if (LAYOUT != COLUMNS) {
            return values[(row * REAL_WIDTH + column + known) ^ swizzle(row / SPACING)];
        }
        const unsigned near = column + known % (4 * PARTS);  // The swizzle repeats every 4 runs.
        const unsigned far = known - known % (4 * PARTS);
        return in_run(near / PARTS, row * PARTS + near % PARTS)[far * TILE_ROWS];
    }

    // Starts the copies. Rows past the matrix's end become zeros.
    __device__ void load(Tall matrix, long long first_row, long long rows) {
        if (first_row + TILE_ROWS <= rows) {
            for_each_vector(matrix, first_row, [](Real* shared, Real* global) {
                copy_async<VECTOR * sizeof(Real), FETCH>(shared, global);
            });
        } else {
            for_each_real(matrix, first_row, rows, [](Real* shared, Real* global, bool inside) {
                *shared = inside ? *global : Real(0);
            });
        }
    }

    // Asks L2 for a later block's rows, which puts more in flight than shared memory could hold.
    static __device__ void prefetch(Tall matrix, long long first_row, long long rows) {
        constexpr int TILES = divide_up(PREFETCH_ROWS, TILE_ROWS);
        const bool ours = first_row / TILE_ROWS % TILES == 0 && threadIdx.x < RUNS;
        if (LAYOUT == ROWS || !ours || first_row + TILES * TILE_ROWS > rows) return;
        const Real* const run = corner(matrix, first_row) + threadIdx.x * matrix.ld;
        prefetch_lines<TILES * RUN_LENGTH * sizeof(Real)>(run);
    }

    template <bool STREAMING>
    __device__ void store(Tall matrix, long long first_row, long long rows) {
        if (first_row + TILE_ROWS <= rows) {
            for_each_vector(matrix, first_row, [](Real* shared, Real* global) {
                auto* const target = reinterpret_cast<Vector<VECTOR>*>(global);
                const auto* const source = reinterpret_cast<Vector<VECTOR>*>(shared);
                if constexpr (STREAMING) {
                    store_streaming(target, source);
                } else {
                    *target = *source;
                }
            });
        } else {
            for_each_real(matrix, first_row, rows, [](Real* shared, Real* global, bool inside) {
                if (inside) *global = *shared;
            });
        }
    }

   private:
    static constexpr int RUNS = LAYOUT == FLAT ? 1 : LAYOUT == ROWS ? TILE_ROWS : WIDTH;
    static constexpr unsigned RUN_LENGTH = TILE_ROWS * REAL_WIDTH / RUNS;
    static constexpr unsigned GROUP = LAYOUT == COLUMNS ? RUN_LENGTH : SPACING * REAL_WIDTH;
    static_assert(RUN_LENGTH % VECTOR == 0);
    // Copies that bypass L1 would fetch a burst twice if a ragged run splits it. The next tile
    // wants the rest of a 128-byte line, unless the rows are slices of wider ones.
    static constexpr Fetch FETCH = !RAGGED && VECTOR * sizeof(Real) == 16 ? PAST_L1
                                   : LAYOUT == ROWS                       ? THROUGH_L1
                                                                          : WHOLE_LINES;

    Real values[TILE_ROWS * REAL_WIDTH];

    // A group is a column, or SPACING rows. Groups of whole or half 128-byte lines would meet in
    // the same banks, so each permutes the sectors of its lines. Padding would also do, but slows
    // asynchronous copies by a tenth.
    static __device__ unsigned swizzle(unsigned group) {
        if (GROUP % (4 * SECTOR) == 0) return (group % 2 * 2 + group / 2 % 2) * SECTOR;
        return GROUP % (2 * SECTOR) == 0 ? group / 2 % 2 * SECTOR : 0;
    }

    __device__ Real* in_run(unsigned run, unsigned offset) {
        if (LAYOUT == COLUMNS) return values + run * RUN_LENGTH + (offset ^ swizzle(run));
        const unsigned index = run * RUN_LENGTH + offset;
        return values + (index ^ swizzle(index / GROUP));
    }

    static __device__ Real* corner(Tall matrix, long long row) {
        return matrix.data + row * (LAYOUT == COLUMNS ? PARTS : matrix.ld);
    }

    template <typename Action>
    __device__ void for_each_vector(Tall matrix, long long first_row, Action action) {
        constexpr unsigned PER_RUN = RUN_LENGTH / VECTOR;
        Real* const global = corner(matrix, first_row);
        // Dozens of addresses kept from tile to tile would cost more registers than they save time.
        const long long ld = opaque(matrix.ld);
        if constexpr (LAYOUT == COLUMNS) {
            // A warp takes whole columns with one swizzle, so each address is one addition.
            static_assert(WARPS % 4 == 0 && PER_RUN % 32 == 0);
            const unsigned run = threadIdx.x / 32, offset = threadIdx.x % 32 * VECTOR;
            Real* const shared = in_run(run, offset);
            Real* column = global + run * ld + offset;
#pragma unroll
            for (unsigned first = 0; first < RUNS; first += WARPS, column += WARPS * ld) {
                if (first + WARPS > RUNS && first + run >= RUNS) break;
#pragma unroll
                for (unsigned down = 0; down < RUN_LENGTH; down += 32 * VECTOR) {
                    action(shared + first * RUN_LENGTH + down, column + down);
                }
            }
        } else {
#pragma unroll
            for (unsigned first = 0; first < RUNS * PER_RUN; first += THREADS) {
                const unsigned index = first + threadIdx.x;
                if (first + THREADS > RUNS * PER_RUN && index >= RUNS * PER_RUN) break;
                const unsigned run = RUNS == 1 ? 0 : index / PER_RUN;
                const unsigned offset = (index - run * PER_RUN) * VECTOR;
                action(in_run(run, offset), global + run * ld + offset);
            }
        }
    }

    // The slow way, for the last tile. `action` also learns whether the row is in the matrix.
    template <typename Action>
    __device__ void for_each_real(Tall matrix, long long first_row, long long rows, Action action) {
        Real* const global = corner(matrix, first_row);
#pragma unroll 4
        for (unsigned index = threadIdx.x; index < RUNS * RUN_LENGTH; index += THREADS) {
            const unsigned run = index / RUN_LENGTH, offset = index % RUN_LENGTH;
            const unsigned row = LAYOUT == COLUMNS ? offset / PARTS : index / REAL_WIDTH;
            action(in_run(run, offset), global + run * matrix.ld + offset, first_row + row < rows);
        }
    }
};
