// Least squares for a batch of matrices that are not wide, with one team of threads for each.
//
// Householder reflectors make A bidiagonal, and bisection finds its singular values. If the least
// is over 2^-cutoff_bits times the largest, the solution follows by substitution, and needs no
// singular vectors. Otherwise, and for NaN or Inf in A, the rank is written as -1 and the flag is
// set: the other results of that matrix then mean nothing.
//
// In a short batch several teams reduce each matrix, and share its bisection. The first solves.
//
// Macros: those of team.cuh.

#include "bisection.cuh"
#include "column_scaling.cuh"

struct Parameters {
    StridedBatch a, b, x;
    Strided<Real> residuals;  // These three have one column for each matrix.
    Strided<long long> ranks;
    Strided<Real> values;
    Teams teams;
    int m, n, sides, conjugate_a, conjugate_b, cutoff_bits, parts;
};

// Replaces the top of a column c by the conjugate of y, where B y = c.
__device__ inline void substitute(Bidiagonal b, Slice column) {
    Element known = Element::of(0);
    for (int k = b.n - 1; k >= 0; --k) {
        known = column[k].plus(known.scaled(-b.couplings[k])).scaled(1 / b.diagonal[k]);
        column[k] = known.conjugated(true);
    }
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) lstsq(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const Task task = task_at(index, params.parts);
        const long long matrix = task.matrix;
        const int m = params.m, n = params.n, sides = params.sides;
        const Matrix both = team.take_matrix(m, n + sides);
        const Matrix a = both.top_left(m, n), b = both.from(0, n), x = b.top_left(n, sides);
        const Slice exponents = team.take_matrix(sides, 1).column(0);
        Element* const taus = team.take<Element>(n);  // of the right reflectors, and a left one
        Real *const diagonal = team.take<Real>(3 * n), *const couplings = diagonal + n;
        Real* const values = couplings + n;

        int exponent = 0;
        team.for_each_element(m, n, params.a.by_rows(), [&](int row, int column) {
            a.at(row, column) = params.a.at(matrix, row, column).conjugated(params.conjugate_a);
            exponent = max(exponent, exponent_of(a.at(row, column)));
        });
        team.for_each_element(m, sides, params.b.by_rows(), [&](int row, int column) {
            b.at(row, column) = params.b.at(matrix, row, column).conjugated(params.conjugate_b);
        });
        if (team.is_leader()) couplings[n - 1] = 0;
        const Scale scale = scale_finite(team, a, exponent, params.teams.flag);
        scale_columns(team, b, exponents);

        // The right reflectors act on the transpose, so it is their conjugates that multiply A.
        for (int k = 0; k < n; ++k) {
            reduce_first_column(team, both.from(k, k), taus[n - 1], diagonal[k]);
            if (k + 1 == n) break;
            reduce_first_column(team, a.from(k, k + 1).transposed(), taus[k], couplings[k]);
        }
        const Bidiagonal band = {diagonal, couplings, n};
        const int first = task.part * n / params.parts;
        const Chosen chosen = {first, (task.part + 1) * n / params.parts - first, n};
        bisect(team, band, chosen, values);
        team.for_each(chosen.count, [&](int at) {
            const int k = chosen.place_of(at);
            params.values.at(matrix, k, 0) = scale.undone(Element::of(values[k])).re();
        });
        if (__any_sync(WHOLE_WARP, task.part > 0)) return;

        const Real cutoff = values[0] * Limits::power_of_two(-params.cutoff_bits);
        // The values of a zero matrix all lie on the ladder's lowest rung.
        const bool has_full_rank = values[n - 1] > cutoff && diagonal[0] != 0;
        if (!has_full_rank) *params.teams.flag = 1;
        if (team.is_leader()) params.ranks.at(matrix, 0, 0) = has_full_rank ? n : -1;

        for_each_tail(team, b, n, [&](int side, Real norm) {
            const Real size = Scale{int(exponents[side].re())}.undone(Element::of(norm)).re();
            params.residuals.at(matrix, side, 0) = size * size;
        });
        team.for_each(sides, [&](int side) { substitute(band, x.column(side)); });
        team.sync();
        for (int k = n - 2; k >= 0; --k)
            reflect(team, a.row(k).from(k + 1), taus[k], x.from(k + 1, 0));
        team.store(params.x.from(matrix, 0, 0), n, sides, [&](int row, int side) {
            // In two steps, because the whole factor may be out of range.
            const int shift = int(exponents[side].re()) - scale.largest_exponent;
            return x.at(row, side)
                .conjugated(true)
                .scaled(Limits::power_of_two(shift / 2))
                .scaled(Limits::power_of_two(shift - shift / 2));
        });
    });
}
