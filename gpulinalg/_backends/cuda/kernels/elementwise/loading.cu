// Copies a matrix for an iteration, and tells the host if that is safe to start.
//
// Macros: THREADS, and those of stack.cuh.

#include "stack.cuh"

struct Job {
    Stack target, source;
    long long rows, columns;
    double least, most;
    int* findings;  // [0] is set if a part is not under `most`, and [1] if one is over `least`
    int conjugate;
    int side;  // 0, or the triangle that makes a Hermitian matrix: 1 for lower and -1 for upper
};

extern "C" __global__ void __launch_bounds__(THREADS) load(const Job job) {
    bool too_large = false, large_enough = false;
    const long long step = (long long)gridDim.x * THREADS;
#pragma unroll 4
    for (long long index = blockIdx.x * THREADS + threadIdx.x; index < job.rows * job.columns;
         index += step) {
        const long long row = index % job.rows, column = index / job.rows;
        const bool mirrored = job.side * (row - column) < 0;
        Element value = job.source.at(0, mirrored ? column : row, mirrored ? row : column);
        if (job.side && row == column) value = Element::of(value.re());
        job.target.at(0, row, column) = value.conjugated(mirrored != job.conjugate);
        for (const Real part : value.parts) {
            too_large |= !(fabs(part) < job.most);
            large_enough |= fabs(part) > job.least;
        }
    }
    // One write a block, since these cross the bus.
    if (__syncthreads_or(too_large) && threadIdx.x == 0) job.findings[0] = 1;
    if (__syncthreads_or(large_enough) && threadIdx.x == 0) job.findings[1] = 1;
}
