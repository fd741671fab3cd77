// Y = A X (SpMM) for a sparse A in CSR form and a dense X.
//
// There are LANES threads for each row of A and each group of COLUMNS columns of X. They share out
// the row's entries, and add their sums with warp shuffles.
//
// Macros: INDEX (the type of A's indices), LANES, COLUMNS, THREADS, and those of matrices.cuh.

#include "matrices.cuh"

struct Parameters {
    StridedBatch x, y;
    const INDEX *starts, *indices;
    const Element* values;
    long long rows, columns;
};

extern "C" __global__ void __launch_bounds__(THREADS) multiply(const Parameters params) {
    const unsigned groups = (params.columns + COLUMNS - 1) / COLUMNS;
    const long long row = ((long long)(blockIdx.x / groups) * THREADS + threadIdx.x) / LANES;
    const int lane = threadIdx.x % LANES, first = blockIdx.x % groups * COLUMNS;
    const bool inside = row < params.rows;
    const long long start = inside ? params.starts[row] : 0;
    const long long end = inside ? params.starts[row + 1] : 0;

    Element sums[COLUMNS] = {};
    for (long long entry = start + lane; entry < end; entry += LANES) {
        const Element value = params.values[entry];
        const Element* const x = &params.x.at(0, params.indices[entry], first);
        Element terms[COLUMNS] = {};
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column) {
            if (first + column < params.columns) terms[column] = x[column * params.x.across];
        }
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column) {
            sums[column] = sums[column].less(value.scaled(-1), terms[column]);
        }
    }
#pragma unroll
    for (int column = 0; column < COLUMNS; ++column) {
#pragma unroll
        for (int apart = LANES / 2; apart; apart /= 2) {
            for (Real& part : sums[column].parts) part += __shfl_xor_sync(0xffffffff, part, apart);
        }
        if (inside && lane == 0 && first + column < params.columns) {
            params.y.at(0, row, first + column) = sums[column];
        }
    }
}
