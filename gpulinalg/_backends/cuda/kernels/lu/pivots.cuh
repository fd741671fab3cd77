// Choosing a pivot, and dividing by it.
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// The size by which LAPACK's iamax compares elements.
__device__ inline Real pivot_size(Element x) { return fabs(x.re()) + (PARTS == 2 ? fabs(x.im()) : 0); }

// Returns the least index among the lanes with the largest size. A negative size never wins.
// Sizes are compared as integers, which have quicker reductions and order NaN too.
__device__ inline int first_largest(Lanes lanes, Real size, int index) {
    constexpr int LOWEST = -0x7fffffff - 1;
    const int high = sizeof(Real) == 4 ? __float_as_int(size) : __double2hiint(size);
    bool is_largest = high == lanes.largest(high);
    if (sizeof(Real) == 8) {
        const int low = is_largest ? __double2loint(size) ^ LOWEST : LOWEST;
        is_largest &= low == lanes.largest(low);
    }
    return -lanes.largest(is_largest ? -index : LOWEST);
}

// Divides by a reciprocal. The divisor is first scaled to about 1, so that no size is out of reach.
struct Divisor {
    Element reciprocal;
    Real scale;

    // As in LAPACK, elimination goes on past a zero, and does not divide by it.
    static __device__ Divisor of(Element pivot) {
        if (pivot.is_zero()) pivot = Element::of(1);
        const Real scale = Limits::power_of_two(max(Limits::BIAS - exponent_of(pivot), 1 - Limits::BIAS));
        const Element scaled = pivot.scaled(scale);
        if (PARTS == 1) return {Element::of(1 / scaled.re()), scale};
        return {scaled.conjugated(true).scaled(1 / scaled.squared_size()), scale};
    }

    __device__ Element divide(Element x) const { return x.scaled(scale).times(reciprocal); }
};

// An element of L. That of a repeated row is exactly 1, so the row cancels, and is found singular.
__device__ inline Element multiplier(Element x, Element pivot, Divisor divisor) {
    const bool is_same = x.re() == pivot.re() && x.im() == pivot.im() && !pivot.is_zero();
    return is_same ? Element::of(1) : divisor.divide(x);
}
