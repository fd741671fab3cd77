// Solves a batch of triangular systems L X = B (trsm), with one team of threads for each triangle.
//
// A team takes the right sides a few at a time, and several teams may share those of one triangle.
// The flag, unless it is null, is set for a zero on a diagonal.
//
// Macros: those of team.cuh.

#include "substitution.cuh"

struct Parameters {
    StridedBatch a, b, x;  // X may be B.
    Teams teams;
    int n, conjugate_a, conjugate_b;
    int sides, sides_at_once, parts;  // `parts` teams share the sides of each triangle.
    int lower, unit;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) solve(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const int n = params.n, at_once = params.sides_at_once;
        const Task task = task_at(index, params.parts);
        const Matrix l = team.take_matrix(n, n), room = team.take_matrix(n, at_once);
        Divisor* const divisors = team.take<Divisor>(n);
        // An upper triangle is a lower one once its rows and columns are reversed.
        const auto stored = [&](int k) { return params.lower ? k : n - 1 - k; };

        const StridedBatch a = params.a.from(task.matrix, 0, 0);
        team.for_each_element(n, n, a.by_rows(), [&](int row, int column) {
            const bool is_read = row > column || (row == column && !params.unit);
            l.at(row, column) =
                is_read ? a.at(0, stored(row), stored(column)).conjugated(params.conjugate_a)
                        : Element::of(1);
        });
        team.sync();
        team.for_each(n, [&](int k) {
            if (l.at(k, k).is_zero() && params.teams.flag) *params.teams.flag = 1;
            divisors[k] = Divisor::of(l.at(k, k));
        });

        // The teams of a warp must stay in step, so each takes the same number of full turns.
        for (int start = 0; start < params.sides; start += params.parts * at_once) {
            const int first = start + task.part * at_once, own_sides = params.sides - first;
            const StridedBatch b = params.b.from(task.matrix, 0, first),
                               x = params.x.from(task.matrix, 0, first);
            team.for_each_element(n, at_once, b.by_rows(), [&](int row, int column) {
                room.at(row, column) = column < own_sides
                    ? b.at(0, stored(row), column).conjugated(params.conjugate_b)
                    : Element::of(0);
            });
            team.sync();
            substitute(team, l, room, [&](Element element, int k) {
                return params.unit ? element : divisors[k].divide(element);
            });
            team.for_each_element(n, at_once, x.by_rows(), [&](int row, int column) {
                if (column < own_sides) x.at(0, stored(row), column) = room.at(row, column);
            });
            team.sync();
        }
    });
}
