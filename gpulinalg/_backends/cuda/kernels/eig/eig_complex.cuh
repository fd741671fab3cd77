// Complex numbers, which eigenvalues are even where the elements are real.
#pragma once

#include "scaling.cuh"

// The spacing of the numbers just over 1.
constexpr Real EPS = 2 * Limits::ROUNDING;

// The sum of the parts' magnitudes, by which LAPACK compares complex numbers.
__device__ inline Real size_of(Element x) { return fabs(x.re()) + (PARTS == 2 ? fabs(x.im()) : 0); }

struct Complex {
    Real re, im;

    static __device__ Complex of(Element x) { return {x.re(), x.im()}; }
    __device__ Element element() const { return Element::of(re, im); }

    __device__ Real size() const { return fabs(re) + fabs(im); }
    __device__ Real squared_size() const { return re * re + im * im; }
    __device__ Complex conjugated() const { return {re, -im}; }

    __device__ Complex operator+(Complex b) const { return {re + b.re, im + b.im}; }
    __device__ Complex operator-(Complex b) const { return {re - b.re, im - b.im}; }
    __device__ Complex operator*(Real b) const { return {re * b, im * b}; }
    __device__ Complex operator*(Complex b) const {
        return {re * b.re - im * b.im, re * b.im + im * b.re};
    }
    __device__ Complex operator*(Element b) const {
        return PARTS == 1 ? *this * b.re() : *this * of(b);
    }

    // Smith's formula, which squares nothing.
    __device__ Complex reciprocal() const {
        const bool is_mostly_real = fabs(re) >= fabs(im);
        const Real large = is_mostly_real ? re : im, small = is_mostly_real ? im : re;
        const Real ratio = small / large, scale = 1 / (large + small * ratio);
        return is_mostly_real ? Complex{scale, -ratio * scale} : Complex{ratio * scale, -scale};
    }

    // A square root. That of a real number is real, or is imaginary and above the axis.
    __device__ Complex root() const {
        const Real scale = size();
        if (scale < Limits::TINY) return {0, 0};
        const Real modulus = im == 0 ? scale : scale * sqrt((*this * (1 / scale)).squared_size());
        const Real larger = sqrt((modulus + fabs(re)) / 2), smaller = im / (2 * larger);
        return re >= 0 ? Complex{larger, smaller} : Complex{smaller, larger};
    }
};

// The eigenvalues of [[a, b], [c, d]]. `far` is d + offset, and has the eigenvector (offset, c).
struct EigenvaluePair {
    Complex offset, far, near;

    static __device__ EigenvaluePair of(Element a, Element b, Element c, Element d) {
        const Complex last = Complex::of(d), half_gap = (Complex::of(a) - last) * Real(0.5);
        // Squares are taken in this unit, so that they stay in range.
        const Real unit = fmax(fmax(half_gap.size(), sqrt(size_of(b)) * sqrt(size_of(c))),
                               sqrt(Limits::TINY));
        const Real inverse = 1 / unit;
        const Complex p = half_gap * inverse;
        const Complex q = Complex::of(b.scaled(inverse).times(c.scaled(inverse)));
        const Complex root = (p * p + q).root();
        const Complex z = p.re * root.re + p.im * root.im < 0 ? p - root : p + root;
        const Complex offset = z * unit, far = last + offset;
        if (PARTS == 1 && offset.im != 0) return {offset, far, far.conjugated()};
        return {offset, far, z.size() < Limits::TINY ? last : last - q * z.reciprocal() * unit};
    }
};
