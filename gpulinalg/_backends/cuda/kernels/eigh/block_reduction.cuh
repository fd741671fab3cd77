// The reduction of a Hermitian matrix to a tridiagonal one (hetd2), and the product of its
// reflectors (ungtr), by one block.
//
// A step has two halves. The first warp finishes the last reflector's update A - v w^H - w v^H for
// one column, and makes the next reflector from that. Then all threads update the other columns,
// and multiply them by the new reflector in the same pass.
#pragma once

#include "block_layout.cuh"
#include "hermitian_update.cuh"
#include "householder.cuh"

// One row of the vectors that a pass needs.
struct alignas(16) Terms {
    Element v, w, next_v;
};

// The first warp holds a vector in registers, from the diagonal down.
constexpr int DEPTH = SIZE / 32;
using WarpVector = Element[DEPTH];

// Replaces the part of x under the diagonal by its reflector's v, as `make_reflector` does.
__device__ inline Reflector reflector_under_diagonal(Lanes warp, WarpVector& x) {
    Element head = warp.from(1, x[0]);
    if (warp.own < 2) x[0] = Element::of(0);
    const auto tail_squares = [&] {
        Real sum = 0;
        for (const Element element : x) sum += element.squared_size();
        return warp.sum(sum);
    };
    Real squares = tail_squares(), shrinker = 1;
    if (__any_sync(WHOLE_WARP, squares + head.squared_size() < Limits::TINY_SQUARES)) {
        for (Element& element : x) element = element.scaled(Limits::MAGNIFIER);
        head = head.scaled(Limits::MAGNIFIER);
        squares = tail_squares();
        shrinker = 1 / Limits::MAGNIFIER;
    }
    Reflector made = {Element::of(0), head.re() * shrinker};
    if (squares != 0 || head.im() != 0) {
        squares += head.squared_size();
        const Real inverse = inverse_root(squares), rough = squares * inverse;
        const Real length = copysign(rough + (squares - rough * rough) * (inverse / 2), head.re());
        const Element shifted = Element::of(head.re() + length, head.im());
        const Element factor =
            PARTS == 1 ? Element::of(reciprocal(shifted.re()))
                       : shifted.conjugated(true).scaled(reciprocal(shifted.squared_size()));
        for (Element& element : x) element = element.times(factor);
        made = {shifted.scaled(copysign(inverse, head.re())), -length * shrinker};
    }
    if (warp.own == 1) x[0] = Element::of(1);
    return made;
}

struct Reduction {
    Matrix a;
    Tridiagonal t;
    Terms* terms;
    Element *taus, *products;  // Each group has a share of each row of A v.

    // The first half of step k, given the last reflector's tau. Returns the next.
    __device__ Element reduce_column(Lanes warp, int k, Element tau) const {
        WarpVector x = {}, v = {}, w = {};
        Real form = 0;  // v^H A v
#pragma unroll
        for (int at = 0; at < DEPTH; ++at) {
            const int row = k + 32 * at + warp.own;
            if (row < a.rows) x[at] = a.at(row, k);
            if (row >= a.rows || k == 0) continue;
            v[at] = a.at(row, k - 1);
            w[at] = products[row];
#pragma unroll
            for (int group = 1; group < GROUPS; ++group)
                w[at] = w[at].plus(products[group * SIZE + row]);
            form += v[at].conjugated(true).times(w[at]).re();
        }
        // H^H A H is the update by w = tau A v - (|tau|^2 v^H A v / 2) v.
        const Real along_v = -tau.squared_size() / 2 * warp.sum(form);
#pragma unroll
        for (int at = 0; at < DEPTH; ++at) w[at] = w[at].times(tau).plus(v[at].scaled(along_v));
        const Element w_k = warp.from(0, w[0]);
#pragma unroll
        for (int at = 0; at < DEPTH; ++at)
            x[at] = updated(x[at], v[at], w[at], Element::of(1), w_k);

        const Real diagonal = x[0].re();
        const Reflector made = reflector_under_diagonal(warp, x);
        if (warp.own == 0) {
            t.diagonal[k] = diagonal;
            t.couplings[k] = made.beta;
            taus[k] = made.tau;
        }
#pragma unroll
        for (int at = 0; at < DEPTH; ++at) {
            const int row = k + 32 * at + warp.own;
            if (row >= a.rows) continue;
            a.at(row, k) = x[at];
            terms[row] = {v[at], w[at], x[at]};
        }
        return made.tau;
    }

    // The second half. The groups take turns at the columns.
    __device__ void update_and_multiply(int k) const {
        const int row = k + 1 + own_place();
        if (row >= a.rows) return;
        const int first = k + 1 + own_group();
        const Terms own = terms[row];
        const Slice elements = {&a.at(row, first), GROUPS * a.across,
                                int(unsigned(a.rows - first + GROUPS - 1) / GROUPS)};
        Element negated = Element::of(0);
        elements.update([&](int at, Element element) {
            const Terms other = terms[first + at * GROUPS];
            element = updated(element, own.v, own.w, other.v, other.w);
            negated = negated.less(element, other.next_v);
            return element;
        });
        products[own_group() * SIZE + row] = negated.scaled(-1);
    }
};

// Leaves the v of reflector k in column k, under the diagonal, and returns the taus.
__device__ inline const Element* tridiagonalise(Team team, Matrix a, Tridiagonal t) {
    const Reduction reduction = {a, t, team.take<Terms>(a.rows), team.take<Element>(a.rows),
                                 team.take<Element>(MAX_THREADS)};
    Element tau = Element::of(0);
    for (int k = 0; k < a.rows; ++k) {
        if (team.is_in_first_warp()) tau = reduction.reduce_column(team.first_warp(), k, tau);
        __syncthreads();
        reduction.update_and_multiply(k);
        __syncthreads();
    }
    return reduction.taus;
}

// Replaces the reflectors by H_0 H_1 ... A few lanes hold each column in registers, and take it
// through all its reflectors with no barrier. Those lie to its left, so the last columns go first.
__device__ inline void multiply_reflectors(Matrix a, const Element* taus) {
    constexpr int HELD = lesser(SIZE / GROUPS, HELD_BYTES / sizeof(Element)), LANES = SIZE / HELD;
    static_assert(LANES <= 32);
    const Lanes lanes = {int(threadIdx.x % LANES), bits_of(LANES)};
    for (int last = a.rows - 1; last >= 0; last -= MAX_THREADS / LANES) {
        const int column = last - int(threadIdx.x / LANES);
        Element q[HELD];
#pragma unroll
        for (int at = 0; at < HELD; ++at) q[at] = Element::of(at * LANES + lanes.own == column);
        // A warp stays in step, as a reflector changes no column that is not to its right.
        const int last_of_warp = last - int(threadIdx.x / 32 * (32 / LANES));
#pragma unroll 1
        for (int k = last_of_warp - 1; __any_sync(WHOLE_WARP, k >= 0); --k) {
            Element v[HELD] = {}, negated[2] = {};
#pragma unroll
            for (int at = 0; at < HELD; ++at) {
                const int row = at * LANES + lanes.own;
                if (row > k && row < a.rows) v[at] = a.at(row, k);
                negated[at % 2] = negated[at % 2].less(v[at].conjugated(true), q[at]);
            }
            const Element factor = lanes.sum(negated[0].plus(negated[1])).times(taus[k].scaled(-1));
#pragma unroll
            for (int at = 0; at < HELD; ++at) q[at] = q[at].less(v[at], factor);
        }
        __syncthreads();
#pragma unroll
        for (int at = 0; at < HELD; ++at) {
            const int row = at * LANES + lanes.own;
            if (column >= 0 && row < a.rows) a.at(row, column) = q[at];
        }
    }
    __syncthreads();
}
