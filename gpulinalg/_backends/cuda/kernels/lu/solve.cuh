// The arguments of the kernels that factor a batch (getrf), solve with it (gesv) or invert it.
//
// A team holds its factors, and takes the right sides a few at a time. If the batch is too short to
// fill the GPU, several teams factor the same matrix, and each solves for a part of them.
//
// A matrix with NaN or Inf gives NaN. A solve sets the flag if another has a pivot that is exactly
// zero.
//
// Macros: SOLVES. With 1 the kernel gives solutions, and with 0 determinants. Each is then free of
// the other's registers. Both can give the factors.
#pragma once

#include "determinant.cuh"

struct Parameters {
    StridedBatch a, b, x;  // B is the identity if it is null.
    // These two may be null. They are as LAPACK's getrf leaves them, but count rows from 0.
    StridedBatch factors;
    Strided<int> pivots;
    // So may these. With no logarithms, `signs` gets the determinants themselves.
    StridedBatch signs;
    Strided<Real> logarithms;
    Teams teams;
    int n, conjugate_a, conjugate_b;
    int sides, sides_at_once, parts;  // `parts` teams share the sides of each matrix.

    __device__ Element side(long long matrix, int row, int column) const {
        return b.data ? b.at(matrix, row, column).conjugated(conjugate_b)
                      : Element::of(row == column);
    }

    __device__ Real* logarithm(long long matrix) const {
        return logarithms.data ? &logarithms.at(matrix, 0, 0) : nullptr;
    }
};
