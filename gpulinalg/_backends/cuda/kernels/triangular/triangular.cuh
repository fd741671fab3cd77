// What the triangular kernels share. They know only a lower triangle: an upper one is that with
// both axes reversed, which the launcher does through the strides.
#pragma once

#include "matrices.cuh"

// X A = alpha B for `count` matrices, where A is n x n and X has `rows` rows. B may be X. Its first
// `identity_rows` rows are those of the identity, and are not read.
struct Parameters {
    StridedBatch a, b, x;
    long long count, rows;
    double alpha[2];
    double* messages;  // with all bits set, for few_sides.cu
    int* verdict;      // in the host's memory, or null
    int n, identity_rows, unit, conjugate_a;

    // Past row `end`, A reads as the identity.
    __device__ Element a_at(long long matrix, int row, int column, int end) const {
        const bool stored = row < end && column < row + !unit;
        const Element value = stored ? a.at(matrix, row, column) : Element::of(row == column);
        return value.conjugated(conjugate_a);
    }

    // A real alpha scales each part, since a complex product with 1 would turn an Inf into a NaN.
    __device__ Element times_alpha(Element value) const {
        if (PARTS == 1 || alpha[1] == 0) return value.scaled(alpha[0]);
        return value.times(Element::of(alpha[0], alpha[1]));
    }
};
