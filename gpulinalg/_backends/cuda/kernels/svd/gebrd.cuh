// What the two reductions to bidiagonal form share. Their blocks wait for each other's messages, so
// a launch must be cooperative.
//
// A "line" is the column or the row that a reflector reduces. Its "head" is the element that stays.
//
// Macros: those of sums.cuh.
#pragma once

#include "messages.cuh"
#include "scaling.cuh"
#include "sums.cuh"
#include "wide_reflector.cuh"

// The bidiagonal matrix, and the reflectors' scalars.
struct Results {
    double *diagonal, *couplings;
    Element *left_tau, *right_tau;

    __device__ void record(bool is_left, int number, const Reflector& h) const {
        (is_left ? diagonal : couplings)[number] = h.beta;
        (is_left ? left_tau : right_tau)[number] = h.tau.conjugated(!is_left).as<Real>();
    }
};

// The power of two that takes an element with this `exponent_of` to about 1.
__device__ inline Real magnifier_for(int exponent) {
    return Limits::power_of_two(Limits::BIAS - exponent);
}

// H^H A is A - v (conj(tau) v^H A), and v starts with 1. This returns one element of that bracket.
// It takes A's element beside the head, and the sum over the magnified line's other elements.
__device__ inline Wide product_with(const Reflector& h, Wide beside_head, Wide sum) {
    const Wide along = plus_product(beside_head, h.factor.conjugated(true), sum);
    return along.times(h.tau.conjugated(true));
}
