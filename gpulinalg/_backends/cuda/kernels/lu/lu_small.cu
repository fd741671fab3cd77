// Solves a batch of linear systems (gesv) or inverts it, with one team of threads for each matrix.
//
// A team holds its factors, and takes the right sides a few at a time. If the batch is too short to
// fill the GPU, several teams factor the same matrix, and each solves for a part of them.
//
// A matrix with NaN or Inf gives NaN. The flag is set if another has a pivot that is exactly zero.
//
// Macros: those of team.cuh.

#include "elimination.cuh"

struct Parameters {
    StridedBatch a, b, x;  // B is the identity if it is null.
    // These two may be null. They are as LAPACK's getrf leaves them, with rows counted from 1.
    StridedBatch factors;
    Strided<long long> pivots;
    Teams teams;
    int n, conjugate_a, conjugate_b;
    int sides, sides_at_once, parts;  // `parts` teams share the sides of each matrix.
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) solve(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long task) {
        const int n = params.n, at_once = params.sides_at_once, parts = params.parts;
        // A batch is cut into parts only if it is short.
        const long long matrix = parts == 1 ? task : int(task) / parts;
        const int part = int(task - matrix * parts);
        const Matrix a = team.take_matrix(n, n), room = team.take_matrix(n, at_once);
        const Exchanges rows = {team.take<int>(n), team.take<int>(n)};

        const StridedBatch source = params.a.from(matrix, 0, 0);
        int exponent = 0;
        team.for_each_element(n, n, source.by_rows(), [&](int row, int column) {
            const Element element = source.at(0, row, column).conjugated(params.conjugate_a);
            exponent = max(exponent, exponent_of(element));
            a.at(row, column) = element;
        });
        const bool is_finite = Scale{team.largest(exponent)}.is_finite();
        if (eliminate(team, a, rows) && is_finite) *params.teams.flag = 1;

        if (params.factors.data && part == 0) {
            team.store(params.factors.from(matrix, 0, 0), n, n, [&](int row, int column) { return a.at(row, column); });
            team.for_each(n, [&](int k) { params.pivots.at(matrix, k, 0) = rows.pivots[k] + 1; });
        }

        // The teams of a warp must stay in step, so each takes the same number of full turns. The
        // last ones move back, and repeat some sides.
        for (int start = 0; start < params.sides; start += parts * at_once) {
            const int first = min(start + part * at_once, params.sides - at_once);
            const StridedBatch b = params.b.from(matrix, 0, first);
            team.for_each_element(n, at_once, b.by_rows(), [&](int row, int column) {
                room.at(row, column) = params.b.data
                    ? b.at(0, rows.order[row], column).conjugated(params.conjugate_b)
                    : Element::of(rows.order[row] == first + column);
            });
            team.sync();
            substitute(team, a, true, room);
            // U is a lower triangle once its rows and columns are reversed.
            substitute(team, a.reversed(), false, room.reversed());
            team.store(params.x.from(matrix, 0, first), n, at_once, [&](int row, int column) {
                return is_finite ? room.at(row, column) : not_a_number();
            });
            team.sync();
        }
    });
}
