// The Schur form T = Z^H A Z: reduction to Hessenberg form (gehd2), and the QR iteration (lahqr).
//
// A complex matrix takes single shifts. A real one takes Francis's double shifts and stays real, so
// each pair of complex eigenvalues is left as a 2 x 2 block on the diagonal.
//
// A is n x n. If Z is wanted, it lies under A, in one matrix of 2 n rows.
#pragma once

#include "eig_balance.cuh"
#include "householder.cuh"

// `room` has n + 2 elements. It ends with a barrier.
__device__ inline void reduce_to_hessenberg(const Team& team, Matrix both, Element* room) {
    const int n = both.columns;
    Element& tau = room[n];
    Real& beta = room[n + 1].parts[0];
    for (int k = 0; k + 2 < n; ++k) {
        const Matrix rest = both.top_left(n, n).from(k + 1, k);
        reduce_first_column(team, rest, tau, beta);
        // From the right, the reflector acts on the transpose, with the conjugate of its v.
        const Slice v = rest.column(0), conjugate = {room, 1, v.length};
        team.for_each(v.length, [&](int at) {
            conjugate[at] = v[at].conjugated(true);
            v[at] = Element::of(at ? 0 : beta);
        });
        team.sync();
        reflect(team, conjugate, tau, both.from(0, k + 1).transposed());
    }
}

// The rows that the bulge of a sweep spans.
constexpr int BULGE = PARTS == 1 ? 3 : 2;

struct Bulge {
    Element at[BULGE];
};

// H = I - tau v v^H, where H^H takes a bulge to (head, 0, ...). Every thread makes its own copy.
struct SmallReflector {
    Bulge v;
    Element tau, head;

    static __device__ SmallReflector of(Bulge x) {
        SmallReflector made = {x, Element::of(0), x.at[0]};
        int exponent = exponent_of(x.at[0]);
        bool has_tail = false;
#pragma unroll
        for (int i = 1; i < BULGE; ++i) {
            exponent = max(exponent, exponent_of(x.at[i]));
            has_tail |= !x.at[i].is_zero();
        }
        if (!has_tail) return made;
        const int shift = min(Limits::BIAS - exponent, Limits::BIAS - 1);
        Real squares = 0;
#pragma unroll
        for (int i = 0; i < BULGE; ++i) {
            x.at[i] = x.at[i].scaled(Limits::power_of_two(shift));
            squares += x.at[i].squared_size();
        }
        const Element first = x.at[0];
        const Real inverse = copysign(inverse_root(squares), first.re());
        const Real beta = -squares * inverse;
        const Element factor = Element::of(first.re() - beta, first.im()).reciprocal();
#pragma unroll
        for (int i = 1; i < BULGE; ++i) made.v.at[i] = x.at[i].times(factor);
        made.tau = Element::of(1 + first.re() * inverse, first.im() * inverse);
        made.head = Element::of(beta * Limits::power_of_two(-shift));
        return made;
    }

    // Replaces a column x by H^H x, or a row x by x H. It may be one shorter than a bulge.
    __device__ void apply(Slice x, bool is_row) const {
        Bulge old = {};
        Element sum = old.at[0] = x[0];
#pragma unroll
        for (int i = 1; i < BULGE; ++i) {
            if (i < x.length) old.at[i] = x[i];
            sum = sum.plus(old.at[i].times(v.at[i].conjugated(!is_row)));
        }
        sum = sum.times(tau.conjugated(!is_row));
        x[0] = old.at[0].plus(sum.scaled(-1));
#pragma unroll
        for (int i = 1; i < BULGE; ++i) {
            if (i < x.length) x[i] = old.at[i].less(sum, v.at[i].conjugated(is_row));
        }
    }
};

// Chases a bulge down the block, which may be empty. It begins and ends with a barrier.
__device__ inline void sweep(const Team& team, Matrix both, Span block, Bulge bulge) {
    const int n = both.columns, z_rows = both.rows - n;
    // The eigenvalues alone need nothing outside the block.
    const int top = z_rows ? 0 : block.first, right = z_rows ? n - 1 : block.last;
    for (int k = block.first; team.sync_any(k < block.last); ++k) {
        const bool is_on = k < block.last, is_chasing = is_on && k > block.first;
        const int length = min(BULGE, block.last - k + 1);
#pragma unroll
        for (int i = 0; i < BULGE; ++i) {
            if (is_chasing) bulge.at[i] = i < length ? both.at(k + i, k - 1) : Element::of(0);
        }
        const SmallReflector reflector = SmallReflector::of(bulge);
        team.for_each(is_on ? right - k + 1 : 0, [&](int at) {
            reflector.apply({&both.at(k, k + at), both.down, length}, false);
        });
        team.sync();
        if (is_chasing && team.is_leader()) {
            for (int i = 0; i < length; ++i)
                both.at(k + i, k - 1) = i ? Element::of(0) : reflector.head;
        }
        const int own_rows = min(k + BULGE, block.last) - top + 1;
        team.for_each(is_on ? own_rows + z_rows : 0, [&](int at) {
            const int row = at < own_rows ? top + at : n + at - own_rows;
            reflector.apply({&both.at(row, k), both.across, length}, true);
        });
    }
}

// Tells if element (k, k - 1) may be set to zero, by the test of Ahues and Tisseur, which keeps the
// small eigenvalues of a graded matrix. Anything up to `floor` may.
__device__ inline bool is_negligible(Matrix h, int k, Real floor) {
    const Real below = size_of(h.at(k, k - 1));
    if (below <= floor) return true;
    const Element before = h.at(k - 1, k - 1), own = h.at(k, k);
    Real around = size_of(before) + size_of(own);
    if (around == 0) {
        if (k > 1) around += size_of(h.at(k - 1, k - 2));
        if (k + 1 < h.columns) around += size_of(h.at(k + 1, k));
    }
    if (below > EPS * around) return false;
    const Real above = size_of(h.at(k - 1, k)), gap = size_of(before.plus(own.scaled(-1)));
    const Real coupling = fmax(below, above), diagonal = fmax(size_of(own), gap);
    const Real inverse = 1 / (coupling + diagonal);
    return fmin(below, above) * (coupling * inverse) <=
           fmax(floor, EPS * (fmin(size_of(own), gap) * (diagonal * inverse)));
}

// The first column of H - shift, or for a real matrix a multiple of (H - shift) (H - conj(shift)).
__device__ inline Bulge first_bulge(Matrix h, Complex shift) {
    const Complex first = Complex::of(h.at(0, 0)) - shift;
    if (PARTS == 2) return {{first.element(), h.at(1, 0)}};
    const Real inverse = 1 / (first.size() + size_of(h.at(1, 0)));
    const Real below = h.at(1, 0).re() * inverse;
    Bulge bulge;
    bulge.at[0] = Element::of(below * h.at(0, 1).re() + first.re * (first.re * inverse) +
                              first.im * (first.im * inverse));
    bulge.at[1] = Element::of(below * (first.re + (h.at(1, 1).re() - shift.re)));
    bulge.at[BULGE - 1] = Element::of(below * h.at(2, 1).re());
    return bulge;
}

// A shift that has little to do with the eigenvalues, to break a cycle. The ends take turns.
__device__ inline Complex exceptional_shift(Matrix h, Span block, bool is_at_top) {
    const int k = is_at_top ? block.first + 1 : block.last;
    const Complex direction = {Real(0.75), Real(0.66)};
    return Complex::of(h.at(k, k)) + direction * size_of(h.at(k, k - 1));
}

// Takes a Hessenberg matrix, scaled to Limits::TOP, to its Schur form, and writes its eigenvalues.
// In a real pair, the first is above the axis. The flag is set if that takes too long. It ends with
// a barrier.
__device__ inline void iterate(const Team& team, Matrix both, Complex* values, int* flag) {
    constexpr int SWEEPS_IN_A_CYCLE = 10, PATIENT_SWEEPS = 40, MAX_SWEEPS = 300;
    const Matrix h = both.top_left(both.columns, both.columns);
    int last = h.rows - 1;  // Those after it have converged.
    int idle_sweeps = 0;    // since one did
    while (team.sync_any(last >= 0)) {
        // A stubborn block gives up the relative accuracy of its small eigenvalues.
        const Real floor = idle_sweeps < PATIENT_SWEEPS ? Limits::TINY / EPS
                                                        : EPS * Limits::power_of_two(Limits::TOP);
        int first = 0;
        team.for_each(last, [&](int k) { first = is_negligible(h, k + 1, floor) ? k + 1 : first; });
        first = team.largest(first);
        if (first && team.is_leader()) h.at(first, first - 1) = Element::of(0);

        Span block = {first, last};
        const bool is_pair = PARTS == 1 && block.length() == 2;
        EigenvaluePair pair = {};
        Bulge bulge = {};
        if (block.length() >= 2) {
            const Matrix end = h.from(last - 1, last - 1);
            pair = EigenvaluePair::of(end.at(0, 0), end.at(0, 1), end.at(1, 0), end.at(1, 1));
            if (!is_pair) {
                const int cycles = ++idle_sweeps / SWEEPS_IN_A_CYCLE;
                const bool is_usual = idle_sweeps % SWEEPS_IN_A_CYCLE;
                const Complex shift =
                    is_usual ? pair.near : exceptional_shift(h, block, cycles % 2);
                bulge = first_bulge(h.from(first, first), shift);
            } else if (pair.far.im == 0) {  // One reflector splits the block.
                bulge = {{pair.offset.element(), end.at(1, 0)}};
            } else {
                block.last = first;
            }
        }
        sweep(team, both, block, bulge);

        const bool has_failed = idle_sweeps > MAX_SWEEPS;
        if (has_failed) *flag = 1;
        if (last < 0 || !(is_pair || first == last || has_failed)) continue;
        if (team.is_leader()) {
            values[last] = is_pair ? pair.near : Complex::of(h.at(last, last));
            if (is_pair) values[first] = pair.far;
            if (is_pair && pair.far.im == 0) {
                h.at(first, first) = pair.far.element();
                h.at(last, last) = pair.near.element();
                h.at(last, first) = Element::of(0);
            }
        }
        last -= is_pair ? 2 : 1;
        if (!has_failed) idle_sweeps = 0;  // After a failure, the rest is given up at once.
    }
}
