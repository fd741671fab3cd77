// Turns getrf's pivots, a sequence of row interchanges, into a permutation: the original row that
// ends up in each position.
//
// There is one thread for each position, which it follows backwards through all the interchanges.
//
// Macros: THREADS.

struct Parameters {
    long long* order;
    const long long* pivots;  // counted from 1
    long long n;
};

extern "C" __global__ void __launch_bounds__(THREADS) follow(const Parameters params) {
    __shared__ int pivots[THREADS];
    const int n = params.n, place = blockIdx.x * THREADS + threadIdx.x;
    int row = place;
    for (int first = (n - 1) / THREADS * THREADS; first >= 0; first -= THREADS) {
        const int own = first + threadIdx.x;
        const long long pivot = own < n ? params.pivots[own] - 1 : own;
        __syncthreads();
        // If the matrix has NaNs, getrf's pivot may be out of range. That counts as no interchange.
        pivots[threadIdx.x] = pivot >= 0 && pivot < n ? pivot : own;
        __syncthreads();
#pragma unroll 16
        for (int index = THREADS - 1; index >= 0; --index) {
            const int one = first + index, other = pivots[index];
            row = row == one ? other : row == other ? one : row;
        }
    }
    if (place < n) params.order[place] = row;
}
