// A division for the secular equations, with no branch to keep a loop's passes from overlapping.
#pragma once

#include "estimates.cuh"

// 1 / x to rounding, if both are normal numbers. In double precision, the estimate is refined by
// one step of third order.
template <typename T>
__device__ T reciprocal(T x) {
    const T estimate = estimate_reciprocal(x), error = 1 - x * estimate;
    return sizeof(T) == 4 ? estimate : estimate + estimate * (error + error * error);
}
