// Cuppen's divide and conquer (stedc) on a tridiagonal matrix, from 1 x 1 parts upwards. Each level
// takes two rounds of messages. One warp finds each root, and one thread forms each eigenvector.
//
// Joining two diagonalised halves is the eigenproblem of diag(poles) + rho z z^T. Its eigenvalues
// are the roots of the secular equation 1 + rho sum(z_j^2 / (pole_j - x)) = 0, one above each pole.
// Its eigenvectors come from the z for which the computed roots are exact, so they stay orthogonal
// (Gu and Eisenstat).
//
// Deflation would be serial, so there is none. Instead, poles are made distinct and z nonzero, by
// changes far below the rounding error and far above underflow.
#pragma once

#include "eigh_team.cuh"

// In units of a segment's largest element. Pole j is a multiple of QUANTUM, plus j NUDGE. Shared
// memory keeps n far under 4096.
constexpr double QUANTUM = 0x1p-200, NUDGE = QUANTUM / 4096;
constexpr double MIN_Z = 0x1p-100, MIN_OFFSET = 0x1p-700;
constexpr double ROUNDING = 0x1p-53;

// The rows between two negligible couplings. Each segment is solved apart, on its own scale.
struct Segment {
    short start, stop;
    int exponent;  // of the power of two that brings its largest element near 1

    __device__ double scale() const { return ldexp(1.0, exponent); }
};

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

struct Level {
    int n, half;
    Tridiagonal t;
    Segment* segments;  // one for each row
    double *poles, *z;
    Root* roots;

    // The size of coupling j, or 0 if it is too small for a merge to put back.
    __device__ double coupling(int j) const {
        const double size = fabs(t.couplings[j]);
        return size * segments[j].scale() < QUANTUM ? 0 : size;
    }

    // The merge that row j takes part in. It is all zeros if the row's segment lies in one half.
    __device__ Merge merge_of(int j) const {
        const Segment own = segments[j];
        const int start = j & -(2 * half), middle = start + half;
        if (middle <= own.start || middle >= own.stop) return {};
        const double rho = coupling(middle - 1) * own.scale();
        return {max(start, int(own.start)), middle, min(middle + half, int(own.stop)), rho};
    }

    __device__ bool is_coupled(int j) const { return j < n && merge_of(j).rho > 0; }

    // Pole j minus pole k.
    __device__ double gap(int j, int k) const { return poles[j] - poles[k] + (j - k) * NUDGE; }

    // Pole j minus a root.
    __device__ double gap(int j, Root root) const { return gap(j, int(root.pole)) - root.offset; }

    // The secular function. The whole warp calls this, and each of the next three functions.
    __device__ double secular(Merge merge, Root at) const {
        double sum = 0;
#pragma unroll 4
        for (int j = merge.start + own_lane(); j < merge.stop; j += 32) {
            sum += z[j] * z[j] / gap(j, at);
        }
        return 1 + merge.rho * warp_sum(sum);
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

    // The root above pole k, by bisection on the offset's bit pattern. That takes at most 63
    // iterations, however small the offset is.
    __device__ Root root_above(int k) const {
        const Merge merge = merge_of(k);
        const int above = pole_above(merge, k);
        const double reach = above == k ? 4 * merge.rho : gap(above, k) / 2;  // z^T z is 2.
        const bool from_above = above != k && secular(merge, {double(k), reach}) < 0;
        const double pole = from_above ? above : k, direction = from_above ? -1 : 1;
        long long near = __double_as_longlong(MIN_OFFSET), far = __double_as_longlong(reach);
        while (far - near > 1) {
            const long long between = near + (far - near) / 2;
            const Root trial = {pole, direction * __longlong_as_double(between)};
            (direction * secular(merge, trial) < 0 ? near : far) = between;
        }
        return {pole, direction * __longlong_as_double(far)};
    }

    // Loewner's formula, up to a factor that all of z shares. Interlacing bounds the products.
    __device__ double exact_z(int j) const {
        const Merge merge = merge_of(j);
        double product = 1;
        for (int k = merge.start + own_lane(); k < merge.stop; k += 32) {
            product *= gap(j, roots[k]) / (k == j ? -1 : gap(j, k));
        }
        return sqrt(across_warp(product, [](double a, double b) { return a * b; }));
    }
};

// The block's rows of the eigenvectors so far.
struct Basis {
    Wide* rows;
    Ends* ends;
};

// Sets pole j and z_j, and pads the half's eigenvector with zeros to the length of the merge.
__device__ inline void pose(const Level& level, Ends& ends, int j) {
    const Merge merge = level.merge_of(j);
    if (merge.middle == merge.stop) return;
    double& inner = j < merge.middle ? ends.last : ends.first;
    const bool negated = j >= merge.middle && level.t.couplings[merge.middle - 1] < 0;
    level.z[j] = copysign(fmax(fabs(inner), MIN_Z), negated ? -inner : inner);
    level.poles[j] = rint(level.t.diagonal[j] * level.segments[j].scale() / QUANTUM) * QUANTUM;
    inner = 0;
}

// Computes column k of the next basis, and its eigenvalue.
__device__ inline void rotate(const Level& level, Basis from, Basis to, int k, bool with_rows) {
    const int n = level.n;
    const Merge merge = level.merge_of(k);
    if (merge.rho == 0) {
        to.ends[k] = from.ends[k];
        for (int r = 0; r < ROWS && with_rows; ++r) to.rows[r * n + k] = from.rows[r * n + k];
        return;
    }
    const Root root = level.roots[k];
    Wide sums[ROWS] = {};
    double first = 0, last = 0, squares = 0;
#pragma unroll 4
    for (int j = merge.start; j < merge.stop; ++j) {
        const double element = level.z[j] / level.gap(j, root);
        squares += element * element;
        first += element * from.ends[j].first;
        last += element * from.ends[j].last;
        if (!with_rows) continue;
#pragma unroll
        for (int r = 0; r < ROWS; ++r) {
            const Wide x = from.rows[r * n + j];
            sums[r] = Wide::of(sums[r].re() + element * x.re(), sums[r].im() + element * x.im());
        }
    }
    const double unit = 1 / sqrt(squares);
    to.ends[k] = {first * unit, last * unit};
#pragma unroll
    for (int r = 0; r < ROWS; ++r) to.rows[r * n + k] = sums[r].scaled(unit);
    level.t.diagonal[k] = (level.poles[int(root.pole)] + root.offset) / level.segments[k].scale();
}

// Finds the segment of row j. The search ends, since coupling n - 1 is zero.
__device__ inline Segment segment_of(Tridiagonal t, int j) {
    int start = j;
    while (start && t.couplings[start - 1] != 0) --start;
    int stop = start;
    double largest = 0x1p-1000;  // so that the scale is finite
    do {
        largest = fmax(largest, fmax(fabs(t.diagonal[stop]), fabs(t.couplings[stop])));
    } while (t.couplings[stop++] != 0);
    return {short(start), short(stop), -ilogb(largest)};
}

// Finds the segments, and takes out of the diagonal what each merge will put back.
__device__ inline void divide(const Level& level) {
    const Tridiagonal t = level.t;
    for (int j = threadIdx.x; j < level.n - 1; j += THREADS) {
        const double mean = sqrt(fabs(t.diagonal[j])) * sqrt(fabs(t.diagonal[j + 1]));
        if (fabs(t.couplings[j]) <= ROUNDING * mean) t.couplings[j] = 0;
    }
    __syncthreads();
    for (int j = threadIdx.x; j < level.n; j += THREADS) level.segments[j] = segment_of(t, j);
    __syncthreads();
    for (int j = threadIdx.x; j < level.n; j += THREADS) {
        t.diagonal[j] -= level.coupling(j) + (j ? level.coupling(j - 1) : 0);
    }
}

// Leaves the eigenvalues, in no order, on the diagonal of `t`. Returns the block's rows of U times
// the eigenvectors, which lie in `u` or in `other_rows`.
__device__ inline Wide* diagonalise(Team& team, Tridiagonal t, Wide* u, Wide* other_rows,
                                    double* spare) {
    const int n = team.n, row = team.row;
    static_assert(9 <= SPARE_VECTORS);  // The segments, laid out last, end at spare + 9 n.
    Level level = {n, 1, t, (Segment*)(spare + 8 * n), spare, spare + n, (Root*)(spare + 2 * n)};
    Basis from = {u, (Ends*)(spare + 4 * n)}, to = {other_rows, (Ends*)(spare + 6 * n)};
    divide(level);
    for (int j = threadIdx.x; j < n; j += THREADS) from.ends[j] = {1, 1};

    for (; level.half < n; level.half *= 2) {
        for (int j = threadIdx.x; j < n; j += THREADS) pose(level, from.ends[j], j);
        __syncthreads();

        const auto roots = team.open_round<Root>();
        if (level.is_coupled(row)) roots.post(row, level.root_above(row));
        for (int j = threadIdx.x; j < n; j += THREADS) {
            if (level.is_coupled(j)) level.roots[j] = roots.await(j);
        }
        __syncthreads();

        const auto sizes = team.open_round<double>();
        if (level.is_coupled(row)) sizes.post(row, level.exact_z(row));
        for (int j = threadIdx.x; j < n; j += THREADS) {
            if (level.is_coupled(j)) level.z[j] = copysign(sizes.await(j), level.z[j]);
        }
        __syncthreads();

        for (int k = threadIdx.x; k < n; k += THREADS) {
            rotate(level, from, to, k, team.wants_vectors);
        }
        __syncthreads();
        const Basis used = from;
        from = to;
        to = used;
    }
    __syncthreads();
    return from.rows;
}
