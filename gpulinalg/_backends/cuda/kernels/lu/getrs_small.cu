// Solves with LU factors (getrs) or Cholesky factors (potrs) that fit shared memory.
//
// Either way it substitutes with a lower triangle and then with an upper one. A team takes the
// right sides a few at a time, and several teams may share those of one matrix. The flag is set for
// a bad pivot, or a zero on the diagonal.
//
// Macros: those of team.cuh.

#include "exchanges.cuh"
#include "substitution.cuh"

struct Parameters {
    StridedBatch a;
    Strided<int> pivots;  // If it is null, the lower triangle of A is a Cholesky factor.
    StridedBatch b, x;
    Teams teams;
    int n, conjugate_a, conjugate_b;
    int sides, sides_at_once, parts;  // `parts` teams share the sides of each matrix.
    // Whether A holds transposed LU factors. The upper triangle then has the unit diagonal, and the
    // exchanges are undone at the end.
    int transposed;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) solve(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const int n = params.n, at_once = params.sides_at_once;
        const bool is_lu = params.pivots.data, transposed = params.transposed;
        const Task task = task_at(index, params.parts);
        const Matrix a = team.take_matrix(n, n), room = team.take_matrix(n, at_once);
        Divisor* const divisors = team.take<Divisor>(n);
        int *const pivots = team.take<int>(n), *const order = team.take<int>(n);

        team.for_each(is_lu ? n : 0, [&](int k) {
            pivots[k] = checked_pivot(params.pivots.at(task.matrix, k, 0), k, n, params.teams.flag);
        });
        const StridedBatch given = params.a.from(task.matrix, 0, 0);
        team.for_each_element(n, n, given.by_rows(), [&](int row, int column) {
            const bool is_read = is_lu || row >= column;
            const Element element = is_read ? given.at(0, row, column) : Element::of(0);
            if (is_read) a.at(row, column) = element.conjugated(params.conjugate_a);
            if (!is_lu && row > column) a.at(column, row) = element.conjugated(!params.conjugate_a);
        });
        team.sync();
        team.for_each(n, [&](int k) {
            if (a.at(k, k).is_zero()) *params.teams.flag = 1;
            divisors[k] = Divisor::of(a.at(k, k));
            order[k] = row_before(k, pivots, 0, is_lu ? n : 0);
        });
        team.sync();

        // The teams of a warp must stay in step, so each takes the same number of full turns.
        for (int start = 0; start < params.sides; start += params.parts * at_once) {
            const int first = start + task.part * at_once, own_sides = params.sides - first;
            const StridedBatch b = params.b.from(task.matrix, 0, first),
                               x = params.x.from(task.matrix, 0, first);
            team.for_each_element(n, at_once, b.by_rows(), [&](int row, int column) {
                room.at(row, column) = column < own_sides
                    ? b.at(0, transposed ? row : order[row], column).conjugated(params.conjugate_b)
                    : Element::of(0);
            });
            team.sync();
            substitute(team, a, room, [&](Element element, int k) {
                return is_lu && !transposed ? element : divisors[k].divide(element);
            });
            // An upper triangle is a lower one once its rows and columns are reversed.
            substitute(team, a.reversed(), room.reversed(), [&](Element element, int k) {
                Divisor divisor = divisors[n - 1 - k];
                divisor.reciprocal = divisor.reciprocal.conjugated(!is_lu);
                return transposed ? element : divisor.divide(element);
            });
            team.for_each_element(n, at_once, x.by_rows(), [&](int row, int column) {
                if (column < own_sides)
                    x.at(0, transposed ? order[row] : row, column) = room.at(row, column);
            });
            team.sync();
        }
    });
}
