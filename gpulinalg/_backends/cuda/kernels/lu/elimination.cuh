// Gaussian elimination with partial pivoting (getf2), and substitution with its factors (getrs).
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// Divides, where a reciprocal could overflow, or keep a repeated row from cancelling exactly.
// Complex numbers take Smith's formula, which squares nothing.
__device__ inline Element quotient(Element x, Element divisor) {
    if (PARTS == 1) return Element::of(x.re() / divisor.re());
    if (fabs(divisor.re()) < fabs(divisor.im())) {  // Multiply both by -i.
        x = Element::of(x.im(), -x.re());
        divisor = Element::of(divisor.im(), -divisor.re());
    }
    if (fabs(divisor.re()) > 2) {  // The sums below could overflow.
        x = x.scaled(0.5);
        divisor = divisor.scaled(0.5);
    }
    const Real ratio = divisor.im() / divisor.re(), size = divisor.re() + divisor.im() * ratio;
    return Element::of((x.re() + x.im() * ratio) / size, (x.im() - x.re() * ratio) / size);
}

// Finds the first element with the largest |re| + |im|, as iamax does. A whole warp calls this.
__device__ inline int find_pivot(Lanes lanes, Slice column) {
    const Slice own = lanes.share_of(column);
    Real largest = 0;
    int index = 0;
#pragma unroll 2
    for (int at = 0; at < own.length; ++at) {
        const Real size = fabs(own[at].re()) + (PARTS == 2 ? fabs(own[at].im()) : 0);
        if (size > largest) {
            largest = size;
            index = lanes.index_in(column, at);
        }
    }
    const Real of_all = lanes.reduce(largest, [](Real a, Real b) { return a > b ? a : b; });
    return -lanes.largest(largest == of_all ? -index : -column.length);
}

template <typename T>
__device__ void swap(T& a, T& b) {
    const T kept = a;
    a = b;
    b = kept;
}

// What elimination did to the rows. Step k exchanged rows k and pivots[k], and the row that is now
// at k was at order[k].
struct Exchanges {
    int *pivots, *order;
};

// Replaces a matrix that is not wide by L and U. Tells the leader if a pivot was zero.
__device__ inline bool eliminate(const Team& team, Matrix a, Exchanges rows) {
    bool is_singular = false;
    team.for_each(a.rows, [&](int row) { rows.order[row] = row; });
    team.sync();
    for (int k = 0; k < a.columns; ++k) {
        const Slice column = a.column(k).from(k), multipliers = column.from(1);
        if (team.is_in_first_warp()) {
            const Lanes lanes = team.first_warp();
            const int found = find_pivot(lanes, column);
            const Element pivot = column[found], top = column[0];
            __syncwarp();
            if (lanes.own == 0) {
                rows.pivots[k] = k + found;
                column[0] = pivot;
            }
            is_singular |= pivot.is_zero();
            const Element divisor = pivot.is_zero() ? Element::of(1) : pivot;
            lanes.share_of(multipliers).update([&](int at, Element x) {
                return quotient(lanes.index_in(multipliers, at) + 1 == found ? top : x, divisor);
            });
        }
        team.sync();
        const int other = rows.pivots[k];
        team.for_each(a.columns, [&](int j) {
            if (j == k) swap(rows.order[k], rows.order[other]); else swap(a.at(k, j), a.at(other, j));
        });
        team.sync();
        team.for_each_column(a.from(k + 1, k + 1), [&](Lanes lanes, Slice rest, int j) {
            lanes.share_of(rest).subtract_multiple(lanes.share_of(multipliers), a.at(k, k + 1 + j));
        });
        team.sync();
    }
    return is_singular;
}

// Solves L X = B in place, for the lower triangle of `l`. It ends with a barrier.
//
// The lanes of a column each solve the next few unknowns in registers. The rest of the column is
// then read and written once for all of those.
__device__ inline void substitute(const Team& team, Matrix l, bool is_unit, Matrix x) {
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
                if (!is_unit) solved[i] = quotient(solved[i], block.at(i, i));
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
