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
    lanes.share_of(column.from(1)).update([&](int, Element x) { return multiplier(x, pivot, divisor); });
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

// Solves L X = B in place, for the lower triangle of `l`. divide(x, k) divides by L's element (k, k).
// It ends with a barrier.
//
// The lanes of a column each solve the next few unknowns in registers. The rest of the column is
// then read and written once for all of those.
template <typename Divide>
__device__ void substitute(const Team& team, Matrix l, Matrix x, Divide divide) {
    constexpr int AT_ONCE = 4 / PARTS;
    team.for_each_column(x, [&](Lanes lanes, Slice column, int) {
#pragma unroll 1
        for (int first = 0; first < l.rows; first += AT_ONCE) {
            const Matrix block = l.from(first, first);
            const Slice rest = column.from(first);
            Element solved[AT_ONCE] = {};
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                if (i >= rest.length) break;
                solved[i] = rest[i];
#pragma unroll
                for (int j = 0; j < i; ++j) solved[i] = solved[i].less(block.at(i, j), solved[j]);
                solved[i] = divide(solved[i], first + i);
            }
            __syncwarp();
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                if (i < rest.length && lanes.own == 0) rest[i] = solved[i];
            }
            const Slice terms = lanes.share_of(block.column(0).from(AT_ONCE));
            lanes.share_of(rest.from(AT_ONCE)).update([&](int at, Element element) {
#pragma unroll
                for (int j = 0; j < AT_ONCE; ++j) element = element.less((&terms[at])[j * l.across], solved[j]);
                return element;
            });
            __syncwarp();
        }
    });
    team.sync();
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
