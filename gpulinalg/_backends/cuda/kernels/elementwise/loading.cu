// Copies the input of eigh or svd to its work array, and tells the host whether its largest real or
// imaginary part is in the range that needs no scaling. A NaN or an Inf is out of range. The copy
// can also make a full Hermitian matrix from one triangle.
//
// Threads take the elements in column-major order, in a grid-stride loop.
//
// Macros: THREADS, and those of matrices.cuh.

#include "matrices.cuh"

struct Parameters {
    StridedBatch target, source;
    long long rows, columns;
    double lower_bound, upper_bound;
    int* findings;  // [0] is set if a part is not under upper_bound, [1] if one is over lower_bound
    int conjugate;
    int side;  // 0, or the triangle that makes a Hermitian matrix: 1 for lower and -1 for upper
};

extern "C" __global__ void __launch_bounds__(THREADS) load(const Parameters params) {
    bool too_large = false, large_enough = false;
    const long long stride = (long long)gridDim.x * THREADS;
#pragma unroll 4
    for (long long index = blockIdx.x * THREADS + threadIdx.x; index < params.rows * params.columns;
         index += stride) {
        const long long row = index % params.rows, column = index / params.rows;
        const bool mirrored = params.side * (row - column) < 0;
        Element value = params.source.at(0, mirrored ? column : row, mirrored ? row : column);
        if (params.side && row == column) value = Element::of(value.re());
        params.target.at(0, row, column) = value.conjugated(mirrored != params.conjugate);
        for (const Real part : value.parts) {
            too_large |= !(fabs(part) < params.upper_bound);
            large_enough |= fabs(part) > params.lower_bound;
        }
    }
    // One write for each block, since the findings are in host memory.
    if (__syncthreads_or(too_large) && threadIdx.x == 0) params.findings[0] = 1;
    if (__syncthreads_or(large_enough) && threadIdx.x == 0) params.findings[1] = 1;
}
