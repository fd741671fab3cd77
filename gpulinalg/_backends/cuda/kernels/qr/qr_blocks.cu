// One level of a tree of QR factorisations (TSQR). A team takes each block of rows of [A B].
//
// It writes the block's R beside the top of Q^H B. If there is a B, one more row has zeros beside
// the norms of the rest of Q^H B. Stacked, those rows are a shorter least-squares problem with the
// same solutions, residual norms and singular values.
//
// Macros: those of team.cuh.

#include "column_scaling.cuh"

struct Parameters {
    StridedBatch a, b, stacked;
    Teams teams;
    int m, n, sides, conjugate_a, conjugate_b;
    int height, parts;  // of the blocks, the last of which is padded with zeros
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) qr(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const int height = params.height, n = params.n, width = n + params.sides;
        const Task task = task_at(index, params.parts);
        const Matrix both = team.take_matrix(height, width);
        const Slice exponents = team.take_matrix(width, 1).column(0);
        Element& tau = *team.take<Element>(1);
        Real* const heads = team.take<Real>(width);  // R's diagonal, and then the norms

        const int first = task.part * height;
        const auto load = [&](StridedBatch source, bool conjugate, Matrix target) {
            const int columns = target.columns;
            team.for_each_element(height, columns, source.by_rows(), [&](int row, int column) {
                target.at(row, column) =
                    first + row < params.m
                        ? source.at(task.matrix, first + row, column).conjugated(conjugate)
                        : Element::of(0);
            });
        };
        load(params.a, params.conjugate_a, both.top_left(height, n));
        load(params.b, params.conjugate_b, both.from(0, n));
        team.sync();
        scale_columns(team, both, exponents);

        for (int k = 0; k < n; ++k) reduce_first_column(team, both.from(k, k), tau, heads[k]);
        for_each_tail(team, both.from(0, n), n,
                      [&](int side, Real norm) { heads[n + side] = norm; });

        const int rows = n + (params.sides > 0);
        const StridedBatch target = params.stacked.from(task.matrix, task.part * rows, 0);
        team.store(target, rows, width, [&](int row, int column) {
            if (row > column) return Element::of(0);
            const bool is_head = row == min(column, n);
            const Scale scale = {int(exponents[column].re())};
            return scale.undone(is_head ? Element::of(heads[column]) : both.at(row, column));
        });
    });
}
