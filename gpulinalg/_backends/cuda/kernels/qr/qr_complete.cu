// The complete QR factorisations of a batch of tall matrices, as qr_small.cu finds reduced ones.
//
// A team holds the reflectors, and forms the square Q a few columns at a time. If the batch is too
// short to fill the GPU, several teams factor the same matrix, and each forms a part of Q. Those
// teams are whole warps.
//
// Macros: those of team.cuh.

#include "column_scaling.cuh"

struct Parameters {
    StridedBatch a, q, r;
    Teams teams;
    int m, n, conjugate;
    int columns_at_once, parts;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) qr(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long index) {
        const int m = params.m, n = params.n, at_once = params.columns_at_once;
        const Task task = task_at(index, params.parts);
        const Matrix a = team.take_matrix(m, n), room = team.take_matrix(m, at_once);
        const Slice exponents = team.take_matrix(n, 1).column(0);
        Element* const taus = team.take<Element>(n);
        Real* const betas = team.take<Real>(n);

        team.for_each_element(m, n, params.a.by_rows(), [&](int row, int column) {
            a.at(row, column) = params.a.at(task.matrix, row, column).conjugated(params.conjugate);
        });
        team.sync();
        scale_columns(team, a, exponents);
        for (int k = 0; k < n; ++k) reduce_first_column(team, a.from(k, k), taus[k], betas[k]);

        const auto sign = [&](int k) { return k < n && betas[k] < 0 ? Real(-1) : Real(1); };
        const int own_rows = task.part ? 0 : m;
        team.store(params.r.from(task.matrix, 0, 0), own_rows, n, [&](int row, int column) {
            const Scale scale = {int(exponents[column].re())};
            const Element element = row == column ? Element::of(betas[row]) : a.at(row, column);
            return row > column ? Element::of(0) : scale.undone(element.scaled(sign(row)));
        });

        for (int first = task.part * at_once; first < m; first += params.parts * at_once) {
            const Matrix q = room.top_left(m, min(at_once, m - first));
            team.for_each_element(m, q.columns, false, [&](int row, int column) {
                q.at(row, column) = Element::of(row == first + column ? sign(row) : 0);
            });
            team.sync();
            // Reflector k leaves the columns before k alone, and must not bring them a NaN.
            for (int k = min(n, first + q.columns) - 1; k >= 0; --k)
                reflect(team, a.column(k).from(k), taus[k], q.from(k, max(k - first, 0)));
            team.store(params.q.from(task.matrix, 0, first), m, q.columns,
                       [&](int row, int column) { return q.at(row, column); });
            team.sync();
        }
    });
}
