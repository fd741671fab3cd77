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
    int mirrors;  // C is Hermitian, so its upper triangle is copied from the lower one.

    // These two read as zero outside the matrix.
    __device__ Element a_at(long long matrix, int row, int term) const {
        return term < k && row < m ? a.at(matrix, row, term) : Element::of(0);
    }

    __device__ Element b_at(long long matrix, int term, int column) const {
        return term < k && column < n ? b.at(matrix, term, column) : Element::of(0);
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
        const Wide alpha = Wide::of(params.alpha[0], params.alpha[1]);
        const Wide minus_beta = Wide::of(-params.beta[0], -params.beta[1]);
        const bool reads_c = params.beta[0] != 0 || params.beta[1] != 0;
#pragma unroll
        for (int odd = 0; odd < 2; ++odd) {
            if (row >= params.m || column + odd >= params.n) continue;
            Element& c = params.c.at(matrix, row, column + odd);
            const Wide product = Wide::of(re[odd], im[odd]).times(alpha);
            if (params.mirrors) {
                if (row < column + odd) continue;
                c = Element::of(product.re(), row == column + odd ? 0 : product.im());
                if (row > column + odd)
                    params.c.at(matrix, column + odd, row) = product.conjugated(true).as<Real>();
                continue;
            }
            c = (reads_c ? product.less(minus_beta, c.as<double>()) : product).as<Real>();
        }
    }
};
