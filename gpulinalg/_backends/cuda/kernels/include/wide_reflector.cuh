// The Householder reflector of a column, in double precision and at any scale.
#pragma once

#include "matrices.cuh"

// H = I - tau v v^H, as in larfg: H^H takes a column to (beta, 0, ...). The first element of v is
// 1. The others are those of the column, times `magnifier` and then times `factor`.
struct Reflector {
    Wide tau, factor;
    double beta, magnifier;

    __device__ Wide element_of_v(Wide x) const { return x.scaled(magnifier).times(factor); }
};

// Elements are scaled by a magnifier before they are squared. The largest is within safe_range of
// scaling.py, so the usual magnifier overflows no square. A column that is still tiny gets the
// strong one, with which even a subnormal's square is normal.
constexpr double USUAL_MAGNIFIER = 0x1p32, STRONG_MAGNIFIER = 0x1p600, TINY_SQUARES = 0x1p-800;

__device__ inline double square(Wide x, double magnifier = USUAL_MAGNIFIER) {
    x = x.scaled(magnifier);
    return x.times(x.conjugated(true)).re();
}

// `squares` is the sum of `square`, with that magnifier, over the elements after `head`.
__device__ inline Reflector reflector_from(Wide head, double squares, double magnifier) {
    const Wide first = head.scaled(magnifier);
    if (squares + first.im() * first.im() == 0) {
        return {Wide::of(0), Wide::of(0), head.re(), magnifier};
    }
    const double beta = -copysign(sqrt(squares + square(first, 1)), first.re());
    const Wide shifted = Wide::of(first.re() - beta, first.im());
    const Wide tau = Wide::of(-shifted.re() / beta, PARTS == 2 ? -shifted.im() / beta : 0);
    // The magnifier is a power of two, so negating its exponent inverts it.
    const double unit = __hiloint2double(0x7fe00000 - __double2hiint(magnifier), 0);
    return {tau, shifted.reciprocal(), beta * unit, magnifier};
}

// The element of v in a row, where the column has x.
__device__ inline Element reflected(const Reflector& h, Wide x, int row, int head) {
    return row > head ? h.element_of_v(x).as<Real>() : Element::of(row == head);
}
