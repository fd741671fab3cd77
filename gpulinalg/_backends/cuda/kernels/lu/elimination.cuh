// Gaussian elimination with partial pivoting (getf2), and substitution with its factors (getrs).
#pragma once

#include "pivots.cuh"

// A whole warp calls this.
__device__ inline int find_pivot(Lanes lanes, Slice column) {
    const Slice own = lanes.share_of(column);
    Real largest = -1;
    int found = 0;
#pragma unroll 1
    for (int first = 0; first < own.length; first += UNROLL) {
#pragma unroll
        for (int at = first; at < first + UNROLL; ++at) {
            const Real size = at < own.length ? pivot_size(own[at]) : -1;
            found = size > largest ? at : found;
            largest = size > largest ? size : largest;
        }
    }
    // If all are NaN, every lane's size is negative, and the first row wins.
    return first_largest(lanes, largest, lanes.index_in(column, found));
}

// What elimination did to the rows. Step k exchanged rows k and pivots[k], and the row that is now
// at k was at order[k].
struct Steps {
    int *pivots, *order;
    Divisor* divisors;
};

// Brings the pivot of column k to the diagonal, and divides by it. A whole warp calls this. Returns
// whether the pivot is zero.
__device__ inline bool take_pivot(Lanes lanes, Matrix a, int k, Steps steps) {
    const Slice column = a.column(k).from(k);
    const int other = k + find_pivot(lanes, column);
    const Element pivot = a.at(other, k);
    __syncwarp();
    const Slice lower = lanes.share_of(a.row(other));
    lanes.share_of(a.row(k)).update([&](int at, Element upper) {
        const Element raised = lower[at];
        lower[at] = upper;
        return raised;
    });
    const Divisor divisor = Divisor::of(pivot);
    if (lanes.own == 0) {
        const int raised = steps.order[other];
        steps.order[other] = steps.order[k];
        steps.order[k] = raised;
        steps.pivots[k] = other;
        steps.divisors[k] = divisor;
    }
    __syncwarp();
    lanes.share_of(column.from(1)).update([&](int, Element x) {
        return multiplier(x, pivot, divisor);
    });
    return pivot.is_zero();
}

// Replaces a matrix that is not wide by L and U. Tells the leader if a pivot was zero.
__device__ inline bool eliminate(const Team& team, Matrix a, Steps steps) {
    bool is_singular = false;
    team.for_each(a.rows, [&](int row) { steps.order[row] = row; });
    team.sync();
    for (int k = 0; k < a.columns; ++k) {
        if (team.is_in_first_warp()) is_singular |= take_pivot(team.first_warp(), a, k, steps);
        team.sync();
        const Slice multipliers = a.column(k).from(k + 1);
        team.for_each_column(a.from(k + 1, k + 1), [&](Lanes lanes, Slice rest, int j) {
            lanes.share_of(rest).subtract_multiple(lanes.share_of(multipliers), a.at(k, k + 1 + j));
        });
        team.sync();
    }
    return is_singular;
}

__device__ inline void solve_with_l(const Team& team, Matrix factors, Matrix x) {
    substitute(team, factors, x, [](Element element, int) { return element; });
}

// U is a lower triangle once its rows and columns are reversed.
__device__ inline void solve_with_u(const Team& team, Matrix factors, Steps steps, Matrix x) {
    substitute(team, factors.reversed(), x.reversed(), [&](Element element, int k) {
        return steps.divisors[factors.rows - 1 - k].divide(element);
    });
}
