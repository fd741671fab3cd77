// One step of right-looking LU with partial pivoting (getrf), with a look-ahead of one panel.
//
// The last launch has finished a panel. One cluster of blocks applies that to the next panel alone,
// and then factors it. Meanwhile the other blocks apply it to all the remaining columns. Only the
// blocks of a cluster ever wait for each other.
//
// Macros: those of team.cuh.

#include "cluster_panel.cuh"

struct Parameters {
    Element* a;         // a stack
    long long* pivots;  // LAPACK's, counted from 1
    Moves* moves;       // two for each matrix, which the panels use in turn
    int count, rows, columns;
    int reach;               // Columns from here on only have their rows exchanged.
    int start;               // of the new panel
    int finished, width;     // the pivots of the two panels. One of them may have none.
    int cluster, rows_each;  // the blocks of each new panel, which come first, and their rows
    int updaters, share;     // further blocks for each matrix, and their columns
};

struct Shared {
    Upper upper;
    PanelRoom room;
};
static_assert(sizeof(Shared) <= 160 << 10);

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) step(const Parameters params) {
    Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
    const int start = params.start, top = start - PANEL, turn = start / PANEL % 2;
    const int updater = int(blockIdx.x) - (params.width ? params.count * params.cluster : 0);
    const int matrix = updater < 0 ? blockIdx.x / params.cluster : updater / params.updaters;
    if (matrix >= params.count) return;  // The grid is rounded up to whole clusters.
    const bool has_messages = updater < 0 && params.cluster > 1;
    if (has_messages) {
        if (threadIdx.x < 2) shared.room.arrivals[threadIdx.x].set_up();
        open_cluster();
    }
    await_previous_kernel();
    let_next_kernel_start();

    const ColumnMajor a{params.a + 1LL * matrix * params.rows * params.columns, params.rows};
    Moves* const moves = params.moves + 2 * matrix;
    const FinishedPanel before = FinishedPanel::of(a, top, params.finished, moves[1 - turn]);
    before.load(shared.room.corner);
    __syncthreads();
    if (updater < 0) {
        const Strip strip{start, min(PANEL, params.reach - start)};
        const int blocks = params.cluster, block = blockIdx.x % blocks;
        const ClusterPanel panel{*pinned(&shared.room), a, strip, block, blocks, params.rows_each};
        if (before.width) before.solve(strip, shared.room.corner, shared.upper, false);
        __syncthreads();
        panel.load(before, shared.upper);
        if (has_messages) await_cluster();
        long long* const pivots = params.pivots + 1LL * matrix * min(a.rows, params.columns);
        panel.eliminate(params.width, pivots, moves[turn]);
        if (block == 0) before.store(strip, shared.upper);
        return;
    }

    const int own = updater % params.updaters;
    const int first = start + (params.width ? PANEL : 0) + own * params.share;
    const int end = min(first + params.share, params.reach);
#pragma unroll 1
    for (int column = first; column < end; column += PANEL)
        before.update({column, min(PANEL, end - column)}, shared.room.corner, shared.upper);
    const int own_warp = warp() * params.updaters + own, all_warps = warps() * params.updaters;
    before.exchange(0, top, own_warp, all_warps);
    before.exchange(params.reach, params.columns, own_warp, all_warps);
}
