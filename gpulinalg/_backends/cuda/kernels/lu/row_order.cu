// From getrf's pivots, which are exchanges made in turn, to the row that ends up in each place.
//
// A thread follows one place back through all the exchanges. Macros: THREADS.

struct Job {
    long long* order;
    const long long* pivots;  // counted from 1
    long long n;
};

extern "C" __global__ void __launch_bounds__(THREADS) follow(const Job job) {
    __shared__ int pivots[THREADS];
    const int n = job.n, place = blockIdx.x * THREADS + threadIdx.x;
    int row = place;
    for (int first = (n - 1) / THREADS * THREADS; first >= 0; first -= THREADS) {
        const int own = first + threadIdx.x;
        const long long pivot = own < n ? job.pivots[own] - 1 : own;
        __syncthreads();
        // A search among NaNs may have found no row.
        pivots[threadIdx.x] = pivot >= 0 && pivot < n ? pivot : own;
        __syncthreads();
#pragma unroll 16
        for (int index = THREADS - 1; index >= 0; --index) {
            const int one = first + index, other = pivots[index];
            row = row == one ? other : row == other ? one : row;
        }
    }
    if (place < n) job.order[place] = row;
}
