// Solves X A = alpha B (trsm) by substitution, for a triangle up to 32 x 32 and a B of many rows.
//
// A block stages A and ROWS rows of B in shared memory. Each thread then solves one row at a time,
// in its registers.
//
// Macros: SIZE (n), ROWS (for a block, a multiple of THREADS), THREADS, and those of matrices.cuh.

#include "triangular.cuh"

constexpr int PER_THREAD = ROWS * SIZE / THREADS;

struct Shared {
    Element a[SIZE][SIZE];         // with the reciprocals on its diagonal
    Element rows[ROWS][SIZE | 1];  // The odd length keeps the threads' rows in different banks.
};

// Visits a thread's share of the block's rows, in the order in which the stack lies in memory.
template <typename Action>
__device__ void for_each_element(const StridedBatch& stack, Action action) {
    if (stack.by_rows()) {
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            const unsigned index = step * THREADS + threadIdx.x;
            action(step, index / SIZE, index % SIZE);
        }
    } else {
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            action(step, step / SIZE * THREADS + threadIdx.x, step % SIZE);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 4) solve(const Parameters params) {
    Shared& shared = *reinterpret_cast<Shared*>(dynamic_shared);
    const unsigned blocks = (params.rows + ROWS - 1) / ROWS;
    const long long matrix = blockIdx.x / blocks, first = (long long)(blockIdx.x % blocks) * ROWS;
    const unsigned rows = params.rows - first < ROWS ? params.rows - first : ROWS;
    const StridedBatch b = params.b.from(matrix, first, 0), x = params.x.from(matrix, first, 0);

    // Through registers, so that all of a thread's loads are in flight together.
    Element given[PER_THREAD], triangle[(SIZE * SIZE + THREADS - 1) / THREADS];
    for_each_element(b, [&](int step, unsigned row, unsigned column) {
        given[step] = row < rows ? b.at(0, row, column) : Element::of(0);
    });
#pragma unroll
    for (int step = 0; step * THREADS < SIZE * SIZE; ++step) {
        const int index = step * THREADS + threadIdx.x;
        triangle[step] = params.a_at(matrix, index / SIZE, index % SIZE, SIZE);
    }
#pragma unroll
    for (int step = 0; step * THREADS < SIZE * SIZE; ++step) {
        const int index = step * THREADS + threadIdx.x;
        if (index < SIZE * SIZE) shared.a[index / SIZE][index % SIZE] = triangle[step];
    }
    for_each_element(b, [&](int step, unsigned row, unsigned column) {
        shared.rows[row][column] = params.times_alpha(given[step]);
    });
    __syncthreads();
    if (threadIdx.x < SIZE) {
        Element& pivot = shared.a[threadIdx.x][threadIdx.x];
        pivot = pivot.reciprocal();
    }
    __syncthreads();

#pragma unroll 1
    for (int row = threadIdx.x; row < ROWS; row += THREADS) {
        Element own[SIZE];
#pragma unroll
        for (int column = 0; column < SIZE; ++column) own[column] = shared.rows[row][column];
#pragma unroll
        for (int column = SIZE - 1; column >= 0; --column) {
            shared.rows[row][column] = own[column] = own[column].times(shared.a[column][column]);
#pragma unroll
            for (int k = 0; k < column; ++k) own[k] = own[k].less(own[column], shared.a[column][k]);
        }
    }
    __syncthreads();
    for_each_element(x, [&](int, unsigned row, unsigned column) {
        if (row < rows) x.at(0, row, column) = shared.rows[row][column];
    });
}
