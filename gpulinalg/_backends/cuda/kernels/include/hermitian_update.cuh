// The rank-two update of Householder's reduction, which keeps a matrix exactly Hermitian.
#pragma once

#include "matrices.cuh"

__device__ inline float unfused_product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double unfused_product(double a, double b) { return __dmul_rn(a, b); }

// a conj(b), with no fused multiply-add, so that swapping the two gives exactly the conjugate.
template <typename T>
__device__ Number<T> unfused_outer(Number<T> a, Number<T> b) {
    if (PARTS == 1) return Number<T>::of(unfused_product(a.re(), b.re()));
    return Number<T>::of(unfused_product(a.re(), b.re()) + unfused_product(a.im(), b.im()),
                         unfused_product(a.im(), b.re()) - unfused_product(a.re(), b.im()));
}

// Element (i, j) of A - v w^H - w v^H. Another thread computes (j, i), and must get the conjugate.
template <typename T>
__device__ Number<T> updated(Number<T> a, Number<T> v_i, Number<T> w_i, Number<T> v_j,
                             Number<T> w_j) {
    const Number<T> change = unfused_outer(v_i, w_j).plus(unfused_outer(w_i, v_j));
    return Number<T>::of(a.re() - change.re(), a.im() - change.im());
}
