// The determinant of a matrix, from the pivots of its LU factors.
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// A product whose power of two is kept apart, so that it neither overflows nor underflows.
struct Product {
    Element fraction;
    int exponent;

    // The larger part of a normal number comes out between 1 and 4.
    static __device__ Product of(Element x, int exponent = 0) {
        const int shift = min(exponent_of(x) - Limits::BIAS, Limits::BIAS - 1);
        return {x.scaled(Limits::power_of_two(-shift)), exponent + shift};
    }

    __device__ Product times(Product other) const {
        return of(fraction.times(other.fraction), exponent + other.exponent);
    }

    __device__ Product of_other_lane(int distance) const {
        Product other = {{}, __shfl_xor_sync(WHOLE_WARP, exponent, distance)};
#pragma unroll
        for (int at = 0; at < PARTS; ++at)
            other.fraction.parts[at] = __shfl_xor_sync(WHOLE_WARP, fraction.parts[at], distance);
        return other;
    }
};

// Writes the determinant as `sign` times exp(`logarithm`), or all to `sign` if the other is null.
__device__ inline void store_product(Product product, Element* sign, Real* logarithm) {
    const Element x = product.fraction;
    if (x.is_zero()) {
        *sign = Element::of(0);
        if (logarithm) *logarithm = -infinity();
    } else if (!logarithm) {
        *sign = Element::of(ldexp(x.re(), product.exponent), ldexp(x.im(), product.exponent));
    } else {
        const Real size = PARTS == 1 ? fabs(x.re()) : sqrt(x.squared_size());
        const Real re = PARTS == 1 && size == size ? copysign(Real(1), x.re()) : x.re() / size;
        *sign = Element::of(re, x.im() / size);
        // A size near 1 then has no power of two, whose logarithm would cancel its own.
        const bool is_halved = size > Real(1.4142);
        *logarithm = log(is_halved ? size / 2 : size) +
                     Real(product.exponent + is_halved) * Real(0.693147180559945309);
    }
}

// pivot(k) is the pivot of step k, negated if that step exchanged two rows. A matrix that is not
// finite gives NaN. A whole warp calls this.
template <typename Pivot>
__device__ void store_determinant(Lanes lanes, int n, bool is_finite, Element* sign,
                                  Real* logarithm, Pivot pivot) {
    Product product = {is_finite ? Element::of(1) : not_a_number(), 0};
#pragma unroll 1
    for (int k = lanes.own; k < n; k += 1 << lanes.bits)
        product = product.times(Product::of(pivot(k)));
#pragma unroll 1
    for (int bit = 0; bit < lanes.bits; ++bit)
        product = product.times(product.of_other_lane(1 << bit));
    if (lanes.own == 0) store_product(product, sign, logarithm);
}
