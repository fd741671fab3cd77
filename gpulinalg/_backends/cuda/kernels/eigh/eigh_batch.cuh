// The arguments, the load and the store of the kernels that give each Hermitian matrix a team.
#pragma once

#include "householder.cuh"
#include "ranks.cuh"

struct Parameters {
    StridedBatch a;  // Only its lower triangles are read.
    Strided<Real> values;  // one column for each matrix
    StridedBatch vectors;  // It may be `a`, or null.
    Teams teams;
    int n, conjugate;
};

// Fills both triangles of `a`, and scales it. It ends with a barrier.
__device__ inline Scale load_hermitian(const Team& team, const Parameters& params, long long matrix,
                                       Matrix a) {
    const StridedBatch source = params.a.from(matrix, 0, 0);
    int exponent = 0;
    team.for_each_element(a.rows, a.rows, source.by_rows(), [&](int row, int column) {
        if (row < column) return;
        Element element = source.at(0, row, column).conjugated(params.conjugate);
        if (row == column) element = Element::of(element.re());
        exponent = max(exponent, exponent_of(element));
        a.at(column, row) = element.conjugated(true);
        a.at(row, column) = element;
    });
    return scale_finite(team, a, exponent, params.teams.flag);
}

// Stores the eigenpairs in ascending order. `order` is room for one int for each.
__device__ inline void store_sorted(const Team& team, const Parameters& params, long long matrix,
                                    Scale scale, const Real* values, Matrix vectors, int* order) {
    const int n = params.n;
    team.for_each(n, [&](int k) {
        const int rank = rank_of(values, n, k);
        order[rank] = k;
        params.values.at(matrix, rank, 0) = scale.undone(Element::of(values[k])).re();
    });
    team.sync();
    if (!params.vectors.data) return;
    team.store(params.vectors.from(matrix, 0, 0), n, n, [&](int row, int column) {
        return vectors.at(row, order[column]);
    });
}
