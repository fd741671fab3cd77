// Householder's reduction (sytd2, hetd2) of a Hermitian A to the tridiagonal U^H A U. Each column
// takes one round of messages.
#pragma once

#include "eigh_team.cuh"
#include "hermitian_update.cuh"
#include "wide_reflector.cuh"

// The whole block calls this. `squares` is the sum of `square` over the elements after `head`.
__device__ inline Reflector reflector_for(const Wide* column, int head, int n, double squares,
                                          double* partials) {
    double magnifier = USUAL_MAGNIFIER;
    if (squares + square(column[head]) < TINY_SQUARES) {
        magnifier = STRONG_MAGNIFIER;
        squares = 0;
        for (int j = head + 1 + threadIdx.x; j < n; j += THREADS) {
            squares += square(column[j], magnifier);
        }
        squares = block_sum(squares, partials);
    }
    return reflector_from(column[head], squares, magnifier);
}

// The sum of row[j] v[j] for j from `first` on. The whole warp calls this.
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
    static_assert(3 * PARTS <= SPARE_VECTORS);
    Wide *column = spare, *v = spare + n, *w = spare + 2 * n;

    // A thread reads only the elements of `column` that it wrote, until the barrier of this sum.
    double squares = 0;
    for (int j = threadIdx.x; j < n; j += THREADS) squares += (j > 1) * square(column[j]);
    squares = block_sum(squares, partials[0]);

    for (int head = 1; head < n; ++head) {
        const Reflector h = reflector_for(column, head, n, squares, partials[1]);
        if (threadIdx.x == 0) {
            t.diagonal[head - 1] = column[head - 1].re();
            t.couplings[head - 1] = h.beta;
        }
        __syncthreads();  // The last update has finished with v and w.
        for (int j = head + threadIdx.x; j < n; j += THREADS) {
            v[j] = j == head ? Wide::of(1) : h.element_of_v(column[j]);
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
            if (j > head + 1) squares += square(column[j]);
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
