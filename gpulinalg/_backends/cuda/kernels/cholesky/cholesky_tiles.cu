// The Cholesky factors (potrf) of a batch of matrices in one launch, by the left-looking tiled
// algorithm. There is one block for each 32 x 32 tile of the lower triangle.
//
// The block of tile (i, j) subtracts the products of tiles (i, k) and (j, k), for each k < j, as
// soon as their blocks have finished. It does the same for the diagonal tile (j, j), called the
// corner, and factors its own copy of that. This is more arithmetic, but a column of tiles then
// waits for one other block, not two. Each warp updates 16 rows on the tensor cores.
//
// A block learns its tile from a ticket, drawn from an atomic counter when it starts. It waits only
// for lower tickets, so never for a block that cannot start.
//
// Macros: those of cholesky.cuh.

#include "cholesky.cuh"

constexpr int TILE = 32, THREADS = 128;

// The corner's rows and then the block's own, with real and imaginary parts apart for mma.
template <int LD>
struct Panel {
    double parts[PARTS][2 * TILE][LD];

    __device__ Wide get(int row, int column) const {
        return Wide::of(parts[0][row][column], parts[PARTS - 1][row][column]);
    }

    __device__ void set(int row, int column, Wide value) {
#pragma unroll
        for (int part = 0; part < PARTS; ++part) parts[part][row][column] = value.parts[part];
    }
};

struct Shared {
    Wide columns[TILE][TILE];
    union {
        Panel<TILE + 4> terms;  // spread over the banks for mma
        Panel<TILE + 1> rows;   // and for one thread on each row
    };
    unsigned ticket, ready;
};

// The tile that a ticket stands for.
struct Place {
    long long matrix;
    int i, j, height;             // in tiles
    volatile unsigned* finished;  // the number of finished tiles in each row of tiles

    // Tickets go column by column, each with its corner last. The matrices of a batch take turns.
    __device__ Place(const Parameters& params, unsigned ticket)
        : j(0), height((params.rows + TILE - 1) / TILE) {
        matrix = ticket % unsigned(params.count);
        int rest = ticket / unsigned(params.count);
        for (; rest >= height - j; ++j) rest -= height - j;
        i = rest + 1 == height - j ? j : j + 1 + rest;
        finished = params.counters + 1 + matrix * height;
    }

    __device__ int matrix_row(int panel_row) const {
        return (panel_row < TILE ? j : i) * TILE + panel_row % TILE;
    }
};

// Visits a thread's share of `ROWS` rows of a panel, in the order in which X lies in memory.
template <int ROWS, typename Action>
__device__ void for_each_element(const Parameters& params, Action action) {
    const bool by_rows = params.x.by_rows();
#pragma unroll
    for (int step = 0; step < ROWS * TILE / THREADS; ++step) {
        const int half = step * THREADS / (TILE * TILE) * TILE, first = step * 4 % TILE;
        const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
        // By columns, half a warp takes 4 x 4 elements, which lie in different banks.
        const int row = by_rows ? first + warp : 8 * warp + lane / 16 * 4 + lane % 4;
        action(step, half + row, by_rows ? lane : first + lane / 4 % 4);
    }
}

// What is left of A in a warp's 16 rows of the panel, as the fragments of mma.
struct Remainder {
    double sums[PARTS][2][TILE / 8][2];
    const int first_row = threadIdx.x / 32 * 16, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;

    template <typename Action>
    __device__ void for_each(Action action) {
#pragma unroll
        for (int index = 0; index < TILE / 2; ++index) {
            const int half = index / 8, group = index / 2 % 4, odd = index % 2;
            action(first_row + 8 * half + g, 8 * group + 2 * t + odd, sums[0][half][group][odd],
                   sums[PARTS - 1][half][group][odd]);
        }
    }

    __device__ void subtract(const Panel<TILE + 4>& terms) {
        auto &re = sums[0], &im = sums[PARTS - 1];
#pragma unroll
        for (int step = 0; step < TILE / 4; ++step) {
            const int k = 4 * step + t;
            const Wide a0 = terms.get(first_row + g, k).scaled(-1);
            const Wide a1 = terms.get(first_row + 8 + g, k).scaled(-1);
#pragma unroll
            for (int group = 0; group < TILE / 8; ++group) {
                const Wide b = terms.get(8 * group + g, k);
                mma_pair(re[0][group], re[1][group], a0.re(), a1.re(), b.re());
                if constexpr (PARTS == 2) {
                    mma_pair(im[0][group], im[1][group], a0.im(), a1.im(), b.re());
                    mma_pair(re[0][group], re[1][group], a0.im(), a1.im(), b.im());
                    mma_pair(im[0][group], im[1][group], a0.re(), a1.re(), -b.im());
                }
            }
        }
    }
};

// Waits until tile column k is finished in tile rows i and j. Returns how many columns are.
__device__ int await_terms(const Place& place, int k, Shared& shared) {
    if (threadIdx.x == 0) {
        int ready;
        do ready = min(int(place.finished[place.i]), int(place.finished[place.j]));
        while (ready <= k);
        __threadfence();
        shared.ready = ready;
    }
    __syncthreads();
    return shared.ready;
}

// A thread's share of a column of tiles, on its way from global memory.
struct Terms {
    static constexpr int STEPS = TILE * TILE / THREADS;  // in each of the two tiles
    Element values[2 * STEPS];

    __device__ void load(const Parameters& params, const Place& place, int k) {
        // Addresses kept from one column to the next would not fit the registers.
        const long long next =
            opaque(params.x.by_rows() ? params.x.down : params.x.across) * (TILE / STEPS);
        const Element* from = nullptr;
        for_each_element<2 * TILE>(params, [&](int step, int row, int column) {
            const int at = place.matrix_row(row);
            from = step % STEPS ? from + next : &params.x.at(place.matrix, at, k * TILE + column);
            values[step] = at < params.rows ? load_past_l1(from) : Element::of(0);
        });
    }

    __device__ void store(const Parameters& params, Shared& shared) const {
        __syncthreads();
        for_each_element<2 * TILE>(params, [&](int step, int row, int column) {
            shared.terms.set(row, column, values[step].as<double>());
        });
        __syncthreads();
    }
};

// Leaves the corner's factor in `columns`, and its diagonal and the block's own tile in `rows`.
// One warp factors the corner. Another solves the block's own tile, a group of columns behind it.
__device__ void factor_panel(const Parameters& params, const Place& place, Shared& shared) {
    constexpr int GROUP = 8;
    const int own = threadIdx.x;
    const bool factors = own < TILE, solves = own / TILE == 1 && place.i != place.j;
    Wide row[TILE];
    if (factors || solves) {
#pragma unroll
        for (int column = 0; column < TILE; ++column) row[column] = shared.rows.get(own, column);
    }
    double pivot = factors ? shared.rows.get(own, own).re() : 0;
#pragma unroll
    for (int first = 0; first <= TILE; first += GROUP) {
        if (factors && first < TILE) {
#pragma unroll
            for (int column = first; column < first + GROUP; ++column) {
                factor_column(row, pivot, shared.columns, column);
            }
        } else if (factors) {
            shared.rows.set(own, own, checked_root(params, pivot));
        } else if (solves && first > 0) {
#pragma unroll
            for (int column = first - GROUP; column < first; ++column) {
                row[column] = row[column].scaled(shared.columns[column][column].re());
                shared.rows.set(own, column, row[column]);
                eliminate(row, column, shared.columns[column]);
            }
        }
        __syncthreads();
    }
}

template <typename Value>
__device__ void store_tile(const Parameters& params, long long matrix, int i, int j, Value value) {
    for_each_element<TILE>(params, [&](int, int row, int column) {
        if (i * TILE + row >= params.rows || j * TILE + column >= params.n) return;
        params.x.at(matrix, i * TILE + row, j * TILE + column) =
            Wide(value(row, column)).as<Real>();
    });
}

extern "C" __global__ void __launch_bounds__(THREADS, 4 - PARTS) factor(const Parameters params) {
    Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
    if (threadIdx.x == 0) shared.ticket = atomicAdd(params.counters, 1);
    __syncthreads();
    const Place place(params, shared.ticket);
    const int i = place.i, j = place.j;

    Remainder remainder;
    remainder.for_each([&](int row, int column, double& re, double& im) {
        const Element given = params.a_at(place.matrix, place.matrix_row(row), j * TILE + column);
        im = given.conjugated(params.conjugate_a).im();
        re = given.re();
    });
    for (int k = 0; k < j;) {
        const int ready = await_terms(place, k, shared);
        Terms terms;
        terms.load(params, place, k);
        for (; k < ready; ++k) {
            terms.store(params, shared);
            if (k + 1 < ready) terms.load(params, place, k + 1);  // overlaps the arithmetic
            remainder.subtract(shared.terms);
        }
    }
    __syncthreads();
    remainder.for_each([&](int row, int column, double re, double im) {
        shared.rows.set(row, column, Wide::of(re, im));
    });
    __syncthreads();
    factor_panel(params, place, shared);

    if (i != j) {
        store_tile(params, place.matrix, i, j, [&](int row, int column) {
            return shared.rows.get(TILE + row, column);
        });
        __syncthreads();
        if (threadIdx.x == 0) {
            __threadfence();
            place.finished[i] = j + 1;
        }
        store_tile(params, place.matrix, j, i, [](int, int) { return Wide::of(0); });
        return;
    }
    // If A is X, the blocks below must first have read the corner.
    for (int below = j + 1 + threadIdx.x; below < place.height; below += THREADS) {
        while (place.finished[below] <= j) {}
    }
    __syncthreads();
    store_tile(params, place.matrix, j, j, [&](int row, int column) {
        if (column == row) return shared.rows.get(row, row);
        return column < row ? shared.columns[column][row] : Wide::of(0);
    });
}
