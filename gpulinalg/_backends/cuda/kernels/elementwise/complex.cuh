// Complex arithmetic, order and elementary functions. Infinities, NaN and branch cuts are NumPy's,
// which mostly follows annex G of C99.
//
// The long functions are not inlined, which keeps a variant's compilation short.
#pragma once

#include "elementwise.cuh"

template <typename Real>
struct Limits {
    static constexpr bool IS_SINGLE = sizeof(Real) == 4;
    static constexpr Real EXP_IS_SAFE = IS_SINGLE ? 80 : 700;
    // Between these two, a sum of magnitudes neither overflows nor loses digits.
    static constexpr Real SMALL = IS_SINGLE ? 0x1p-100 : 0x1p-1000, LARGE = 1 / SMALL;

    static __device__ Real infinity() { return __int_as_float(0x7f800000); }
    static __device__ Real nan() { return __int_as_float(0x7fffffff); }
};

template <typename Real>
__device__ Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
    return {a.re + b.re, a.im + b.im};
}

template <typename Real>
__device__ Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
    return {a.re - b.re, a.im - b.im};
}

// Smith's formula, which squares nothing. A zero divides each part, as in NumPy.
template <typename Real>
__device__ Complex<Real> operator/(Complex<Real> a, Complex<Real> b) {
    if (b.im == 0) return {a.re / (b.re + Real(0)), a.im / (b.re + Real(0))};
    if (fabs(b.re) < fabs(b.im)) {
        a = {a.im, -a.re};
        b = {b.im, -b.re};
    }
    const Real ratio = b.im / b.re, divisor = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor};
}

template <typename Real>
__device__ bool is_nan(Complex<Real> a) {
    return isnan(a.re) || isnan(a.im);
}

template <typename Real>
__device__ bool is_finite(Complex<Real> a) {
    return isfinite(a.re) && isfinite(a.im);
}

template <typename Real>
__device__ bool operator==(Complex<Real> a, Complex<Real> b) {
    return a.re == b.re && a.im == b.im;
}

// The order is by real parts, and then by imaginary ones.
template <typename Real>
__device__ bool operator<(Complex<Real> a, Complex<Real> b) {
    return a.re == b.re ? a.im < b.im : a.re < b.re && !isnan(a.im) && !isnan(b.im);
}

template <typename Real>
__device__ bool operator<=(Complex<Real> a, Complex<Real> b) {
    return a < b || a == b;
}

template <typename Real>
__device__ Complex<Real> negative(Complex<Real> a) {
    return {-a.re, -a.im};
}

template <typename Real>
__device__ Complex<Real> conjugate(Complex<Real> a) {
    return {a.re, -a.im};
}

template <typename Real>
__device__ Real absolute(Complex<Real> a) {
    return hypot(a.re, a.im);
}

template <typename Real>
__device__ Real angle(Complex<Real> a) {
    return atan2(a.im, a.re);
}

template <typename Real>
__device__ Complex<Real> sign(Complex<Real> a) {
    if (isinf(a.re) && !isinf(a.im)) return {copysign(Real(1), a.re), 0};
    if (isinf(a.im) && !isinf(a.re)) return {0, copysign(Real(1), a.im)};
    const Real size = absolute(a);
    return size == 0 ? Complex<Real>{0, 0} : Complex<Real>{a.re / size, a.im / size};
}

// Returns an even power of two that brings the larger part between SMALL and LARGE.
template <typename Real>
__device__ int safe_exponent(Complex<Real> a) {
    const Real larger = fmax(fabs(a.re), fabs(a.im));
    return larger > Limits<Real>::LARGE ? -2 : larger < Limits<Real>::SMALL ? 80 : 0;
}

template <typename Real>
__device__ __noinline__ Complex<Real> sqrt(Complex<Real> a) {
    if (isinf(a.im)) return {Limits<Real>::infinity(), a.im};
    if (a.re == 0 && a.im == 0) return {0, a.im};
    Real larger = Limits<Real>::infinity();  // the magnitude of the root's larger part
    if (!isinf(a.re)) {
        const int exponent = safe_exponent(a);
        const Real re = ldexp(a.re, exponent), im = ldexp(a.im, exponent);
        larger = ldexp(sqrt((fabs(re) + hypot(re, im)) / 2), -exponent / 2);
    }
    const Real smaller = fabs(a.im) / (2 * larger);
    if (a.re < 0) return {smaller, copysign(larger, a.im)};
    return {larger, copysign(smaller, a.im)};
}

template <typename Real>
__device__ __noinline__ Complex<Real> on_unit_circle(Real angle) {
    return {cos(angle), sin(angle)};
}

// Returns a e^x, which may be finite although e^x is not.
template <typename Real>
__device__ Complex<Real> times_exp(Complex<Real> a, Real x) {
    const bool is_split = x > Limits<Real>::EXP_IS_SAFE;
    const Real first = exp(is_split ? x / 2 : x), second = is_split ? first : 1;
    return {a.re * first * second, a.im * first * second};
}

template <typename Real>
__device__ __noinline__ Complex<Real> exp(Complex<Real> a) {
    if (a.im == 0) return {exp(a.re), a.im};
    if (isinf(a.re) && !isfinite(a.im)) {
        return a.re < 0 ? Complex<Real>{0, 0} : Complex<Real>{a.re, Limits<Real>::nan()};
    }
    return times_exp(on_unit_circle(a.im), a.re);
}

template <typename Real>
__device__ __noinline__ Complex<Real> expm1(Complex<Real> a) {
    const Complex<Real> turn = on_unit_circle(a.im);
    const Real half = on_unit_circle(a.im / 2).im;
    return {expm1(a.re) * turn.re - 2 * half * half, exp(a.re) * turn.im};
}

template <typename Real>
__device__ __noinline__ Complex<Real> log(Complex<Real> a) {
    const int exponent = safe_exponent(a);
    const Real size = hypot(ldexp(a.re, exponent), ldexp(a.im, exponent));
    if (size > Real(0.7) && size < Real(1.4)) {  // Rounding the size would lose the digits.
        const Real larger = fmax(fabs(a.re), fabs(a.im)), smaller = fmin(fabs(a.re), fabs(a.im));
        return {log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, angle(a)};
    }
    return {log(size) - exponent * Real(0.693147180559945309417), angle(a)};
}

template <typename Real>
__device__ __noinline__ Complex<Real> log1p(Complex<Real> a) {
    Complex<Real> result = log(Complex<Real>{a.re + 1, a.im});
    if (fabs(a.re) < Real(0.5) && fabs(a.im) < Real(0.5)) {
        result.re = log1p(a.re * (2 + a.re) + a.im * a.im) / 2;
    }
    return result;
}

// Returns {p cosh y, q sinh y}, where p and q are the sine and cosine of an angle, in any order.
template <typename Real>
__device__ __noinline__ Complex<Real> hyperbolic(Real p, Real q, Real y) {
    if (fabs(y) <= Limits<Real>::EXP_IS_SAFE) {
        return {p * cosh(y), y == 0 && isnan(q) ? y : q * sinh(y)};
    }
    const Complex<Real> halves = {p / 2, (y < 0 ? -q : q) / 2};
    const Complex<Real> result = times_exp(halves, fabs(y));
    return {p == 0 ? p : result.re, q == 0 ? halves.im : result.im};
}

template <typename Real>
__device__ Complex<Real> sin(Complex<Real> a) {
    if (isinf(a.im) && !isfinite(a.re)) return {Limits<Real>::nan(), Limits<Real>::infinity()};
    const Complex<Real> turn = on_unit_circle(a.re);
    return hyperbolic(turn.im, turn.re, a.im);
}

template <typename Real>
__device__ Complex<Real> cos(Complex<Real> a) {
    if (isinf(a.im) && !isfinite(a.re)) return {Limits<Real>::infinity(), Limits<Real>::nan()};
    const Complex<Real> turn = on_unit_circle(a.re);
    return hyperbolic(turn.re, -turn.im, a.im);
}

template <typename Real>
__device__ __noinline__ Complex<Real> tanh(Complex<Real> a) {
    if (a.im == 0) return {tanh(a.re), a.im};
    if (isinf(a.re) && !isfinite(a.im)) return {copysign(Real(1), a.re), 0};
    const auto [cosine, sine] = on_unit_circle(a.im);
    if (fabs(a.re) > 22 && isfinite(a.im)) {  // sinh and cosh are equal here, or overflow.
        return {copysign(Real(1), a.re), 4 * sine * cosine * exp(-2 * fabs(a.re))};
    }
    const Real growth = sinh(a.re), divisor = growth * growth + cosine * cosine;
    return {a.re == 0 ? a.re : growth * cosh(a.re) / divisor, sine * cosine / divisor};
}

template <typename Real>
__device__ __noinline__ Complex<Real> power(Complex<Real> a, Complex<Real> b) {
    const Complex<Real> zero = {0, 0}, one = {1, 0};
    if (b == zero) return one;
    if (a == zero) return b.re > 0 ? zero : Complex<Real>{Limits<Real>::nan(), Limits<Real>::nan()};
    if (b.im != 0 || !(fabs(b.re) < 100) || b.re != int(b.re)) return exp(b * log(a));
    // Small whole powers are products, so that (1 + i)^2 is exactly 2i.
    int bits = int(fabs(b.re));
    for (; bits % 2 == 0; bits /= 2) a = a * a;
    Complex<Real> result = a;
    while (bits /= 2) {
        a = a * a;
        if (bits % 2) result = result * a;
    }
    return b.re < 0 ? one / result : result;
}
