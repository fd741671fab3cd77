// The reduced QR factorisations of a batch, by Householder reflectors (geqr2 and org2r), with one
// team of threads for each matrix. R's diagonal is made real and not negative.
//
// Each column is scaled apart, so that a small one is as accurate as a large one.
//
// Macros: those of team.cuh.

#include "column_scaling.cuh"

struct Parameters {
    StridedBatch a, q, r;  // Q is not formed if it is null.
    Teams teams;
    int m, n, conjugate;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) qr(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int m = params.m, n = params.n, k = min(m, n);
        const Matrix a = team.take_matrix(m, n);
        const Slice exponents = team.take_matrix(n, 1).column(0);
        Element* const taus = team.take<Element>(k);
        Real* const betas = team.take<Real>(k);

        const StridedBatch source = params.a.from(matrix, 0, 0);
        team.for_each_element(m, n, source.by_rows(), [&](int row, int column) {
            a.at(row, column) = source.at(0, row, column).conjugated(params.conjugate);
        });
        team.sync();
        scale_columns(team, a, exponents);

        for (int j = 0; j < k; ++j) reduce_first_column(team, a.from(j, j), taus[j], betas[j]);

        const auto sign = [&](int j) { return betas[j] < 0 ? Real(-1) : Real(1); };
        team.store(params.r.from(matrix, 0, 0), k, n, [&](int row, int column) {
            const Scale scale = {int(exponents[column].re())};
            const Element element = row == column ? Element::of(betas[row]) : a.at(row, column);
            return row > column ? Element::of(0) : scale.undone(element.scaled(sign(row)));
        });
        if (!params.q.data) return;
        team.sync();
        form_q(team, a.top_left(m, k), k, taus);
        team.store(params.q.from(matrix, 0, 0), m, k, [&](int row, int column) {
            return a.at(row, column).scaled(sign(column));
        });
    });
}
