// One merge of Cuppen's divide and conquer (laed3, laed4), with one warp for each root.
//
// Joining two diagonalised halves is the eigenproblem of diag(poles) + rho z z^T. Its eigenvalues
// are the roots of the secular equation 1 / rho + sum(z_j^2 / (pole_j - x)) = 0, one above each
// pole. Its eigenvectors come from the z for which the computed roots are exact, so they stay
// orthogonal (Gu and Eisenstat).
//
// Deflation would be serial, and would make the sizes depend on the data, so there is none.
// Instead, poles are made distinct and z nonzero, by changes far below the rounding error and far
// above underflow.
#pragma once

#include "eigh_team.cuh"
#include "reciprocal.cuh"

// In units of a segment's largest element. Pole j is a multiple of QUANTUM, plus j NUDGE, so n must
// be under 65536. No root is then nearer to a pole than MIN_OFFSET.
constexpr double QUANTUM = 0x1p-200, NUDGE = QUANTUM / 65536;
constexpr double MIN_Z = 0x1p-100, MIN_OFFSET = 0x1p-450;
constexpr double ROUNDING = 0x1p-53;

// The rows between two negligible couplings. Each segment is solved apart, on its own scale.
struct Segment {
    unsigned short start, stop;
    int exponent;  // of the power of two that brings its largest element near 1

    static __device__ Segment of(int start, int stop, double largest) {
        const int exponent = -ilogb(fmax(largest, 0x1p-1000));  // The scale must be finite.
        return {(unsigned short)start, (unsigned short)stop, exponent};
    }

    __device__ double scale() const { return ldexp(1.0, exponent); }
};

// Whether a segment ends after row j, which is not the last.
__device__ inline bool splits_after(Tridiagonal t, int j) {
    const double mean = sqrt(fabs(t.diagonal[j])) * sqrt(fabs(t.diagonal[j + 1]));
    return fabs(t.couplings[j]) <= ROUNDING * mean;
}

// A root is kept as an offset from the nearest pole, so its distance from every pole is accurate.
struct Root {
    double pole, offset;  // The pole's index is a double, as all words of a message are.
};

// The first and last elements of an eigenvector of one part, which are all that z needs.
struct Ends {
    double first, last;
};

struct Merge {
    int start, middle, stop;
    double rho;  // 0 if the halves are not coupled, or if there is only one
};

// The secular function at a point.
struct Sample {
    double value, size;   // the sum of its terms, and of their magnitudes
    double below, above;  // the parts of its slope that come from the poles on each side
};

// The root in (0, span) of c - near / x + far / (span - x), which has `value` at x = `at`.
__device__ inline double root_of_two_poles(double near, double far, double span, double at,
                                           double value) {
    const double c = value + near * reciprocal(at) - far * reciprocal(span - at);
    const double sum = c * span + far + near, difference = c * span + far - near;
    const double root = sqrt(difference * difference + 4 * near * far);
    return sum > 0 ? 2 * near * span * reciprocal(sum + root) : (sum - root) * reciprocal(2 * c);
}

// Halfway between the bit patterns of two positive numbers, so that 63 halvings end any search.
__device__ inline double halfway(double low, double high) {
    const long long start = __double_as_longlong(low);
    return __longlong_as_double(start + (__double_as_longlong(high) - start) / 2);
}

// The merges of one level. Each array has an element for each row of the matrix.
struct Secular {
    double *poles, *z;
    Root* roots;

    // Sets pole j and z_j, from an eigenpair of one half and the coupling between the halves. The
    // eigenvector is padded with zeros to the length of the merge.
    __device__ void pose(Merge merge, int j, double value, Ends& ends, double coupling) const {
        const bool is_upper = j < merge.middle;
        const double inner = is_upper ? ends.last : ends.first * copysign(1.0, coupling);
        z[j] = copysign(fmax(fabs(inner), MIN_Z), inner);
        poles[j] = rint(value / QUANTUM) * QUANTUM;
        ends = is_upper ? Ends{ends.first, 0} : Ends{0, ends.last};
    }

    // Pole j minus pole k.
    __device__ double gap(int j, int k) const { return poles[j] - poles[k] + (j - k) * NUDGE; }

    // Pole j minus a root.
    __device__ double gap(int j, Root root) const { return gap(j, int(root.pole)) - root.offset; }

    __device__ double value_of(Root root) const { return poles[int(root.pole)] + root.offset; }

    // Element j of a root's eigenvector, before that is normalised. z must be the exact one.
    __device__ double element(int j, Root root) const { return z[j] * reciprocal(gap(j, root)); }

    // The whole warp calls this, and each of the functions after it.
    __device__ Sample sample(Merge merge, Root at) const {
        double value = 0, size = 0, below = 0, above = 0;
#pragma unroll 4
        for (int j = merge.start + own_lane(); j < merge.stop; j += 32) {
            const double ratio = element(j, at), term = z[j] * ratio, distance = gap(j, at);
            value += term;
            size += fabs(term);
            if (distance < 0) below += ratio * ratio;
            else above += ratio * ratio;
        }
        const double constant = reciprocal(merge.rho);
        return {constant + warp_sum(value), constant + warp_sum(size), warp_sum(below),
                warp_sum(above)};
    }

    // The index of the next pole above pole k, or k itself if that is the highest.
    __device__ int pole_above(Merge merge, int k) const {
        int found = k;
        const auto consider = [&](int j) {
            if (gap(j, k) > 0 && (found == k || gap(j, found) < 0)) found = j;
        };
        for (int j = merge.start + own_lane(); j < merge.stop; j += 32) consider(j);
        for (int distance = 16; distance; distance /= 2) {
            consider(__shfl_xor_sync(0xffffffff, found, distance));
        }
        return found;
    }

    // The root above pole k. Each step fits the two poles around it to the function's value and
    // slope, by Li's fixed weight method or his middle way, and changes method if that gains
    // little. Bisection takes over where a step leaves the bracket, and ends a slow search.
    __device__ Root root_above(Merge merge, int k) const {
        constexpr int FREE_STEPS = 10;
        const int above = pole_above(merge, k);
        const double span = above == k ? 8 * merge.rho : gap(above, k);  // z^T z is 2.
        double offset = span / 2, low = MIN_OFFSET, high = offset, previous = 0, direction = 1;
        int pole = k;
        bool has_fixed_weight = true;
        for (int step = 0;; ++step) {
            const Sample at = sample(merge, {double(pole), direction * offset});
            if (step == 0 && at.value < 0) pole = above, direction = -1;
            const double value = direction * at.value, slope = at.below + at.above;
            // No pole is nearer than the offset, so Newton's step then leaves only rounding errors.
            if (fabs(value) <= 0x1p-27 * offset * slope) {
                return {double(pole), direction * (offset - value * reciprocal(slope))};
            }
            (value < 0 ? low : high) = offset;
            const double middle = halfway(low, high);
            if (fabs(value) <= 4 * ROUNDING * at.size || !(low < middle)) break;

            if (value * previous > 0 && fabs(value) > fabs(previous) / 10) has_fixed_weight ^= true;
            previous = value;
            const double own_ratio = z[pole] * reciprocal(offset), own = own_ratio * own_ratio;
            const double behind = direction > 0 ? at.below : at.above;
            const double ahead = direction > 0 ? at.above : at.below;
            const double near = has_fixed_weight ? own : behind;
            const double far = ahead + fmax(behind - near, 0.0), rest = span - offset;
            const double next =
                root_of_two_poles(near * offset * offset, far * rest * rest, span, offset, value);
            const bool is_trusted = step < FREE_STEPS || step % 2;
            offset = is_trusted && low < next && next < high ? next : middle;
        }
        return {double(pole), direction * offset};
    }

    // Loewner's formula, up to a factor that all of z shares. Interlacing bounds the products.
    __device__ double exact_z(Merge merge, int j) const {
        double product = 1;
#pragma unroll 4
        for (int k = merge.start + own_lane(); k < merge.stop; k += 32) {
            product *= gap(j, roots[k]) / (k == j ? -1 : gap(j, k));
        }
        return sqrt(across_warp(product, [](double a, double b) { return a * b; }));
    }
};
