// The roots of the secular equation 1 / rho + sum(z_j^2 / (pole_j - x)) = 0, one above each pole
// (laed4), and the z for which the computed roots are exact (Gu and Eisenstat).
//
// The matrix is scaled to about 1, and z^T z is 2. Deflation would be serial, so there is none.
// Instead, poles are made distinct and z nonzero, by changes below the rounding error.
#pragma once

#include "block_layout.cuh"

// A pole is a multiple of QUANTUM, plus NUDGE times its index. rho is at least QUANTUM. No root is
// then nearer to a pole than MIN_OFFSET, which is a normal number.
constexpr bool IS_SINGLE = sizeof(Real) == 4;
constexpr Real QUANTUM = IS_SINGLE ? 0x1p-60 : 0x1p-200, NUDGE = QUANTUM / SIZE;
constexpr Real MIN_Z = IS_SINGLE ? 0x1p-26 : 0x1p-100, MIN_OFFSET = MIN_Z * MIN_Z * NUDGE / 16;
// The iteration is of third order, so after a relative step this small, only rounding is left.
constexpr Real LAST_STEP = IS_SINGLE ? 0x1p-9 : 0x1p-19;
constexpr int STEPS_BEFORE_BISECTING = 8, MAX_STEPS = 200;

struct alignas(2 * sizeof(Real)) Pole {
    Real rounded, nudge;

    __device__ Real minus(Pole other) const {
        return (rounded - other.rounded) + (nudge - other.nudge);
    }
};

// A root is kept as an offset from the nearest pole, so its distance from every pole is accurate.
struct alignas(16) Root {
    Pole origin;
    Real offset;

    __device__ Real distance_to(Pole pole) const { return pole.minus(origin) - offset; }
};

// The secular function at a trial root, times its offset. With t_j = offset / (pole_j - x), which
// is at most 1 in size, the sums are over all poles but the origin.
struct Sums {
    Real value;  // offset / rho + sum(z_j^2 t_j)
    Real size;   // the same of the magnitudes
    Real slope, bend;  // sum(z_j^2 t_j^2) and sum(z_j^2 t_j^3)

    // Returns the factor that takes the offset to the root of a model. That has the origin's own
    // term, and one more pole and a constant, which match two derivatives of the other terms.
    __device__ Real step(Real weight) const {
        const Real curve = fmax(bend * reciprocal(fmax(slope, Limits::TINY)), Limits::ROUNDING - 1);
        const Real unit = reciprocal(size + weight);  // so that no square underflows
        const Real a = (slope - value * curve) * unit, c = weight * (1 + curve) * unit,
                   b = (value * (1 + curve) + weight * curve - slope) * unit;
        // a y^2 + b y = c
        const Real square = fmax(b * b + 4 * a * c, Limits::TINY);
        const Real sum = fabs(b) + square * inverse_root(square);
        return (b > 0 ? 2 * c : sum) * reciprocal(b > 0 ? sum : 2 * a);
    }
};

// The equation of the poles from `start` to `stop`, which some lanes share. The whole warp calls
// each function, and lanes with nothing to do have no poles.
struct Secular {
    Lanes lanes;
    int start, stop;
    Real rho;
    const Pole* poles;
    const Real* z;

    template <typename Action>
    __device__ void for_each_pole(Action action) const {
#pragma unroll 2
        for (int j = start + lanes.own; j < stop; j += 1 << lanes.bits) action(j);
    }

    // The index of the next pole above pole k, or SIZE if there is none.
    __device__ int pole_above(int k) const {
        const Real own = poles[k].rounded;
        Real lowest = infinity();
        int found = SIZE;
        for_each_pole([&](int j) {
            const Real other = poles[j].rounded;
            if ((other > own || (other == own && j > k)) && other < lowest) {
                lowest = other;
                found = j;
            }
        });
        const Real of_all = lanes.reduce(lowest, [](Real a, Real b) { return fmin(a, b); });
        if (lowest != of_all) found = SIZE;
        return lanes.reduce(found, [](int a, int b) { return min(a, b); });
    }

    __device__ Sums sums_at(Root trial, int origin) const {
        Sums own = {};
        for_each_pole([&](int j) {
            const Real t = trial.offset * reciprocal(trial.distance_to(poles[j]));
            const Real z_j = j == origin ? 0 : z[j], term = z_j * z_j * t;
            own = {own.value + term, own.size + fabs(term), own.slope + term * t,
                   own.bend + term * t * t};
        });
#pragma unroll 1
        for (int distance = 1; distance < 1 << lanes.bits; distance *= 2) {
            const auto join = [&](Real x) { return x + __shfl_xor_sync(WHOLE_WARP, x, distance); };
            own = {join(own.value), join(own.size), join(own.slope), join(own.bend)};
        }
        const Real constant = trial.offset * reciprocal(rho);
        return {own.value + constant, own.size + fabs(constant), own.slope, own.bend};
    }

    __device__ Root root_above(int k, int* flag) const {
        const int above = pole_above(k);
        const Real halfway = above < SIZE ? poles[above].minus(poles[k]) / 2 : infinity();
        // These bracket the size of the offset. No root is more than 2 rho above its pole.
        Real near = MIN_OFFSET, far = fmin(halfway, Real(2.125) * rho);
        Root root = {poles[k], far};
        int origin = k;
        bool is_found = start == stop;
#pragma unroll 1
        for (int steps = 0; __any_sync(WHOLE_WARP, !is_found); ++steps) {
            const Sums sums = sums_at(root, origin);
            const Real weight = z[origin] * z[origin], excess = sums.value - weight;
            const Real factor = sums.step(weight), size = fabs(root.offset);
            if (is_found) continue;
            if (steps == 0 && excess < 0 && above < SIZE) {
                origin = above;
                root = {poles[above], -far};
                continue;
            }
            (excess < 0 ? near : far) = size;
            Real next = size * factor;
            is_found = fabs(factor - 1) <= LAST_STEP;
            if (!is_found) {
                const bool bisects = steps > STEPS_BEFORE_BISECTING && steps % 2;
                if (bisects || !(near < next && next < far))
                    next = near * inverse_root(near) * (far * inverse_root(far));
                is_found = fabs(excess) <= 2 * Limits::ROUNDING * (sums.size + weight) ||
                           far - near <= 16 * Limits::ROUNDING * far || steps == MAX_STEPS;
                if (is_found) next = size;
                if (steps == MAX_STEPS) *flag = 1;
            }
            root.offset = copysign(next, root.offset);
        }
        return root;
    }

    // Loewner's formula. Interlacing keeps every partial product in range.
    __device__ Real exact_z(int j, const Root* roots) const {
        const Pole own = poles[j];
        Real product = 1;
        for_each_pole([&](int k) {
            product *= roots[k].distance_to(own) * reciprocal(k == j ? -rho : own.minus(poles[k]));
        });
        product = lanes.reduce(product, [](Real a, Real b) { return a * b; });
        return copysign(product * inverse_root(product), z[j]);
    }
};
