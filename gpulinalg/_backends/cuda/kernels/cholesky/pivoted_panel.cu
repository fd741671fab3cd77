// One panel of a Cholesky factorisation with diagonal pivoting (pstrf), by one block of threads.
//
// Each step takes the row with the largest remaining diagonal element as its pivot. Its column of L
// is that column of A, less the terms of the panel's earlier columns. No row moves: a thread only
// notes where LAPACK would have moved its rows, so that ties fall as they do there.
//
// The flag, unless it is null, gets the rank so far plus 1, or stays 0 if a row has failed.
//
// Macros: those of team.cuh.

#include "pivots.cuh"

struct Parameters {
    StridedBatch a;           // Its lower triangle lacks only the terms of this panel's columns.
    Strided<Real> tolerance;  // If it is null, LAPACK's default is taken.
    StridedBatch l;           // the panel's own columns, which are contiguous
    // The first panel starts these two, and each passes them on.
    Strided<Real> remaining;  // the diagonal, and then the largest element that it has had
    Strided<int> rows;  // the row at each place, the rank, and the row that has failed or else -1
    Teams teams;
    int n, start, width, conjugate_a;
};

struct Candidate {
    Real size;
    int place, row;

    // An element that is under `lowest` or not finite counts as Inf, which ends the work.
    static __device__ Candidate of(Real element, Real lowest, int place, int row) {
        return {element > 0 ? element : element >= lowest ? 0 : infinity(), place, row};
    }

    __device__ void keep_better(Candidate other) {
        if (other.size > size || (other.size == size && other.place < place)) *this = other;
    }
};

// Finds the best of the threads' candidates, whose places differ, with one barrier.
struct Search {
    Candidate *of_warps, *other;  // They take turns, which spares a second barrier.

    __device__ Candidate best_of(const Team& team, Candidate own) {
        Candidate* const posted = of_warps;
        of_warps = other, other = posted;
        const Lanes lanes = {team.own % 32, 5};
        if (first_largest(lanes, own.size, own.place) == own.place) posted[team.own / 32] = own;
        team.sync();
        const int warp = lanes.own & (team.size() / 32 - 1);
        const Candidate its = posted[warp];
        const bool is_best = first_largest(lanes, its.size, its.place) == its.place;
        return posted[lanes.largest(is_best ? warp : 0)];
    }
};

// What the steps work on. If IN_SHARED, the first two are copies.
struct Work {
    StridedBatch panel;
    Real* remaining;
    int* places;
    Real lowest;
};

// Subtracts the terms of `count` columns, in those rows that remain. They lie `apart`, from `row`.
template <int ROWS>
__device__ void subtract_terms(Element (&sums)[ROWS], const bool (&remains)[ROWS],
                               StridedBatch panel, int row, int apart, int pivot, int count) {
    // One block must draw all the bandwidth that it can, so it keeps 64 registers of loads going.
    constexpr int FITTING = 256 / sizeof(Element) / (ROWS + 1), COLUMNS = FITTING < 8 ? FITTING : 8;
#pragma unroll 1
    for (int first = 0; first < count; first += COLUMNS) {
        Element loaded[COLUMNS][ROWS], terms[COLUMNS];
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            const Element* const column = &panel.at(0, 0, first + k);
            const bool is_read = first + k < count;
            terms[k] = is_read ? column[pivot] : Element::of(0);
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
                loaded[k][i] = is_read && remains[i] ? column[row + i * apart] : Element::of(0);
        }
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
#pragma unroll
            for (int i = 0; i < ROWS; ++i)
                sums[i] = sums[i].less(loaded[k][i], terms[k].conjugated(true));
        }
    }
}

// Writes column `done` of the panel in a thread's rows, ROWS at a time. Returns their best
// candidate for the next pivot, if that is better than `best`.
template <int ROWS>
__device__ Candidate find_column(const Parameters& params, const Team& team, const Work& work,
                                 Candidate pivot, int done, Candidate best) {
    const int n = params.n, step = params.start + done, apart = team.size();
#pragma unroll 1
    for (int first = team.own; first < n; first += ROWS * apart) {
        int places[ROWS];
        bool remains[ROWS];
        Element given[ROWS], sums[ROWS] = {};
        Real before[ROWS];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const int row = first + i * apart, place = row < n ? work.places[row] : -1;
            places[i] = place == pivot.place ? step : place == step ? pivot.place : place;
            if (places[i] != place) work.places[row] = places[i];
            remains[i] = places[i] > step;
            before[i] = remains[i] ? work.remaining[row] : 0;
            given[i] = remains[i] ? params.a.at(0, max(row, pivot.row), min(row, pivot.row))
                                  : Element::of(0);
        }
        subtract_terms(sums, remains, work.panel, first, apart, pivot.row, done);
        const Real root = sqrt(pivot.size), reciprocal = 1 / root;
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const int row = first + i * apart;
            if (row >= n) break;
            Element element = Element::of(row == pivot.row ? root : 0);
            if (remains[i]) {
                const bool is_conjugate = (row < pivot.row) != bool(params.conjugate_a);
                element = sums[i].plus(given[i].conjugated(is_conjugate)).scaled(reciprocal);
                const Real after = work.remaining[row] = before[i] - element.squared_size();
                best.keep_better(Candidate::of(after, work.lowest, places[i], row));
            }
            work.panel.at(0, row, done) = element;
            if (IN_SHARED) params.l.at(0, row, done) = element;
        }
    }
    return best;
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) factor(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long) {
        const int n = params.n, start = params.start;
        Real* const remaining = params.remaining.data;
        int *const order = params.rows.data, &rank = order[n], &failed = order[n + 1];
        const auto report = [&] {
            if (params.teams.flag && failed < 0) *params.teams.flag = rank + 1;
        };
        if (start && (rank < start || failed >= 0)) {
            if (team.is_leader()) report();
            return;
        }
        Search search = {team.take<Candidate>(MAX_THREADS / 32),
                         team.take<Candidate>(MAX_THREADS / 32)};
        // In global memory, the team's scratch holds only the places.
        const Matrix room = team.take_matrix(n, IN_SHARED ? params.width : 1);
        Work work = {{params.l.data, 0, 1, params.l.across}, remaining};
        if (IN_SHARED) work = {{room.data, 0, 1, room.across}, team.take<Real>(n)};
        work.places = IN_SHARED ? team.take<int>(n) : reinterpret_cast<int*>(room.data);

        const Candidate none = {-1, n + team.own, 0};
        Candidate own = none;
        team.for_each(n, [&](int at) {
            work.places[start ? order[at] : at] = at;
            work.remaining[at] = start ? remaining[at] : params.a.at(0, at, at).re();
            own.keep_better(Candidate::of(work.remaining[at], -infinity(), at, at));
        });
        const Real before = start ? remaining[n] : 0, now = search.best_of(team, own).size;
        const Real largest = start ? before : now;
        const Real tolerance =
            params.tolerance.data ? *params.tolerance.data : n * Limits::ROUNDING * largest;
        work.lowest = -fmax(tolerance, sqrt(Limits::ROUNDING) * largest);

        own = none;
        team.for_each(n, [&](int row) {
            const int place = work.places[row];
            if (place >= start)
                own.keep_better(Candidate::of(work.remaining[row], work.lowest, place, row));
        });
        int done = 0;
        Candidate pivot = search.best_of(team, own);
        for (; tolerance < pivot.size && pivot.size < infinity() && done < params.width; ++done) {
            own = IN_SHARED && n <= team.size()
                ? find_column<1>(params, team, work, pivot, done, none)
                : find_column<IN_SHARED ? 2 : 4>(params, team, work, pivot, done, none);
            pivot = search.best_of(team, own);
        }

        team.for_each(n, [&](int row) {
            order[work.places[row]] = row;
            remaining[row] = work.remaining[row];
        });
        if (team.is_leader()) {
            remaining[n] = largest;
            rank = start + done, failed = pivot.size == infinity() ? pivot.row : -1;
            report();
        }
    });
}
