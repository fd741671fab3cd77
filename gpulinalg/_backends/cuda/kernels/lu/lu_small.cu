// Factors, solves or inverts matrices that fit shared memory, as solve.cuh says, with partial
// pivoting.
//
// Macros: ROWS (as in register_elimination.cuh, or 0 to eliminate in shared memory), and those of
// solve.cuh and team.cuh.

#include "elimination.cuh"
#include "solve.cuh"
#if ROWS
#include "register_elimination.cuh"
#endif

extern "C" __global__ void __launch_bounds__(MAX_THREADS) solve(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const int n = params.n, at_once = params.sides_at_once, parts = params.parts;
        const Task task = task_at(index, params.parts);
        const long long matrix = task.matrix;
#if ROWS
        PivotRow* const pivot_rows = team.take<PivotRow>(WARPS);  // first, for its alignment
#endif
        const Matrix a = team.take_matrix(n, n), room = team.take_matrix(n, at_once);
        const Steps steps = {team.take<int>(n), team.take<int>(n), team.take<Divisor>(n)};

        const StridedBatch source = params.a.from(matrix, 0, 0);
        int exponent = 0;
        team.for_each_element(n, n, source.by_rows(), [&](int row, int column) {
            const Element element = source.at(0, row, column).conjugated(params.conjugate_a);
            exponent = max(exponent, exponent_of(element));
            a.at(row, column) = element;
        });
        const bool is_finite = Scale{team.largest(exponent)}.is_finite();
#if ROWS
        const bool is_singular = eliminate_in_registers(a, steps, pivot_rows);
#else
        const bool is_singular = eliminate(team, a, steps);
#endif
        if (SOLVES && is_singular && is_finite) *params.teams.flag = 1;

        if (params.factors.data && task.part == 0) {
            team.store(params.factors.from(matrix, 0, 0), n, n, [&](int row, int column) {
                return SOLVES || is_finite ? a.at(row, column) : not_a_number();
            });
            team.for_each(n, [&](int k) {
                params.pivots.at(matrix, k, 0) = SOLVES || is_finite ? steps.pivots[k] : k;
            });
        }
        if (!SOLVES && params.signs.data && team.is_in_first_warp()) {
            store_determinant(
                team.first_warp(), n, is_finite, &params.signs.at(matrix, 0, 0),
                params.logarithm(matrix),
                [&](int k) { return a.at(k, k).scaled(steps.pivots[k] == k ? 1 : -1); });
        }

        // The teams of a warp must stay in step, so each takes the same number of full turns. The
        // last ones move back, and repeat some sides.
        for (int start = 0; SOLVES && start < params.sides; start += parts * at_once) {
            const int first = min(start + task.part * at_once, params.sides - at_once);
            team.for_each_element(n, at_once, params.b.by_rows(), [&](int row, int column) {
                room.at(row, column) = params.side(matrix, steps.order[row], first + column);
            });
            team.sync();
            solve_with_l(team, a, room);
            solve_with_u(team, a, steps, room);
            team.store(params.x.from(matrix, 0, first), n, at_once, [&](int row, int column) {
                return is_finite ? room.at(row, column) : not_a_number();
            });
            team.sync();
        }
    });
}
