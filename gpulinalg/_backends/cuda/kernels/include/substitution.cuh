// Substitution with a triangle (trsm), by a team of threads.
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// Divides by a reciprocal. Both numbers are first scaled until the divisor is just under 1, so that
// no size is out of reach, and the dividend overflows only if the quotient does.
struct Divisor {
    Element reciprocal;
    Real scale;

    // A zero is the caller's to report. As in LAPACK's getrf, nothing is divided by it.
    static __device__ Divisor of(Element pivot) {
        if (pivot.is_zero()) pivot = Element::of(1);
        const Real scale =
            Limits::power_of_two(max(Limits::BIAS - PARTS - exponent_of(pivot), 1 - Limits::BIAS));
        const Element scaled = pivot.scaled(scale);
        if (PARTS == 1) return {Element::of(1 / scaled.re()), scale};
        return {scaled.conjugated(true).scaled(1 / scaled.squared_size()), scale};
    }

    __device__ Element divide(Element x) const { return x.scaled(scale).times(reciprocal); }
};

// Solves L X = B in place, for the lower triangle of `l`. divide(x, k) divides by L's element
// (k, k). It ends with a barrier.
//
// The lanes of a column each solve the next few unknowns in registers. The rest of the column is
// then read and written once for all of those.
template <typename Divide>
__device__ void substitute(const Team& team, Matrix l, Matrix x, Divide divide) {
    constexpr int AT_ONCE = 4;
    team.for_each_column(x, [&](Lanes lanes, Slice column, int) {
#pragma unroll 1
        for (int first = 0; first < l.rows; first += AT_ONCE) {
            const Matrix block = l.from(first, first);
            const Slice rest = column.from(first);
            Element solved[AT_ONCE] = {};
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                if (i >= rest.length) break;
                solved[i] = rest[i];
#pragma unroll
                for (int j = 0; j < i; ++j) solved[i] = solved[i].less(block.at(i, j), solved[j]);
                solved[i] = divide(solved[i], first + i);
            }
            __syncwarp();
#pragma unroll
            for (int i = 0; i < AT_ONCE; ++i) {
                if (i < rest.length && lanes.own == 0) rest[i] = solved[i];
            }
            const Slice terms = lanes.share_of(block.column(0).from(AT_ONCE));
            lanes.share_of(rest.from(AT_ONCE)).update([&](int at, Element element) {
#pragma unroll
                for (int j = 0; j < AT_ONCE; ++j)
                    element = element.less((&terms[at])[j * l.across], solved[j]);
                return element;
            });
            __syncwarp();
        }
    });
    team.sync();
}
