// Elimination of a tall panel (getf2) by a cluster of blocks, with a row in each thread's registers.
//
// Each warp offers its best row for the next pivot, and each block sends its best offer to all the
// others. Rows never move: a thread only notes where its row would now be.
#pragma once

#include "cluster_messages.cuh"
#include "finished_panel.cuh"

constexpr int MAX_CLUSTER = 16;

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
    static __device__ Claim none() { return {-1 - lane(), 0, 0}; }

    // Returns the lane of the largest claim, and among equals of the first place, as LAPACK does.
    __device__ int best_lane() const {
        bool is_best = high == __reduce_max_sync(WHOLE_WARP, high);
        unsigned lanes = __ballot_sync(WHOLE_WARP, is_best);
        if (lanes & (lanes - 1)) {
            is_best &= low == __reduce_max_sync(WHOLE_WARP, is_best ? low : 0u);
            is_best &= ~place == __reduce_max_sync(WHOLE_WARP, is_best ? ~place : ~0x7fffffff);
            lanes = __ballot_sync(WHOLE_WARP, is_best);
        }
        return 31 - __clz(lanes);
    }
};

struct Offer {
    Claim claim;
    Element row[PANEL];  // from the pivot's column on
};

__device__ inline const Offer& best_of(const Offer* offers, int count) {
    return offers[(lane() < count ? offers[lane()].claim : Claim::none()).best_lane()];
}

// Even and odd columns use different offers, since a warp may be one column ahead of another.
struct PanelRoom {
    Offer of_warps[2][MAX_THREADS / 32], of_blocks[2][MAX_CLUSTER];
    Arrivals arrivals[2];
    int origins[MAX_THREADS];
    union {
        Corner corner;
        Element columns[PANEL][MAX_THREADS + 2];  // the block's rows, which become those of L
    };
};

struct ClusterPanel {
    PanelRoom& room;
    ColumnMajor a;
    Strip strip;
    int block, blocks, own_warp = warp();

    __device__ int own_row() const { return strip.first + block * blockDim.x + threadIdx.x; }

    // Brings each warp's rows into shared memory, as the panel before leaves them.
    __device__ void load(const FinishedPanel& before, const Upper& upper) const {
        const int first = strip.first + block * blockDim.x, warps_first = first + 32 * own_warp;
        room.origins[threadIdx.x] = own_row();
        __syncwarp();
        if (warps_first <= before.target && before.target < warps_first + 32)
            room.origins[before.target - first] = before.top + lane();
        __syncwarp();
#pragma unroll 1
        for (int tile = warps_first; tile < min(warps_first + 32, a.rows); tile += TILE_ROWS) {
            before.subtract(
                strip, upper, tile, [&](int row) { return room.origins[row - first]; },
                [&](int row, int column, Element x) { room.columns[column][row - first] = x; });
        }
        __syncwarp();
    }

    // Returns the pivot's row for column k, of which the first `live` elements are needed.
    __device__ const Offer& choose(int k, int live, Claim claim, const Element* row) const {
        Offer* const offers = room.of_warps[k % 2];
        if (claim.best_lane() == lane()) {
            offers[own_warp].claim = claim;
#pragma unroll
            for (int j = 0; j < live; ++j) offers[own_warp].row[j] = row[j];
        }
        __syncthreads();
        if (blocks == 1) return best_of(offers, warps());

        const int pieces = 1 + live * sizeof(Element) / sizeof(Piece);
        Arrivals& arrivals = room.arrivals[k % 2];
        if (threadIdx.x == blockDim.x - 1) arrivals.expect(blocks * pieces * sizeof(Piece));
        if (own_warp < blocks) {
            const Piece* const from = reinterpret_cast<const Piece*>(&best_of(offers, warps()));
            Piece* const to = reinterpret_cast<Piece*>(&room.of_blocks[k % 2][block]);
            if (lane() < pieces) {
                const Piece piece = from[lane()];
#pragma unroll 1
                for (int other = own_warp; other < blocks; other += warps())
                    arrivals.send(other, to + lane(), piece);
            }
        }
        arrivals.await(k / 2 % 2);
        return best_of(room.of_blocks[k % 2], blocks);
    }

    // Eliminates `width` columns, and writes the rows where they belong. Nothing is written until
    // every block has sent an offer, and so has read all that it needs.
    __device__ void eliminate(int width, long long* pivots, Moves& moves) const {
        const int top = strip.first;
        const bool writes_u = block == blocks - 1 && own_warp == warps() - 1;
        int place = own_row() < a.rows ? own_row() : -1;
        // Only constants can index registers, so each step shifts the row by one.
        Element row[PANEL];
#pragma unroll
        for (int j = 0; j < PANEL; ++j) row[j] = room.columns[j][threadIdx.x];
#pragma unroll
        for (int live = PANEL; live > 0; live -= PANEL / STAGES) {
#pragma unroll 1
            for (int k = PANEL - live; k < min(PANEL - live + PANEL / STAGES, width); ++k) {
                const Claim claim = place >= top + k ? Claim::of(row[0], place) : Claim::none();
                const Offer& chosen = choose(k, live, claim, row);
                const Element pivot = chosen.row[0];
                const Element l = multiplier(row[0], pivot, Divisor::of(pivot));
#pragma unroll
                for (int j = 1; j < live; ++j) row[j - 1] = row[j].less(l, chosen.row[j]);
                room.columns[k][threadIdx.x] = l;
                const int found = chosen.claim.place;
                place = place == found ? top + k : place == top + k ? found : place;
                if (writes_u && k + lane() < strip.count)
                    a.at(top + k, top + k + lane()) = chosen.row[lane()];
                if (writes_u && lane() == 0) pivots[top + k] = found + 1;
            }
        }
        if (place < 0) return;
#pragma unroll 8
        for (int k = 0; k < min(place - top, width); ++k)
            a.at(place, top + k) = room.columns[k][threadIdx.x];
        if (place < top + width) moves.sources[place - top] = own_row();
        if (own_row() < top + width) moves.targets[own_row() - top] = place;
    }
};
