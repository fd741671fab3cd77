// Solves X A = alpha B (trsv, trsm) by blocked substitution, for a few rows and a triangle of any
// size. All arithmetic is in double precision.
//
// There is one block for each panel of 32 columns, with one warp for each row of X. It subtracts the
// terms of each later panel as soon as that panel's block has sent its part of X. Then it solves
// against its own corner, and sends the result.
//
// A block learns its panel from a ticket, drawn from an atomic counter when it starts. It waits only
// for lower tickets, so never for a block that cannot start.
//
// Macros: those of corner.cuh.

#include "corner.cuh"

struct Shared {
    Square corner, terms;
    Wide received[WARPS][PANEL];
    unsigned ticket;
};

// One row of X, on its way between blocks. A word that is not yet sent has all its bits set, so a
// value needs no flag and no fence.
struct Messages {
    double* words;

    __device__ void send(int column, Wide x) const {
        const double plain_nan = __hiloint2double(0x7ff80000, 0);
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            const double value = x.parts[part];
            store_for_other_blocks(&words[column * PARTS + part], is_sent(value) ? value : plain_nan);
        }
    }

    __device__ Wide receive(int column) const {
        Wide x;
        do {
#pragma unroll
            for (int part = 0; part < PARTS; ++part)
                x.parts[part] = load_from_other_block(&words[column * PARTS + part]);
        } while (!is_sent(x.re()) || !is_sent(x.im()));
        return x;
    }

    static __device__ bool is_sent(double word) { return __double2hiint(word) != -1; }
};

// Returns `rest`, less the terms that a later panel adds to this lane's column.
__device__ inline Wide less_terms(Wide rest, Shared& shared, Messages messages, int panel) {
    constexpr int SUMS = 4;  // so that each addition need not wait for the last
    const int lane = threadIdx.x % 32;
    Wide column[PANEL], sums[SUMS] = {rest};
    // Before the wait, since all that follows it holds up the next block.
#pragma unroll
    for (int k = 0; k < PANEL; ++k) column[k] = shared.terms.values[k][lane];
    Wide* const x = shared.received[threadIdx.x / 32];
    x[lane] = messages.receive(panel + lane);
    __syncwarp();
#pragma unroll
    for (int k = 0; k < PANEL; ++k) sums[k % SUMS] = sums[k % SUMS].less(x[k], column[k]);
    return sums[0].plus(sums[1]).plus(sums[2].plus(sums[3]));
}

extern "C" __global__ void __launch_bounds__(THREADS) solve(const Parameters params) {
    __shared__ Shared shared;
    if (gives_verdict(params)) return;
    // The counter is the first word of the messages, and so starts at -1.
    if (threadIdx.x == 0) shared.ticket = atomicAdd((unsigned*)params.messages, 1u) + 1;
    __syncthreads();
    const unsigned groups = (params.rows + WARPS - 1) / WARPS, chains = params.count * groups;
    const unsigned chain = shared.ticket % chains;
    const int last_panel = (params.n - 1) / PANEL * PANEL;
    const int own_panel = last_panel - shared.ticket / chains * PANEL;
    const int row = chain % groups * WARPS + threadIdx.x / 32, column = own_panel + threadIdx.x % 32;
    const Triangle a{params, chain / groups, params.n};
    const long long words_in_row = (last_panel + PANEL) * PARTS;
    const Messages messages{params.messages + 1 + (a.matrix * params.rows + row) * words_in_row};
    const bool has_row = row < params.rows, is_stored = has_row && column < params.n;

    SquareShare corner, terms;
    corner.load(a, own_panel, own_panel);
    if (own_panel < last_panel) terms.load(a, last_panel, own_panel);
    Wide rest[1] = {};
    if (is_stored) rest[0] = params.times_alpha(params.b.at(a.matrix, row, column)).as<double>();
    corner.store_corner(a, shared.corner);
    __syncthreads();

    for (int panel = last_panel; panel > own_panel; panel -= PANEL) {
        terms.store(a, shared.terms);
        __syncthreads();
        const bool is_last = panel - PANEL == own_panel;
        if (!is_last) terms.load(a, panel - PANEL, own_panel);  // overlaps the wait
        if (has_row) rest[0] = less_terms(rest[0], shared, messages, panel);
        if (!is_last) __syncthreads();
    }
    if (!has_row) return;
    solve_with_corner(shared.corner, rest);
    messages.send(column, rest[0]);
    if (is_stored) params.x.at(a.matrix, row, column) = rest[0].as<Real>();
}
