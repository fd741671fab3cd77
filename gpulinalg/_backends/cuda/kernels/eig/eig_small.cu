// The eigenvalues and right eigenvectors (geev) of a batch of square matrices, with one team of
// threads for each matrix.
//
// A matrix is balanced and reduced to its Schur form, and the vectors follow by back-substitution.
// The results are complex. The flag is set for NaN or Inf, and if an iteration does not converge.
//
// Macros: those of team.cuh.

#define IS_COMPACT 1

#include "eig_schur.cuh"
#include "eig_vectors.cuh"

struct Parameters {
    StridedBatch a;
    Strided<Complex> values;   // one column for each matrix
    Strided<Complex> vectors;  // null for the values alone
    Teams teams;
    int n, conjugate;
};

// Scales the matrix to Limits::TOP, as `scale_finite` does.
__device__ inline Scale rescale(const Team& team, Matrix a, int* flag) {
    int exponent = 0;
    team.for_each_element(a.rows, a.columns, false, [&](int row, int column) {
        exponent = max(exponent, exponent_of(a.at(row, column)));
    });
    return scale_finite(team, a, exponent, flag);
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) eig(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int n = params.n, z_rows = params.vectors.data ? n : 0;
        const Matrix both = team.take_matrix(n + z_rows, n), room = team.take_matrix(n, z_rows);
        const Matrix a = both.top_left(n, n), z = both.from(n, 0);
        Element* const reflector = team.take<Element>(n + 2);
        Complex* const values = team.take<Complex>(n);
        int *const order = team.take<int>(n), *const exponents = team.take<int>(n);
        int* const flag = params.teams.flag;

        const StridedBatch source = params.a.from(matrix, 0, 0);
        const Span coupled = isolate(team, source, n, order);
        team.for_each_element(n, n, source.by_rows(), [&](int row, int column) {
            a.at(row, column) =
                source.at(0, order[row], order[column]).conjugated(params.conjugate);
            if (z_rows) z.at(row, column) = Element::of(row == column);
        });
        team.sync();
        const Scale given = rescale(team, a, flag);
        balance(team, a, coupled, exponents);
        const Scale balanced = rescale(team, a, flag);

        reduce_to_hessenberg(team, both, reflector);
        iterate(team, both, values, flag);
        team.for_each(n, [&](int k) {
            const auto undone = [&](Real x) {
                return given.undone(balanced.undone(Element::of(x))).re();
            };
            params.values.at(matrix, k, 0) = {undone(values[k].re), undone(values[k].im)};
        });
        if (!z_rows) return;

        find_eigenvectors(team, a, z, room, values, exponents);
        team.for_each_element(n, n, params.vectors.by_rows(), [&](int row, int column) {
            params.vectors.at(matrix, order[row], column) =
                Eigenvector::of(a, values, column).get(row);
        });
    });
}
