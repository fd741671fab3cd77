// One step of blocked LU (getrf), in place, with one team of threads for each matrix.
//
// It factors a panel of n columns, exchanges the same rows in all the other columns, and solves for
// the top n rows of those on the right. A product then updates the rest.
//
// Macros: those of team.cuh.

#include "elimination.cuh"

struct Parameters {
    StridedBatch a;  // the rows from the panel's first, with all their columns
    Strided<long long> pivots;  // the panel's own, counted from 1 in the whole matrix
    Teams teams;
    int m, n, columns;
    int start;  // of the panel, on the diagonal of the whole matrix
    int columns_at_once;
};

// Exchanges the rows of some columns, and leaves their top rows in `top`. A row that leaves the top
// goes to the place of a pivot, so no other moves.
__device__ inline void exchange(const Team& team, StridedBatch a, Steps steps, Matrix top) {
    team.for_each_element(top.rows, top.columns, a.by_rows(), [&](int row, int column) {
        top.at(row, column) = a.at(0, steps.order[row], column);
    });
    team.sync();
    team.for_each_element(top.rows, top.columns, a.by_rows(), [&](int k, int column) {
        const int place = steps.pivots[k];
        if (place >= top.rows) a.at(0, place, column) = a.at(0, steps.order[place], column);
    });
    team.sync();
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1) factor(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int m = params.m, n = params.n, start = params.start;
        const Matrix a = team.take_matrix(m, n), room = team.take_matrix(n, params.columns_at_once);
        const Steps steps = {team.take<int>(n), team.take<int>(m), team.take<Divisor>(n)};

        const StridedBatch panel = params.a.from(matrix, 0, start);
        team.for_each_element(m, n, panel.by_rows(), [&](int row, int column) {
            a.at(row, column) = panel.at(0, row, column);
        });
        eliminate(team, a, steps);
        team.store(panel, m, n, [&](int row, int column) { return a.at(row, column); });
        team.for_each(n,
                      [&](int k) { params.pivots.at(matrix, k, 0) = start + steps.pivots[k] + 1; });

        for (int first = start ? 0 : n; first < params.columns;) {
            const bool is_left = first < start;
            const Matrix top =
                room.top_left(n, min(room.columns, (is_left ? start : params.columns) - first));
            const StridedBatch others = params.a.from(matrix, 0, first);
            exchange(team, others, steps, top);
            if (!is_left) solve_with_l(team, a.top_left(n, n), top);
            team.store(others, n, top.columns,
                       [&](int row, int column) { return top.at(row, column); });
            team.sync();
            first += top.columns;
            if (first == start) first += n;
        }
    });
}
