// One step of blocked Householder QR: the reflectors of a panel that is not wide, with one team of
// threads for each matrix.
//
// The panel's upper triangle becomes R's. The product of the reflectors is I - W V^H, which is the
// WY form of Bischof and Van Loan. The columns must already be scaled.
//
// Macros: those of team.cuh.

#include "householder.cuh"

struct Parameters {
    StridedBatch a, v, w;
    Teams teams;
    int m, n;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) qr(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int m = params.m, n = params.n;
        const Matrix a = team.take_matrix(m, n);
        Element* const taus = team.take<Element>(n);
        Real* const betas = team.take<Real>(n);

        const StridedBatch panel = params.a.from(matrix, 0, 0);
        team.for_each_element(m, n, panel.by_rows(), [&](int row, int column) {
            a.at(row, column) = panel.at(0, row, column);
        });
        team.sync();
        for (int j = 0; j < n; ++j) reduce_first_column(team, a.from(j, j), taus[j], betas[j]);

        team.store(panel, n, n, [&](int row, int column) {
            return row == column ? Element::of(betas[row]) : a.at(row, column);
        });
        // A product would spread NaN to earlier columns of Q, so such a reflector is left out.
        // qr_columns.cu puts the NaN where it belongs.
        const auto kept = [&](int row, int column) {
            return betas[column] == betas[column] ? a.at(row, column) : Element::of(0);
        };
        team.store(params.v.from(matrix, 0, 0), m, n, [&](int row, int column) {
            return row < column ? Element::of(0) : kept(row, column);
        });
        team.sync();
        multiply_backwards(team, a, n, taus, [](int, Element x) { return x; });
        team.store(params.w.from(matrix, 0, 0), m, n, kept);
    });
}
