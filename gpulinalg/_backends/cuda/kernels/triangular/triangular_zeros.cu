// Tests a batch of triangles for singularity: sets params.verdict if any matrix of params.a
// has a zero on its diagonal.
//
// There is one thread for each diagonal element.
//
// Macros: THREADS, and those of matrices.cuh.

#include "triangular.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) find_zero(const Parameters params) {
    const long long index = (long long)blockIdx.x * THREADS + threadIdx.x;
    const long long matrix = index / params.n, row = index % params.n;
    if (matrix >= params.count) return;
    const Element pivot = params.a.at(matrix, row, row);
    if (pivot.re() == 0 && pivot.im() == 0) *params.verdict = 1;
}
