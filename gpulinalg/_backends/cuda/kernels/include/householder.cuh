// Householder reflectors H = I - tau v v^H: making one (larfg), applying it (larf), and forming
// their product (org2r).
#pragma once

#include "reflector.cuh"
#include "team.cuh"

__device__ inline Real sum_of_squares(Slice x, Real magnifier) {
    Real sum = 0;
#pragma unroll UNROLL
    for (int at = 0; at < x.length; ++at) sum += x[at].scaled(magnifier).squared_size();
    return sum;
}

// Replaces a column by its v, whose first element is 1. A whole warp calls this.
__device__ inline Reflector make_reflector(Lanes lanes, Slice column) {
    const Slice tail = lanes.share_of(column.from(1));
    const Element head = column[0];
    Real magnifier = 1, squares = lanes.sum(sum_of_squares(tail, 1));
    const bool is_tiny = squares + head.squared_size() < Limits::TINY_SQUARES;
    if (__any_sync(WHOLE_WARP, is_tiny)) {
        if (is_tiny) magnifier = Limits::MAGNIFIER;
        const Real magnified = lanes.sum(sum_of_squares(tail, magnifier));
        if (is_tiny) squares = magnified;
    }
    __syncwarp();  // Every lane has read the head.
    if (lanes.own == 0) column[0] = Element::of(1);

    const Element first = head.scaled(magnifier);
    if (squares == 0 && first.im() == 0) return {Element::of(0), head.re()};
    Reflector made = reflector_of(first, squares);
    tail.update([&](int, Element x) { return x.scaled(magnifier).times(made.factor); });
    if (is_tiny) made.beta *= 1 / Limits::MAGNIFIER;
    return made;
}

// Makes the reflector of a column, and keeps its scalars. It ends with a barrier.
__device__ inline void make_reflector(const Team& team, Slice column, Element& tau, Real& beta) {
    if (team.is_in_first_warp()) {
        const Reflector made = make_reflector(team.first_warp(), column);
        if (team.is_leader()) {
            tau = made.tau;
            beta = made.beta;
        }
    }
    team.sync();
}

// Replaces A by (I - tau v v^H) A. It ends with a barrier.
__device__ inline void reflect(const Team& team, Slice v, Element tau, Matrix a) {
    team.for_each_column(a, [&](Lanes lanes, Slice column, int) {
        const Slice own = lanes.share_of(column), own_v = lanes.share_of(v);
        own.subtract_multiple(own_v, lanes.sum(own.negated_dot(own_v)).times(tau.scaled(-1)));
    });
    team.sync();
}

// Replaces the first column of A by its v, and the others by H^H times them.
__device__ inline void reduce_first_column(const Team& team, Matrix a, Element& tau, Real& beta) {
    make_reflector(team, a.column(0), tau, beta);
    reflect(team, a.column(0), tau.conjugated(true), a.from(0, 1));
}

// For each of the first `count` columns, whose v starts on the diagonal, replaces column k by
// H_0 ... H_(k-1) times a vector. That vector is zero above row k, and start(i, tau v_i) in row
// k + i. The columns after those are multiplied by all the reflectors.
template <typename Start>
__device__ void multiply_backwards(const Team& team, Matrix a, int count, const Element* taus,
                                   Start start) {
    for (int k = count - 1; k >= 0; --k) {
        const Slice column = a.column(k);
        reflect(team, column.from(k), taus[k], a.from(k, k + 1));
        team.for_each(a.rows, [&](int row) {
            column[row] = row < k ? Element::of(0) : start(row - k, column[row].times(taus[k]));
        });
        team.sync();
    }
}

// Replaces `count` reflectors by the first columns of H_0 H_1 ..., as many as `a` has.
__device__ inline void form_q(const Team& team, Matrix a, int count, const Element* taus) {
    team.for_each_element<1>(a.rows, a.columns - count, false, [&](int row, int column) {
        a.at(row, count + column) = Element::of(row == count + column);
    });
    team.sync();
    multiply_backwards(team, a, count, taus, [](int row, Element x) {
        return Element::of((row == 0) - x.re(), -x.im());
    });
}

// Sets the first row and column of a square Q whose reflectors start at element (1, 1).
__device__ inline void set_border(const Team& team, Matrix q) {
    team.for_each(q.rows, [&](int k) { q.at(k, 0) = q.at(0, k) = Element::of(k == 0); });
}

// Scales a matrix that has just been loaded, given the largest exponent that this thread has seen.
// One with NaN or Inf is reported and becomes zero, so that no iteration meets it.
__device__ inline Scale scale_finite(const Team& team, Matrix a, int own_exponent, int* flag) {
    const Scale scale = {team.largest(own_exponent)};
    if (!scale.is_finite()) *flag = 1;
    team.for_each_element<1>(a.rows, a.columns, false, [&](int row, int column) {
        Element& element = a.at(row, column);
        element = scale.is_finite() ? scale.applied(element) : Element::of(0);
    });
    team.sync();
    return scale;
}
