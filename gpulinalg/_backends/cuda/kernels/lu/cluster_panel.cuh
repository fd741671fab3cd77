// Elimination of a tall panel (getf2) by a cluster of blocks, with rows in the threads' registers.
//
// Each warp offers its best row for the next pivot, and each block sends its best offer to all the
// others. Rows never move: a thread only notes where its row would now be.
#pragma once

#include "cluster_messages.cuh"
#include "finished_panel.cuh"

constexpr int MAX_CLUSTER = 16;
static_assert(MAX_THREADS / 32 >= MAX_CLUSTER, "Each block is sent to by a warp of its own.");

// A row's claim to be the pivot. Sizes are compared as integers, which order NaN too.
struct alignas(16) Claim {
    int high;
    unsigned low;
    int place;

    static __device__ Claim of(Element x, int place) {
        const Real size = pivot_size(x);
        if (sizeof(Real) == 4) return {__float_as_int(size) & 0x7fffffff, 0, place};
        return {__double2hiint(size) & 0x7fffffff, unsigned(__double2loint(size)), place};
    }

    // These differ between the lanes, so that they seldom tie.
    static __device__ Claim none(int lane) { return {-1 - lane, 0, 0}; }

    // Returns a mask of the lane with the largest claim. Among equals that is the first place, as
    // in LAPACK.
    __device__ unsigned best_lane() const {
        bool is_best = high == __reduce_max_sync(WHOLE_WARP, high);
        const unsigned lanes = __ballot_sync(WHOLE_WARP, is_best);
        if (!(lanes & (lanes - 1))) return lanes;
        is_best &= low == __reduce_max_sync(WHOLE_WARP, is_best ? low : 0u);
        is_best &= ~place == __reduce_max_sync(WHOLE_WARP, is_best ? ~place : ~0x7fffffff);
        return __ballot_sync(WHOLE_WARP, is_best);
    }
};

struct Offer {
    Claim claim;
    Element row[PANEL];  // from the pivot's column on
};

// Even and odd columns use different offers, since a warp may be one column ahead of another.
struct PanelRoom {
    Offer of_warps[2][MAX_THREADS / 32], of_blocks[2][MAX_CLUSTER];
    Arrivals arrivals[2];
    int origins[MAX_THREADS];  // where each row was before the last panel's exchanges
    union {
        Corner corner;
        Element columns[PANEL][MAX_THREADS + 2];  // the block's rows, which become those of L
    };
};

// The first warps of each block have the rows. The last ones send the messages and write U.
struct ClusterPanel {
    PanelRoom& room;
    ColumnMajor a;
    Strip strip;
    int block, blocks, rows_each;
    // The shuffle keeps the lane in a register. Reading the thread's index again is slow.
    int own_warp = warp(), own_lane = __shfl_sync(WHOLE_WARP, lane(), lane());

    __device__ int first_row() const { return strip.first + block * rows_each; }
    __device__ int own() const { return 32 * own_warp + own_lane; }

    // Brings the block's rows into shared memory, as the panel before leaves them.
    __device__ void load(const FinishedPanel& before, const Upper& upper) const {
        const int first = first_row(), end = min(first + rows_each, a.rows);
#pragma unroll 1
        for (int tile = first + own_warp * TILE_ROWS; tile < end; tile += warps() * TILE_ROWS) {
            if (own_lane < TILE_ROWS) room.origins[tile + own_lane - first] = tile + own_lane;
            __syncwarp();
            if (tile <= before.target && before.target < tile + TILE_ROWS)
                room.origins[before.target - first] = before.top + own_lane;
            __syncwarp();
            before.subtract(
                strip, upper, tile, [&](int row) { return room.origins[row - first]; },
                [&](int row, int column, Element x) { room.columns[column][row - first] = x; });
        }
        __syncthreads();
    }

    // Posts the warp's best row for column k, of which the first `live` elements are needed.
    __device__ void offer(int k, int live, int place, const Element* row) const {
        const Claim claim =
            place >= strip.first + k ? Claim::of(row[0], place) : Claim::none(own_lane);
        Offer& posted = room.of_warps[k & 1][own_warp];
        if (claim.best_lane() != 1u << own_lane) return;
        posted.claim = claim;
#pragma unroll
        for (int j = 0; j < live; ++j) posted.row[j] = row[j];
    }

    __device__ const Offer& best_of(const Offer* offers, int count) const {
        const Claim claim = own_lane < count ? offers[own_lane].claim : Claim::none(own_lane);
        return offers[31 - __clz(claim.best_lane())];
    }

    // Sends the block's best offer for column k to every block, and waits for theirs.
    __device__ void share(int k, int live) const {
        const int pieces = (sizeof(Claim) + live * sizeof(Element)) / sizeof(Piece);
        const int other = warps() - 1 - own_warp;
        Arrivals& arrivals = room.arrivals[k & 1];
        if (other < blocks) {
            const Offer& best = best_of(room.of_warps[k & 1], rows_each / 32);
            Piece* const target = reinterpret_cast<Piece*>(&room.of_blocks[k & 1][block]);
            if (own_lane < pieces)
                arrivals.send(other, target + own_lane,
                              reinterpret_cast<const Piece*>(&best)[own_lane]);
        }
        if (own() == 0) arrivals.expect(blocks * pieces * sizeof(Piece));
        arrivals.await(k >> 1 & 1);
    }

    // Eliminates `width` columns, and writes the rows where they belong. Nothing is written until
    // every block has sent an offer, and so has read all that it needs.
    __device__ void eliminate(int width, long long* pivots, Moves& moves) const {
        const int top = strip.first, own_row = first_row() + own();
        const bool has_rows = 32 * own_warp < rows_each;
        const bool writes_u = block == blocks - 1 && own_warp == warps() - 1;
        int place = has_rows && own_row < a.rows ? own_row : -1;
        // Only constants can index registers, so each step shifts the row by one.
        Element row[PANEL];
#pragma unroll
        for (int j = 0; j < PANEL; ++j) row[j] = room.columns[j][own()];
        if (has_rows) offer(0, PANEL, place, row);
#pragma unroll
        for (int live = PANEL; live > 0; live -= PANEL / 2) {  // The second half has shorter rows.
#pragma unroll 1
            for (int k = PANEL - live; k < min(PANEL - live + PANEL / 2, width); ++k) {
                __syncthreads();
                if (blocks > 1) share(k, live);
                if (!has_rows && !writes_u) continue;
                const Offer* offers = blocks > 1 ? room.of_blocks[k & 1] : room.of_warps[k & 1];
                const Offer& chosen = best_of(offers, blocks > 1 ? blocks : rows_each / 32);
                const int found = chosen.claim.place;
                if (has_rows) {
                    const Element pivot = chosen.row[0];
                    const Element l = multiplier(row[0], pivot, Divisor::of(pivot));
#pragma unroll
                    for (int j = 1; j < live; ++j) row[j - 1] = row[j].less(l, chosen.row[j]);
                    room.columns[k][own()] = l;
                    place = place == found ? top + k : place == top + k ? found : place;
                    offer(k + 1, live, place, row);
                }
                if (!writes_u) continue;
                if (k + own_lane < strip.count)
                    a.at(top + k, top + k + own_lane) = chosen.row[own_lane];
                if (own_lane == 0) pivots[top + k] = found + 1;
            }
        }
        if (place < 0) return;
#pragma unroll 8
        for (int k = 0; k < min(place - top, width); ++k)
            a.at(place, top + k) = room.columns[k][own()];
        if (place < top + width) moves.sources[place - top] = own_row;
        if (own_row < top + width) moves.targets[own_row - top] = place;
    }
};
