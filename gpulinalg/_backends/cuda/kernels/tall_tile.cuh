// A tile of a tall matrix in shared memory.
//
// Tiles move between global and shared memory in whole coalesced runs, whatever the layout. The
// arithmetic then sees one thing: a real matrix, in which a complex column is two real ones.
//
// Macros: REAL, PARTS (1, or 2 for complex), TILE_ROWS and THREADS.
#pragma once

#include "hardware.cuh"

using Real = REAL;
constexpr int WARPS = THREADS / 32;
constexpr unsigned SECTOR = 32 / sizeof(Real);  // the reals in memory's smallest unit
constexpr unsigned WIDEST_ACCESS = 16 / sizeof(Real);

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

// WIDTH counts elements, and VECTOR the reals in one access. RAGGED runs may start inside a sector.
// Half a warp reads 4 neighbouring columns of 4 rows that are SPACING apart, and the tile is laid
// out to spread those over all banks.
template <int WIDTH, Layout LAYOUT, int VECTOR, bool RAGGED, int SPACING>
class alignas(128) Tile {
   public:
    static constexpr int REAL_WIDTH = WIDTH * PARTS;

    __device__ Real& at(unsigned row, unsigned column) {
        if (LAYOUT == COLUMNS) return *in_run(column / PARTS, row * PARTS + column % PARTS);
        return values[(row * REAL_WIDTH + column) ^ swizzle(row / SPACING)];
    }

    // Starts the copies. Rows past the matrix's end become zeros.
    __device__ void load(Tall matrix, long long first_row, long long rows) {
        if (first_row + TILE_ROWS > rows) {
            for_each_real(matrix, first_row, rows, [&](Place place, bool inside) {
                *in_run(place) = inside ? *place.global : Real(0);
            });
            return;
        }
        // Ragged runs go through L1, or the two halves of a sector would each fetch it.
        for_each_vector<VECTOR>(matrix, first_row, [&](Place place) {
            copy_async<VECTOR * sizeof(Real), RAGGED>(in_run(place), place.global);
        });
    }

    __device__ void store(Tall matrix, long long first_row, long long rows) {
        if (first_row + TILE_ROWS > rows) {
            for_each_real(matrix, first_row, rows, [&](Place place, bool inside) {
                if (inside) *place.global = *in_run(place);
            });
            return;
        }
        for_each_vector<VECTOR>(matrix, first_row, [&](Place place) {
            *reinterpret_cast<Vector<VECTOR>*>(place.global) =
                *reinterpret_cast<Vector<VECTOR>*>(in_run(place));
        });
    }

    // For ragged columns, where sectors that two blocks each half write are slow. Tiles overlap by
    // a sector's rows, and each column is stored from its own first sector boundary.
    __device__ void store_whole_sectors(Tall matrix, long long first_row, long long rows) {
        constexpr unsigned STORED = RUN_LENGTH - SECTOR;
        const auto lead = [](Place place) {
            const auto start = reinterpret_cast<unsigned long long>(place.global - place.offset);
            return unsigned(0 - start) % 32 / unsigned(sizeof(Real));
        };
        if (first_row == 0 || first_row + TILE_ROWS > rows) {
            for_each_real(matrix, first_row, rows, [&](Place place, bool inside) {
                const bool mine = place.offset < lead(place) ? first_row == 0
                                                             : place.offset - lead(place) < STORED;
                if (inside && mine) *place.global = *in_run(place);
            });
            return;
        }
        for_each_vector<WIDEST_ACCESS>(matrix, first_row, [&](Place place) {
            if (place.offset >= STORED) return;
            const unsigned shift = lead(place);
            Vector<WIDEST_ACCESS> vector;
#pragma unroll
            for (unsigned i = 0; i < WIDEST_ACCESS; i += VECTOR) {
                reinterpret_cast<Vector<VECTOR>&>(vector.values[i]) =
                    *reinterpret_cast<Vector<VECTOR>*>(in_run(place.run, place.offset + shift + i));
            }
            *reinterpret_cast<Vector<WIDEST_ACCESS>*>(place.global + shift) = vector;
        });
    }

   private:
    static constexpr int RUNS = LAYOUT == FLAT ? 1 : LAYOUT == ROWS ? TILE_ROWS : WIDTH;
    static constexpr unsigned RUN_LENGTH = TILE_ROWS * REAL_WIDTH / RUNS;
    static constexpr unsigned GROUP = LAYOUT == COLUMNS ? RUN_LENGTH : SPACING * REAL_WIDTH;
    static_assert(RUN_LENGTH % VECTOR == 0);

    Real values[TILE_ROWS * REAL_WIDTH];

    struct Place {
        unsigned run, offset;
        Real* global;
    };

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

    __device__ Real* in_run(Place place) { return in_run(place.run, place.offset); }

    static __device__ Real* corner(Tall matrix, long long row) {
        return matrix.data + row * (LAYOUT == COLUMNS ? PARTS : matrix.ld);
    }

    template <int REALS, typename Action>
    static __device__ void for_each_vector(Tall matrix, long long first_row, Action action) {
        constexpr unsigned PER_RUN = RUN_LENGTH / REALS, COUNT = RUNS * PER_RUN;
        // If one divides the other, a thread's place splits into its own part and a constant.
        constexpr bool SPLITS = RUNS == 1 || THREADS % PER_RUN == 0 || PER_RUN % THREADS == 0;
        Real* const global = corner(matrix, first_row);
        // Dozens of addresses kept from tile to tile would cost more registers than they save time.
        const long long ld = opaque(matrix.ld);
#pragma unroll
        for (unsigned first = 0; first < COUNT; first += THREADS) {
            if (first + THREADS > COUNT && first + threadIdx.x >= COUNT) break;
            const unsigned fixed = SPLITS ? first : 0, own = threadIdx.x + first - fixed;
            const unsigned own_run = RUNS == 1 ? 0 : own / PER_RUN;
            const unsigned own_offset = (own - own_run * PER_RUN) * REALS;
            const unsigned run = fixed / PER_RUN, offset = fixed % PER_RUN * REALS;
            action({own_run + run, own_offset + offset,
                    global + (own_run * ld + own_offset) + (run * ld + offset)});
        }
    }

    // The slow way, for a tile at an end. `action` also learns whether the row is in the matrix.
    template <typename Action>
    static __device__ void for_each_real(Tall matrix, long long first_row, long long rows,
                                         Action action) {
        Real* const global = corner(matrix, first_row);
#pragma unroll 4
        for (unsigned index = threadIdx.x; index < RUNS * RUN_LENGTH; index += THREADS) {
            const unsigned run = index / RUN_LENGTH, offset = index % RUN_LENGTH;
            const unsigned row = LAYOUT == COLUMNS ? offset / PARTS : index / REAL_WIDTH;
            action({run, offset, global + run * matrix.ld + offset}, first_row + row < rows);
        }
    }
};
