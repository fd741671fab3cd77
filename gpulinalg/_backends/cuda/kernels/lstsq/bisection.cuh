// The singular values of a bidiagonal matrix by bisection, each to its own last digits.
//
// The QR iteration is one long serial chain. Here every value has its own lanes, which test several
// points at once.
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// Coupling k joins rows k and k + 1. The last is zero.
struct Bidiagonal {
    const Real *diagonal, *couplings;
    int n;

    // Counts the negative pivots of B^T B - x^2, by the stationary qd transform (laneg).
    __device__ int count_under(Real x) const {
        const Real shift = x * x;
        Real carried = -shift;
        int count = 0;
#pragma unroll 2
        for (int k = 0; k < n; ++k) {
            Real pivot = diagonal[k] * diagonal[k] + carried;
            count += pivot < 0;
            // Raising a pivot to the rounding error of its terms keeps the quotient in range.
            const Real least = fmax(Limits::ROUNDING * fabs(carried), Limits::TINY);
            pivot = copysign(fmax(fabs(pivot), least), pivot);
            carried = carried / pivot * (couplings[k] * couplings[k]) - shift;
        }
        return count;
    }
};

// The numbers of the 2^EXPONENT_BITS binades under 2^top, counted upwards from 0.
struct Ladder {
    static constexpr int FRACTION_BITS = sizeof(Real) == 4 ? 23 : 52;
    static constexpr int EXPONENT_BITS = sizeof(Real) == 4 ? 5 : 6;

    int top;

    __device__ Real at(long long rung) const {
        constexpr long long ONE = 1ll << FRACTION_BITS;
        const int exponent = top - (1 << EXPONENT_BITS) + int(rung >> FRACTION_BITS);
        return Real(ONE + (rung & (ONE - 1))) * Limits::power_of_two(exponent - FRACTION_BITS);
    }
};

// The values that one team finds. The first two of all are the extremes, which decide the rank.
struct Chosen {
    int first, count, n;

    // Counts the values over one of them.
    __device__ int place_of(int at) const { return first + at ? n - first - at : 0; }
};

// Writes the values of a matrix that is scaled to Limits::TOP, with the largest first. One that is
// under the ladder gets its lowest rung. It ends with a barrier.
__device__ inline void bisect(const Team& team, Bidiagonal b, Chosen chosen, Real* values) {
    int exponent = Limits::BIAS;
    team.for_each(b.n, [&](int k) {
        const Real larger = fmax(fabs(b.diagonal[k]), fabs(b.couplings[k]));
        exponent = max(exponent, Limits::biased_exponent(larger));
    });
    // No value is over twice the largest element.
    const Ladder ladder = {team.largest(exponent) - Limits::BIAS + 2};
    // Not a clamp to [0, 5]: ptxas 13.0 fuses that with the lanes' test for 5, and gets it wrong.
    const int lane_bits = bits_to_hold(min(team.size() >> bits_to_hold(chosen.count), 32));
    const Lanes lanes = {team.own & ((1 << lane_bits) - 1), lane_bits};
    const int digit = lane_bits ? lanes.own : 1;
#pragma unroll 1
    for (int first = 0; first < chosen.count; first += team.size() >> lane_bits) {
        const int at = first + (team.own >> lane_bits), smaller = b.n - 1 - chosen.place_of(at);
        const bool is_chosen = at < chosen.count;
        long long rung = 0;
#pragma unroll 1
        for (int bits = Ladder::FRACTION_BITS + Ladder::EXPONENT_BITS; bits > 0;) {
            const int taken = min(max(lane_bits, 1), bits);
            bits -= taken;
            const long long tried = rung + ((long long)digit << bits);
            const bool is_under =
                is_chosen && digit < 1 << taken && b.count_under(ladder.at(tried)) <= smaller;
            rung += (long long)lanes.largest(is_under ? digit : 0) << bits;
        }
        if (is_chosen && lanes.own == 0) values[chosen.place_of(at)] = ladder.at(rung);
    }
    team.sync();
}
