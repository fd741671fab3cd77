// What the kernels for small products share: C = alpha A B + beta C on the tensor cores, straight
// from global memory, with either operand conjugated. All sums are in double precision.
//
// Macros: those of matrices.cuh.
#pragma once

#include "matrices.cuh"

struct Parameters {
    StridedBatch a, b, c;
    long long count;
    double alpha[2], beta[2];
    int m, n, k, conjugate_a, conjugate_b;
    int mirrors;  // C is Hermitian, and beta is 0. The upper triangle is copied from the lower one.

    // These two read as zero outside the matrix.
    __device__ Element a_at(long long matrix, int row, int term) const {
        return term < k && row < m ? a.at(matrix, row, term) : Element::of(0);
    }

    __device__ Element b_at(long long matrix, int term, int column) const {
        return term < k && column < n ? b.at(matrix, term, column) : Element::of(0);
    }

    // Writes an element of C, given that of A B, but none above the diagonal of a Hermitian C.
    __device__ void store(long long matrix, int row, int column, Wide sum) const {
        if (mirrors && row < column) return;
        Element& element = c.at(matrix, row, column);
        Wide value = sum.times(Wide::of(alpha[0], alpha[1]));
        if (beta[0] != 0 || beta[1] != 0)
            value = value.less(Wide::of(-beta[0], -beta[1]), element.as<double>());
        element = Element::of(value.re(), mirrors && row == column ? 0 : value.im());
    }

    // Writes the conjugate of an element under the diagonal of a Hermitian C to its place above.
    __device__ void store_mirrored(long long matrix, int row, int column, Wide sum) const {
        const Wide value = sum.times(Wide::of(alpha[0], alpha[1]));
        if (row > column) c.at(matrix, column, row) = value.conjugated(true).as<Real>();
    }
};

// The two adjacent elements that a lane holds of an 8 x 8 tile of A B. `mma` says which they are.
struct TileSums {
    double re[2] = {}, im[2] = {};

    __device__ void add_four_terms(const Parameters& params, Element x, Element y) {
        mma(re, x.re(), y.re());
        if constexpr (PARTS == 2) {
            const double x_im = params.conjugate_a ? -x.im() : x.im();
            const double y_im = params.conjugate_b ? -y.im() : y.im();
            mma(im, x.re(), y_im);
            mma(re, -x_im, y_im);
            mma(im, x_im, y.re());
        }
    }

    __device__ void store(const Parameters& params, long long matrix, int row, int column) const {
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
            if (row >= params.m || column + odd >= params.n) continue;
            const Wide sum = Wide::of(re[odd], im[odd]);
            params.store(matrix, row, column + odd, sum);
            if (params.mirrors) params.store_mirrored(matrix, row, column + odd, sum);
        }
    }
};
