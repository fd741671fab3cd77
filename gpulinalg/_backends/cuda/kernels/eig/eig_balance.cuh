// Balancing (gebal): a permutation that isolates what eigenvalues it can on the diagonal, and then
// a scaling by powers of two that gives each row about the norm of its column.
#pragma once

#include "eig_complex.cuh"
#include "team.cuh"

// The rows and columns from `first` to `last`.
struct Span {
    int first, last;

    __device__ int length() const { return last - first + 1; }
};

// Finds an order of the rows and columns of `a` in which it is upper triangular outside the span
// that is returned. It ends with a barrier.
__device__ inline Span isolate(const Team& team, StridedBatch a, int n, int* order) {
    team.for_each(n, [&](int k) { order[k] = k; });
    team.sync();
    Span rest = {0, n - 1};
    for (int found = 1; team.sync_any(found);) {
        // This is 1 + the place of an empty column, or n more than that for an empty row.
        found = 0;
        team.for_each(rest.length(), [&](int k) {
            const int place = rest.first + k, own = order[place];
            bool is_row_empty = true, is_column_empty = true;
            for (int at = rest.first; at <= rest.last && (is_row_empty || is_column_empty); ++at) {
                if (at == place) continue;
                is_row_empty &= a.at(0, own, order[at]).is_zero();
                is_column_empty &= a.at(0, order[at], own).is_zero();
            }
            if (is_row_empty || is_column_empty) found = max(found, 1 + place + is_row_empty * n);
        });
        found = team.largest(found);
        if (!found) continue;
        const int from = (found - 1) % n, to = found > n ? rest.last-- : rest.first++;
        if (team.is_leader()) {
            const int moved = order[from];
            order[from] = order[to];
            order[to] = moved;
        }
    }
    return rest;
}

__device__ inline Real sum_of_sizes(Lanes lanes, Slice whole, Span span) {
    const Slice own = lanes.share_of({&whole[span.first], whole.stride, span.length()});
    Real sum = 0;
#pragma unroll 1
    for (int at = 0; at < own.length; ++at) sum += size_of(own[at]);
    return lanes.sum(sum);
}

// Multiplies column k by a power of two and divides row k by it, if that makes their norms smaller.
// The norms count the diagonal, which stops a scaling that would only spoil the eigenvectors
// (James, Langou and Lowery, 2014). A whole warp calls this.
__device__ inline bool balance_one(Lanes lanes, Matrix a, Span span, int k, int* exponents) {
    constexpr int MAX_EXPONENT = Limits::BIAS / 2 - 8;  // so that no element or vector overflows
    const Real column = sum_of_sizes(lanes, a.column(k), span);
    const Real row = sum_of_sizes(lanes, a.row(k), span);
    const int before = exponents[k];
    const int wanted = (Limits::biased_exponent(row) - Limits::biased_exponent(column)) / 2;
    const int shift = max(min(before + wanted, MAX_EXPONENT), -MAX_EXPONENT) - before;
    const Real up = Limits::power_of_two(shift), down = Limits::power_of_two(-shift);
    const bool gains = span.first <= k && k <= span.last && column > 0 && row > 0 &&
                       column * up + row * down < Real(0.95) * (column + row);
    __syncwarp();
    if (gains) {
        if (lanes.own == 0) exponents[k] = before + shift;
#pragma unroll 1
        for (int other = lanes.own; other < a.rows; other += 1 << lanes.bits) {
            if (other == k) continue;
            a.at(other, k) = a.at(other, k).scaled(up);
            a.at(k, other) = a.at(k, other).scaled(down);
        }
    }
    __syncwarp();
    return gains;
}

// Replaces A by D^-1 A D, where D has 2 to the `exponents`. It ends with a barrier.
__device__ inline void balance(const Team& team, Matrix a, Span span, int* exponents) {
    constexpr int MAX_PASSES = 100;
    team.for_each(a.rows, [&](int k) { exponents[k] = 0; });
    bool has_gained = true;
    for (int pass = 0; team.sync_any(has_gained) && pass < MAX_PASSES; ++pass) {
        has_gained = false;
        if (!team.is_in_first_warp()) continue;
#pragma unroll 1
        for (int k = 0; k < a.rows; ++k)
            has_gained |= balance_one(team.first_warp(), a, span, k, exponents);
    }
}
