// Householder's reduction of a Hermitian A to the tridiagonal U^H A U, in one round a column.
#pragma once

#include "eigh_team.cuh"

// H = I - tau v v^H, with which H^H takes a column to (beta, 0, ...). v starts with a 1, and goes
// on with that column times `factor`.
struct Reflector {
    Wide tau, factor;
    double beta;
};

// The largest element is within ranges.safe_range. So magnified squares do not overflow, and those
// near underflow are far below the rounding error.
constexpr double MAGNIFIER = 0x1p32, NEGLIGIBLE_SQUARES = 0x1p-1000;

__device__ inline double magnified_square(Wide x) {
    x = x.scaled(MAGNIFIER);
    return x.times(x.conjugated(true)).re();
}

// `squares` are those of the elements after the head.
__device__ inline Reflector reflector_for(Wide head, double squares) {
    if (squares + magnified_square(Wide::of(head.im())) < NEGLIGIBLE_SQUARES) {
        return {Wide::of(0), Wide::of(0), head.re()};
    }
    const double length = sqrt(squares + magnified_square(head)) / MAGNIFIER;
    const double beta = -copysign(length, head.re());
    const Wide shifted = Wide::of(head.re() - beta, head.im());
    return {Wide::of(-shifted.re() / beta, -shifted.im() / beta), shifted.reciprocal(), beta};
}

// a conj(b), with no fused step, so that swapping the two gives exactly the conjugate.
__device__ inline Wide unfused_outer(Wide a, Wide b) {
    if (PARTS == 1) return Wide::of(__dmul_rn(a.re(), b.re()));
    return Wide::of(__dmul_rn(a.re(), b.re()) + __dmul_rn(a.im(), b.im()),
                    __dmul_rn(a.im(), b.re()) - __dmul_rn(a.re(), b.im()));
}

// Element (i, j) of A - v w^H - w v^H. Two warps hold the two triangles, which must stay alike.
__device__ inline Wide updated(Wide a, Wide v_i, Wide w_i, Wide v_j, Wide w_j) {
    const Wide one = unfused_outer(v_i, w_j), other = unfused_outer(w_i, v_j);
    return Wide::of(a.re() - (one.re() + other.re()), a.im() - (one.im() + other.im()));
}

// By a warp, over the elements from `first` on.
__device__ inline Wide row_times(const Wide* row, const Wide* v, int first, int n) {
    Wide negated = Wide::of(0);
#pragma unroll 4
    for (int j = first + own_lane(); j < n; j += 32) negated = negated.less(row[j], v[j]);
    return Wide::of(-warp_sum(negated.re()), PARTS == 2 ? -warp_sum(negated.im()) : 0);
}

// A row's elements of tau A v, and of the column that is reflected next.
struct RowReport {
    Wide product, next;
};

// `a` and `u` are the warp's rows of A and of the identity. `spare` has room for three vectors, and
// holds the first column of A.
__device__ inline void tridiagonalise(Team& team, Wide* a, Wide* u, Wide* spare, Tridiagonal t) {
    __shared__ double partials[2][ROWS];
    const int n = team.n, row = team.row;
    Wide *column = spare, *v = spare + n, *w = spare + 2 * n;

    // A thread reads only the elements of `column` that it wrote, until the barrier of this sum.
    double squares = 0;
    for (int j = threadIdx.x; j < n; j += THREADS) squares += (j > 1) * magnified_square(column[j]);
    squares = block_sum(squares, partials[0]);

    for (int head = 1; head < n; ++head) {
        const Reflector h = reflector_for(column[head], squares);
        if (threadIdx.x == 0) {
            t.diagonal[head - 1] = column[head - 1].re();
            t.couplings[head - 1] = h.beta;
        }
        __syncthreads();  // The last update has finished with v and w.
        for (int j = head + threadIdx.x; j < n; j += THREADS) {
            v[j] = j == head ? Wide::of(1) : column[j].times(h.factor);
        }
        __syncthreads();

        const auto reports = team.open_round<RowReport>(head);
        if (head <= row && row < n) {
            reports.post(row, {row_times(a, v, head, n).times(h.tau), a[head]});
        }
        if (team.wants_vectors) {  // This fills the time in which the reports travel.
            const Wide along = row_times(u, v, head, n).times(h.tau);
#pragma unroll 4
            for (int j = head + own_lane(); j < n; j += 32) {
                u[j] = u[j].less(along, v[j].conjugated(true));
            }
        }

        // With p = tau A v, H^H A H is the update by w = p - (tau p^H v / 2) v.
        double overlap = 0;
        for (int j = head + threadIdx.x; j < n; j += THREADS) {
            const RowReport report = reports.await(j);
            w[j] = report.product;
            column[j] = report.next;
            overlap += report.product.conjugated(true).times(v[j]).times(h.tau).re();
        }
        const Wide half = Wide::of(block_sum(overlap, partials[1]) / 2);
        const Wide w_head = w[head].less(half, v[head]);
        squares = 0;
        for (int j = head + threadIdx.x; j < n; j += THREADS) {
            if (j > head) w[j] = w[j].less(half, v[j]);
            column[j] = updated(column[j], v[j], j > head ? w[j] : w_head, v[head], w_head);
            if (j > head + 1) squares += magnified_square(column[j]);
        }
        squares = block_sum(squares, partials[0]);

        if (head < row && row < n) {
            const Wide v_own = v[row], w_own = w[row];
#pragma unroll 4
            for (int j = head + 1 + own_lane(); j < n; j += 32) {
                a[j] = updated(a[j], v_own, w_own, v[j], w[j]);
            }
        }
    }
    if (threadIdx.x == 0) {
        t.diagonal[n - 1] = column[n - 1].re();
        t.couplings[n - 1] = 0;
    }
    __syncthreads();
}
