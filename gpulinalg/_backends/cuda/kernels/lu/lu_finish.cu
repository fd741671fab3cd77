// Turns what a blocked LU or cuSOLVER's getrf has left into the results of lu_factor or slogdet,
// with one warp for each matrix.
//
// Macros: those of team.cuh.

#include "determinant.cuh"

struct Parameters {
    StridedBatch factors;
    Strided<long long> rows;  // LAPACK's pivots, counted from 1
    Strided<Real> nans;       // 0 if the matrix was finite. getrf can drop a NaN.
    // The results are as in solve.cuh, and may be null.
    Strided<int> pivots;
    StridedBatch signs;
    Strided<Real> logarithms;
    Teams teams;
    int m, n;
};

extern "C" __global__ void __launch_bounds__(MAX_THREADS) finish(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int m = params.m, n = params.n;
        const bool is_finite = params.nans.at(matrix, 0, 0) == 0;
        // In a column of NaN, getrf's pivot may be out of range. That counts as no exchange.
        const auto other_row = [&](int k) {
            const long long row = params.rows.at(matrix, k, 0) - 1;
            return is_finite && k <= row && row < m ? int(row) : k;
        };
        if (params.signs.data) {
            Real* const logarithm =
                params.logarithms.data ? &params.logarithms.at(matrix, 0, 0) : nullptr;
            store_determinant(
                team.first_warp(), n, is_finite, &params.signs.at(matrix, 0, 0), logarithm,
                [&](int k) {
                    return params.factors.at(matrix, k, k).scaled(other_row(k) == k ? 1 : -1);
                });
        }
        if (!params.pivots.data) return;
        team.for_each(min(m, n), [&](int k) { params.pivots.at(matrix, k, 0) = other_row(k); });
        for (int column = 0; column < n && !is_finite; ++column) {
            const StridedBatch spoilt = params.factors.from(matrix, 0, column);
            team.for_each(m, [&](int row) { spoilt.at(0, row, 0) = not_a_number(); });
        }
    });
}
