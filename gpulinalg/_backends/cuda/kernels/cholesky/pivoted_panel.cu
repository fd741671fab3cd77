// One panel of a Cholesky factorisation with diagonal pivoting (pstrf), by one block of threads.
//
// Each step takes the row with the largest remaining diagonal element as its pivot. Its column of L
// is that column of A, less the terms of the panel's earlier columns. No row moves: `order` and
// `places` note where LAPACK would have moved it, so that ties fall as they do there.
//
// Macros: those of team.cuh.

#include "pivots.cuh"

struct Parameters {
    StridedBatch a;            // Its lower triangle lacks only the terms of this panel's columns.
    Strided<Real> tolerance;   // If it is null, LAPACK's default is taken.
    StridedBatch l;            // the panel's own columns, which are contiguous
    // The first panel starts these four. `remaining` has A's largest diagonal element at its end.
    Strided<Real> remaining;
    Strided<int> order, places;  // Row order[k] is at place k, and the reverse.
    Strided<int> progress;       // the rank so far, and the row that has failed or else -1
    Teams teams;
    int n, start, width, conjugate_a;
};

// One block must draw all the bandwidth that it can, so a thread loads this many rows and columns
// of the panel at once.
constexpr int ROWS = 4, COLUMNS = sizeof(Element) == 16 ? 2 : 8;

struct Candidate {
    Real size;
    int place, row;

    __device__ void keep_better(Candidate other) {
        if (other.size > size || (other.size == size && other.place < place)) *this = other;
    }
};

// Returns the best of the threads' candidates, whose places differ. It has one barrier, and another
// must pass before `of_warps` is used again.
__device__ inline Candidate best_of(const Team& team, Candidate own, Candidate* of_warps) {
    if (first_largest({team.own % 32, 5}, own.size, own.place) == own.place)
        of_warps[team.own / 32] = own;
    team.sync();
#pragma unroll 4
    for (int warp = 0; warp < team.size() / 32; ++warp) own.keep_better(of_warps[warp]);
    return own;
}

// Subtracts the products of `terms` with those rows of the panel that are wanted. They lie `apart`.
__device__ inline void subtract_terms(Element (&sums)[ROWS], const bool (&is_wanted)[ROWS],
                                      StridedBatch panel, int apart, const Element* terms,
                                      int count) {
#pragma unroll 1
    for (int first = 0; first < count; first += COLUMNS) {
        Element loaded[COLUMNS][ROWS];
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
#pragma unroll
            for (int i = 0; i < ROWS; ++i) {
                const bool is_read = is_wanted[i] && first + k < count;
                loaded[k][i] = is_read ? (&panel.at(0, 0, first + k))[i * apart] : Element::of(0);
            }
        }
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            const Element term = first + k < count ? terms[first + k] : Element::of(0);
#pragma unroll
            for (int i = 0; i < ROWS; ++i) sums[i] = sums[i].less(loaded[k][i], term);
        }
    }
}

// An element that is under `lowest` or not finite counts as Inf, which ends the work.
__device__ inline Candidate candidate(Real element, Real lowest, int place, int row) {
    return {element > 0 ? element : element >= lowest ? 0 : infinity(), place, row};
}

// Writes column `done` of the panel in ROWS rows from `first`, which lie `apart`. Those that remain
// become candidates for the next pivot.
__device__ inline void find_elements(const Parameters& params, Candidate pivot, Real lowest,
                                     const Element* terms, int done, int first, int apart,
                                     Candidate& best) {
    const int step = params.start + done;
    int places[ROWS];
    bool remains[ROWS];
    Element given[ROWS], sums[ROWS] = {};
    Real before[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int row = first + i * apart;
        places[i] = row < params.n ? params.places.data[row] : -1;
        remains[i] = places[i] > step;
        before[i] = remains[i] ? params.remaining.data[row] : 0;
        given[i] = remains[i] ? params.a.at(0, max(row, pivot.row), min(row, pivot.row))
                              : Element::of(0);
    }
    subtract_terms(sums, remains, params.l.from(0, first, 0), apart, terms, done);
    const Real root = sqrt(pivot.size);
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int row = first + i * apart;
        if (row >= params.n) break;
        Element element = Element::of(row == pivot.row ? root : 0);
        if (remains[i]) {
            const bool is_mirrored = row < pivot.row;
            element = sums[i].plus(given[i].conjugated(is_mirrored != bool(params.conjugate_a)));
            element = Element::of(element.re() / root, element.im() / root);
            const Real after = before[i] - element.squared_size();
            params.remaining.data[row] = after;
            best.keep_better(candidate(after, lowest, places[i], row));
        }
        params.l.at(0, row, done) = element;
    }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) factor(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long) {
        const int n = params.n, start = params.start;
        Real* const remaining = params.remaining.data;
        int *const order = params.order.data, *const places = params.places.data;
        int* const progress = params.progress.data;
        Candidate* const of_warps = team.take<Candidate>(MAX_THREADS / 32);
        Element* const terms = team.take<Element>(params.width);
        if (start && (progress[0] < start || progress[1] >= 0)) return;

        const Candidate none = {-1, n + team.own, 0};
        Real largest = start ? remaining[n] : 0;
        if (!start) {
            Candidate own = none;
            team.for_each(n, [&](int row) {
                remaining[row] = params.a.at(0, row, row).re();
                order[row] = places[row] = row;
                own.keep_better(candidate(remaining[row], -infinity(), row, row));
            });
            largest = best_of(team, own, of_warps).size;
            if (team.is_leader()) remaining[n] = largest;
            team.sync();
        }
        const Real tolerance =
            params.tolerance.data ? *params.tolerance.data : n * Limits::ROUNDING * largest;
        const Real lowest = -fmax(tolerance, sqrt(Limits::ROUNDING) * largest);

        Candidate own = none;
        team.for_each(n, [&](int row) {
            if (places[row] >= start)
                own.keep_better(candidate(remaining[row], lowest, places[row], row));
        });
        for (int done = 0;; ++done) {
            const Candidate pivot = best_of(team, own, of_warps);
            const int step = start + done;
            const bool has_failed = pivot.size == infinity();
            if (has_failed || pivot.size <= tolerance || done == params.width) {
                if (team.is_leader()) progress[0] = step, progress[1] = has_failed ? pivot.row : -1;
                return;
            }
            team.for_each(done,
                          [&](int k) { terms[k] = params.l.at(0, pivot.row, k).conjugated(true); });
            if (team.own == team.size() - 1) {
                const int displaced = order[step];
                order[pivot.place] = displaced, places[displaced] = pivot.place;
                order[step] = pivot.row, places[pivot.row] = step;
            }
            team.sync();

            own = none;
#pragma unroll 1
            for (int first = team.own; first < n; first += ROWS * team.size())
                find_elements(params, pivot, lowest, terms, done, first, team.size(), own);
        }
    });
}
