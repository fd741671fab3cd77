// Scaling by powers of two, which is exact, so that no square overflows or underflows needlessly.
#pragma once

#include "estimates.cuh"
#include "matrices.cuh"

template <typename T>
struct Format;

// A matrix is scaled until its largest element has the exponent TOP. That is as high as sums of
// squares allow, which leaves small elements the most room. A sum under TINY_SQUARES may have lost
// digits. It is found again from elements times MAGNIFIER, where even a subnormal's square is
// normal.
template <>
struct Format<float> {
    static constexpr int BIAS = 127, TOP = 39;
    static constexpr float ROUNDING = 0x1p-24f, TINY = 0x1p-126f;
    static constexpr float TINY_SQUARES = 0x1p-80f, MAGNIFIER = 0x1p90f;

    static __device__ int biased_exponent(float x) { return __float_as_int(x) >> 23 & 0xff; }
    static __device__ float power_of_two(int exponent) {
        return __int_as_float((exponent + BIAS) << 23);
    }
};

template <>
struct Format<double> {
    static constexpr int BIAS = 1023, TOP = 458;
    static constexpr double ROUNDING = 0x1p-53, TINY = 0x1p-1022;
    static constexpr double TINY_SQUARES = 0x1p-900, MAGNIFIER = 0x1p600;

    static __device__ int biased_exponent(double x) { return __double2hiint(x) >> 20 & 0x7ff; }
    static __device__ double power_of_two(int exponent) {
        return __hiloint2double((exponent + BIAS) << 20, 0);
    }
};

using Limits = Format<Real>;

__device__ inline Element not_a_number() {
    const Real nan = __int_as_float(0x7fc00000);
    return Element::of(nan, nan);
}

__device__ inline Real infinity() { return __int_as_float(0x7f800000); }

// 1 / sqrt(x) of a normal number, to rounding. The estimate is refined by one step of third order.
__device__ inline Real inverse_root(Real x) {
    const Real estimate = estimate_rsqrt(x), error = 1 - x * estimate * estimate;
    return estimate + estimate * error * (Real(0.5) + Real(0.375) * error);
}

// The larger biased exponent of the two parts. NaN and Inf have the highest of all.
__device__ inline int exponent_of(Element x) {
    return max(Limits::biased_exponent(x.re()), Limits::biased_exponent(x.im()));
}

// The scaling of some elements, given the largest `exponent_of` among them.
struct Scale {
    int largest_exponent;

    __device__ bool is_finite() const { return largest_exponent <= 2 * Limits::BIAS; }
    __device__ Element applied(Element x) const { return shifted(x, shift()); }
    __device__ Element undone(Element x) const { return shifted(x, -shift()); }

    // Takes an element to which another scale has been applied, of elements that are no larger.
    __device__ Element applied_in_place_of(Scale other, Element x) const {
        return shifted(x, shift() - other.shift());
    }

  private:
    __device__ int shift() const { return Limits::TOP + Limits::BIAS - largest_exponent; }

    // In two steps, because the whole factor may be out of range.
    static __device__ Element shifted(Element x, int shift) {
        return x.scaled(Limits::power_of_two(shift / 2))
            .scaled(Limits::power_of_two(shift - shift / 2));
    }
};
