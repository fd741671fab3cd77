// Scaling each column apart, so that a small one is as accurate as a large one.
#pragma once

#include "householder.cuh"

// A column with NaN or Inf becomes NaN, which spreads only to what depends on it.
__device__ inline void scale_columns(const Team& team, Matrix a, Slice exponents) {
    team.for_each_column(a, [&](Lanes lanes, Slice column, int index) {
        const Slice own = lanes.share_of(column);
        int exponent = 0;
#pragma unroll UNROLL
        for (int at = 0; at < own.length; ++at) exponent = max(exponent, exponent_of(own[at]));
        const Scale scale = {lanes.largest(exponent)};
        own.update(
            [&](int, Element x) { return scale.is_finite() ? scale.applied(x) : not_a_number(); });
        if (column.length && lanes.own == 0) exponents[index] = Element::of(scale.largest_exponent);
    });
    team.sync();
}

// Calls action(index, norm) once for each scaled column, with the norm of its rows from `first` on.
// It ends with a barrier.
template <typename Action>
__device__ void for_each_tail(const Team& team, Matrix a, int first, Action action) {
    team.for_each_column(a, [&](Lanes lanes, Slice column, int index) {
        const Real squares = lanes.sum(sum_of_squares(lanes.share_of(column.from(first)), 1));
        if (column.length && lanes.own == 0) action(index, sqrt(squares));
    });
    team.sync();
}
