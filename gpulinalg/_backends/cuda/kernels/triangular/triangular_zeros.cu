// Sets the int at job.x if a diagonal of job.a has a zero.
//
// Macros: THREADS, and those of stack.cuh.

#include "triangular.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) find_zero(const Job job) {
    const long long index = (long long)blockIdx.x * THREADS + threadIdx.x;
    const long long matrix = index / job.n, row = index % job.n;
    if (matrix >= job.count) return;
    const Element pivot = job.a.at(matrix, row, row);
    if (pivot.re() == 0 && pivot.im() == 0) *reinterpret_cast<int*>(job.x.data) = 1;
}
