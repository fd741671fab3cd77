// Sums over the threads of a block, in a fixed order.
//
// Macros: WARPS (in a block), and those of matrices.cuh.
#pragma once

#include "matrices.cuh"

constexpr int THREADS = 32 * WARPS;

__device__ inline int own_lane() { return threadIdx.x % 32; }
__device__ inline int own_warp() { return threadIdx.x / 32; }

// Returns sum + a b.
template <typename T>
__device__ Number<T> plus_product(Number<T> sum, Number<T> a, Number<T> b) {
    return sum.less(Number<T>::of(-a.re(), -a.im()), b);
}

// The real part of conj(a) b.
template <typename T>
__device__ T overlap(Number<T> a, Number<T> b) {
    return a.conjugated(true).times(b).re();
}

template <typename T>
__device__ Number<T> from_lane_at(int distance, Number<T> x) {
#pragma unroll
    for (T& part : x.parts) part = __shfl_xor_sync(0xffffffff, part, distance);
    return x;
}

// Sums over each group of LANES neighbours, all of which get the same bits.
template <int LANES, typename T>
__device__ Number<T> sum_across(Number<T> x) {
#pragma unroll
    for (int distance = LANES / 2; distance; distance /= 2) x = x.plus(from_lane_at(distance, x));
    return x;
}

// Sums over the warp, and every lane gets the same bits. Two products with a matrix of ones take
// less than half the time of five shuffles.
__device__ inline double warp_sum(double x) {
    double of_four[2] = {}, of_all[2] = {};
    mma(of_four, 1, x);
    mma(of_all, of_four[0] + of_four[1], 1);
    return of_all[0];
}

__device__ inline Wide warp_sum(Wide x) {
    return Wide::of(warp_sum(x.re()), PARTS == 2 ? warp_sum(x.im()) : 0);
}

// Four sums over the warp, for little more than the price of one. A lane gets number lane / 8.
template <typename T>
__device__ Number<T> four_warp_sums(const Number<T> (&x)[4]) {
    const auto halved = [](int distance, Number<T> low, Number<T> high) {
        const bool is_high = own_lane() & distance;
        Number<T> kept = low, sent = high;
        if (is_high) kept = high, sent = low;
        return kept.plus(from_lane_at(distance, sent));
    };
    return sum_across<8>(halved(8, halved(16, x[0], x[2]), halved(16, x[1], x[3])));
}

// Adds N numbers that lie `stride` apart, in pairs.
template <int N, typename T>
__device__ Number<T> total(const Number<T>* terms, int stride = 1) {
    if constexpr (N == 1) return *terms;
    else return total<N / 2>(terms, stride).plus(total<N - N / 2>(terms + N / 2 * stride, stride));
}
