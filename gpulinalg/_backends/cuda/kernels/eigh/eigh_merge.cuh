// Cuppen's divide and conquer (stedc) on a tridiagonal matrix, from 1 x 1 parts upwards. Each level
// takes two rounds of messages. One warp finds each root, and one thread forms each eigenvector.
#pragma once

#include "secular.cuh"

struct Level : Secular {
    int n, half;
    Tridiagonal t;
    Segment* segments;  // one for each row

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
};

// The block's rows of the eigenvectors so far.
struct Basis {
    Wide* rows;
    Ends* ends;
};

__device__ inline void pose(const Level& level, Ends& ends, int j) {
    const Merge merge = level.merge_of(j);
    if (merge.middle == merge.stop) return;
    const double value = level.t.diagonal[j] * level.segments[j].scale();
    level.pose(merge, j, value, ends, level.t.couplings[merge.middle - 1]);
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
        const double element = level.element(j, root);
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
    level.t.diagonal[k] = level.value_of(root) / level.segments[k].scale();
}

// Finds the segment of row j. The search ends, since coupling n - 1 is zero.
__device__ inline Segment segment_of(Tridiagonal t, int j) {
    int start = j;
    while (start && t.couplings[start - 1] != 0) --start;
    int stop = start;
    double largest = 0;
    do {
        largest = fmax(largest, fmax(fabs(t.diagonal[stop]), fabs(t.couplings[stop])));
    } while (t.couplings[stop++] != 0);
    return Segment::of(start, stop, largest);
}

// Finds the segments, and takes out of the diagonal what each merge will put back.
__device__ inline void divide(const Level& level) {
    const Tridiagonal t = level.t;
    for (int j = threadIdx.x; j < level.n - 1; j += THREADS) {
        if (splits_after(t, j)) t.couplings[j] = 0;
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
    Level level = {{spare, spare + n, (Root*)(spare + 2 * n)}, n, 1, t, (Segment*)(spare + 8 * n)};
    Basis from = {u, (Ends*)(spare + 4 * n)}, to = {other_rows, (Ends*)(spare + 6 * n)};
    divide(level);
    for (int j = threadIdx.x; j < n; j += THREADS) from.ends[j] = {1, 1};

    for (; level.half < n; level.half *= 2) {
        for (int j = threadIdx.x; j < n; j += THREADS) pose(level, from.ends[j], j);
        __syncthreads();

        const auto roots = team.open_round<Root>();
        if (level.is_coupled(row)) roots.post(row, level.root_above(level.merge_of(row), row));
        for (int j = threadIdx.x; j < n; j += THREADS) {
            if (level.is_coupled(j)) level.roots[j] = roots.await(j);
        }
        __syncthreads();

        const auto sizes = team.open_round<double>();
        if (level.is_coupled(row)) sizes.post(row, level.exact_z(level.merge_of(row), row));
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
