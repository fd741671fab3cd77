// The functions that the table in seam/functions.py names, for real numbers, integers and booleans.
// complex.cuh has their complex forms. NaN behaves as in NumPy.
#pragma once

#include "complex.cuh"

template <typename T>
constexpr bool IS_INTEGER = T(0.5) != 0.5;

template <typename T>
__device__ bool is_nan(T a) {
    return a != a;
}

template <typename T>
__device__ bool is_finite(T a) {
    if constexpr (IS_INTEGER<T>) return true;
    else return isfinite(a);
}

template <typename T>
__device__ T negative(T a) {
    return -a;
}

template <typename T>
__device__ T conjugate(T a) {
    return a;
}

template <typename T>
__device__ T absolute(T a) {
    if constexpr (IS_INTEGER<T>) return a > T(0) ? a : T(-a);
    else return fabs(a);
}

template <typename T>
__device__ T sign(T a) {
    return a > T(0) ? T(1) : a == T(0) ? T(0) : is_nan(a) ? a : T(-1);
}

template <typename T>
__device__ T angle(T a) {
    return is_nan(a) ? a : copysign(T(1), a) < 0 ? T(3.14159265358979323846) : T(0);
}

template <typename T>
__device__ T invert(T a) {
    return ~a;
}

__device__ inline bool invert(bool a) { return !a; }

template <typename T>
__device__ T power(T a, T b) {
    if constexpr (IS_INTEGER<T>) {
        unsigned long long result = 1, square = a;  // Unsigned products may wrap.
        for (; b > 0; b >>= 1, square *= square) {
            if (b & 1) result *= square;
        }
        return T(result);
    } else {
        // CUDA's pow may be off by a rounding even for these.
        return b == 2 ? a * a : b == 1 ? a : b == -1 ? 1 / a : pow(a, b);
    }
}

// These two serve complex numbers too. Unlike fmax and fmin, they keep a NaN.
template <typename T>
__device__ T maximum(T a, T b) {
    return is_nan(a) || b <= a ? a : b;
}

template <typename T>
__device__ T minimum(T a, T b) {
    return is_nan(a) || a <= b ? a : b;
}
