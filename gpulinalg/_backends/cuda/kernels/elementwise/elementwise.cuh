// What the element-wise kernels share: conversions, and a thread's share of the elements.
//
// Macros: THREADS, PER_THREAD, and those of walk.cuh.
#pragma once

#include "walk.cuh"

template <typename Real>
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

template <typename Real>
__device__ Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

template <typename T>
struct Number {
    template <typename From>
    static __device__ T convert(From value, bool) { return static_cast<T>(value); }

    static __device__ T real_part(T value) { return value; }
};

template <>
struct Number<bool> {
    template <typename From>
    static __device__ bool convert(From value, bool) { return value != From(0); }

    template <typename From>
    static __device__ bool convert(Complex<From> value, bool) {
        return value.re != 0 || value.im != 0;
    }

    static __device__ bool real_part(bool value) { return value; }
};

template <typename Real>
struct Number<Complex<Real>> {
    template <typename From>
    static __device__ Complex<Real> convert(From value, bool) { return {Real(value), Real(0)}; }

    template <typename From>
    static __device__ Complex<Real> convert(Complex<From> value, bool conjugate) {
        return {Real(value.re), Real(conjugate ? -value.im : value.im)};
    }

    static __device__ Complex<Real> real_part(Complex<Real> value) { return {value.re, Real(0)}; }
};

__device__ inline long long element_index(int step) {
    return (blockIdx.x * (long long)PER_THREAD + step) * THREADS + threadIdx.x;
}

// Calls load(offsets) and then store(loaded, offset in the first array) for a thread's elements.
// All loads are issued before the first store, so that they are in flight together.
template <typename Load, typename Store>
__device__ void load_then_store(const Walk& walk, Load load, Store store) {
    decltype(load(Offsets{})) values[PER_THREAD];
    long long targets[PER_THREAD];
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (element_index(step) >= walk.size) break;
        const Offsets at = walk.at(element_index(step));
        values[step] = load(at);
        targets[step] = at.in[0];
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (element_index(step) >= walk.size) break;
        store(values[step], targets[step]);
    }
}
