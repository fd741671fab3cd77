// Y = A X for a sparse A in CSR form. LANES threads share a row, and take COLUMNS columns of X.
//
// Macros: INDEX (the type of A's indices), LANES, COLUMNS, THREADS, and those of stack.cuh.

#include "stack.cuh"

struct Job {
    Stack x, y;
    const INDEX *starts, *indices;
    const Element* values;
    long long rows, columns;
};

extern "C" __global__ void __launch_bounds__(THREADS) multiply(const Job job) {
    const unsigned groups = (job.columns + COLUMNS - 1) / COLUMNS;
    const long long row = ((long long)(blockIdx.x / groups) * THREADS + threadIdx.x) / LANES;
    const int lane = threadIdx.x % LANES, first = blockIdx.x % groups * COLUMNS;
    const bool inside = row < job.rows;
    const long long start = inside ? job.starts[row] : 0, end = inside ? job.starts[row + 1] : 0;

    Element sums[COLUMNS] = {};
    for (long long entry = start + lane; entry < end; entry += LANES) {
        const Element value = job.values[entry];
        const Element* const x = &job.x.at(0, job.indices[entry], first);
        Element terms[COLUMNS] = {};
#pragma unroll
        for (int column = 0; column < COLUMNS; ++column) {
            if (first + column < job.columns) terms[column] = x[column * job.x.across];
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
        if (inside && lane == 0 && first + column < job.columns) {
            job.y.at(0, row, first + column) = sums[column];
        }
    }
}
