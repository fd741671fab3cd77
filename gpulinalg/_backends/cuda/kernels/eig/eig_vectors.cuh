// The right eigenvectors of a Schur form (trevc), with one thread for each.
#pragma once

#include "eig_complex.cuh"
#include "team.cuh"

// An eigenvector in a matrix of elements. Where those are real, a pair of conjugates shares two
// columns, which hold the real and the imaginary part of the first.
struct Eigenvector {
    Matrix columns;
    bool is_paired, is_second;

    static __device__ Eigenvector of(Matrix vectors, const Complex* values, int k) {
        const bool is_paired = PARTS == 1 && values[k].im != 0;
        const bool is_second = is_paired && values[k].im < 0;
        return {vectors.from(0, k - is_second), is_paired, is_second};
    }

    __device__ Complex get(int row) const {
        Complex x = Complex::of(columns.at(row, 0));
        if (is_paired) x.im = columns.at(row, 1).re();
        return is_second ? x.conjugated() : x;
    }

    __device__ void set(int row, Complex x) const {
        columns.at(row, 0) = x.element();
        if (is_paired) columns.at(row, 1) = Element::of(x.im);
    }
};

// As in LAPACK, a pivot under `least` is raised to it, so a repeated eigenvalue still has a vector.
__device__ inline Complex inverse_of_pivot(Complex pivot, Real least) {
    return (pivot.size() < least ? Complex{least, 0} : pivot).reciprocal();
}

__device__ inline void exchange_if(bool wanted, Complex& a, Complex& b) {
    const Complex first = a;
    a = wanted ? b : a;
    b = wanted ? first : b;
}

// Replaces (x, y) by the solution of a 2 x 2 system with T - value, by complete pivoting.
__device__ inline void solve_block(Matrix t, Complex value, Real least, Complex& x, Complex& y) {
    Complex a = Complex::of(t.at(0, 0)) - value, b = Complex::of(t.at(0, 1));
    Complex c = Complex::of(t.at(1, 0)), d = Complex::of(t.at(1, 1)) - value;
    const bool swaps_rows = fmax(c.size(), d.size()) > fmax(a.size(), b.size());
    exchange_if(swaps_rows, a, c);
    exchange_if(swaps_rows, b, d);
    exchange_if(swaps_rows, x, y);
    const bool swaps_columns = b.size() > a.size();
    exchange_if(swaps_columns, a, b);
    exchange_if(swaps_columns, c, d);
    const Complex inverse = inverse_of_pivot(a, least), multiplier = c * inverse;
    y = (y - multiplier * x) * inverse_of_pivot(d - multiplier * b, least);
    x = x * inverse - b * inverse * y;
    exchange_if(swaps_columns, x, y);
}

// Solves (T - values[k]) x = 0 by back-substitution. T is scaled to Limits::TOP, and x is scaled
// down whenever an element passes 1, so nothing overflows.
__device__ inline void find_eigenvector(Matrix t, const Complex* values, int k, Eigenvector x) {
    const Complex value = values[k];
    const Real floor = Limits::TINY / Limits::ROUNDING * Limits::power_of_two(Limits::TOP);
    const Real least = fmax(EPS * value.size(), floor);
    const int last = k + x.is_paired;
#pragma unroll 1
    for (int row = k; row < t.rows; ++row) x.set(row, {Real(row == k), 0});
    if (x.is_paired) {
        const Complex upper = {(t.at(k, k).re() - t.at(last, last).re()) / 2, value.im};
        const Complex lower = Complex::of(t.at(last, k));
        const Real inverse = 1 / fmax(upper.size(), lower.size());
        x.set(k, upper * inverse);
        x.set(last, lower * inverse);
    }
    for (int known = k; known > 0;) {
        const auto right_side = [&](int row) {
            Complex sum = {0, 0};
#pragma unroll 2
            for (int at = known; at <= last; ++at) sum = sum - x.get(at) * t.at(row, at);
            return sum;
        };
        const int row = known - 1;
        const bool is_block = PARTS == 1 && values[row].im < 0;
        Complex upper = {0, 0}, lower = right_side(row);
        if (is_block) {
            upper = right_side(row - 1);
            solve_block(t.from(row - 1, row - 1), value, least, upper, lower);
            x.set(row - 1, upper);
        } else {
            lower = lower * inverse_of_pivot(Complex::of(t.at(row, row)) - value, least);
        }
        x.set(row, lower);
        known = row - is_block;
        const Real largest = fmax(upper.size(), lower.size());
        if (largest > 1) {
            const Real shrinker =
                Limits::power_of_two(Limits::BIAS - 1 - Limits::biased_exponent(largest));
#pragma unroll 1
            for (int at = known; at <= last; ++at) x.set(at, x.get(at) * shrinker);
        }
    }
}

// Undoes the balancing, and gives the vector length 1 with its largest element real and positive.
__device__ inline void normalise(Eigenvector x, int n, const int* exponents) {
    const auto unbalanced = [&](int row) {
        return x.get(row) * Limits::power_of_two(exponents[row]);
    };
    Real size = 0;
#pragma unroll 1
    for (int row = 0; row < n; ++row) size = fmax(size, unbalanced(row).size());
    const Real inverse = 1 / size;
    Real squares = 0, largest = -1;
    int chosen = 0;
#pragma unroll 1
    for (int row = 0; row < n; ++row) {
        const Real square = (unbalanced(row) * inverse).squared_size();
        squares += square;
        chosen = square > largest ? row : chosen;
        largest = fmax(largest, square);
    }
    const Complex turn =
        (unbalanced(chosen) * inverse).conjugated() * (1 / sqrt(squares * largest));
#pragma unroll 1
    for (int row = 0; row < n; ++row) {
        const Complex turned = unbalanced(row) * inverse * turn;
        x.set(row, {turned.re, row == chosen ? 0 : turned.im});
    }
}

// Replaces T by the eigenvectors of A. `room` is n x n. It ends with a barrier.
__device__ inline void find_eigenvectors(const Team& team, Matrix t, Matrix z, Matrix room,
                                         const Complex* values, const int* exponents) {
    const int n = t.rows;
    team.for_each(n, [&](int k) {
        const Eigenvector x = Eigenvector::of(room, values, k);
        if (!x.is_second) find_eigenvector(t, values, k, x);
    });
    team.sync();
    team.for_each_element(n, n, false, [&](int row, int column) {
        Element sum = Element::of(0);
#pragma unroll 1
        for (int at = 0; at < min(column + 2, n); ++at)
            sum = sum.plus(z.at(row, at).times(room.at(at, column)));
        t.at(row, column) = sum;
    });
    team.sync();
    team.for_each(n, [&](int k) {
        const Eigenvector x = Eigenvector::of(t, values, k);
        if (!x.is_second) normalise(x, n, exponents);
    });
    team.sync();
}
