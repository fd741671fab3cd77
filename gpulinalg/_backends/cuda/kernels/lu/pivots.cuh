// Choosing a pivot, and dividing by it.
#pragma once

#include "substitution.cuh"

// The size by which LAPACK's iamax compares elements.
__device__ inline Real pivot_size(Element x) {
    return fabs(x.re()) + (PARTS == 2 ? fabs(x.im()) : 0);
}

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

// An element of L. That of a repeated row is exactly 1, so the row cancels, and is found singular.
__device__ inline Element multiplier(Element x, Element pivot, Divisor divisor) {
    const bool is_same = x.re() == pivot.re() && x.im() == pivot.im() && !pivot.is_zero();
    return is_same ? Element::of(1) : divisor.divide(x);
}
