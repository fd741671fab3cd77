// The inverses of small triangles. A thread solves for one row of X A = I, in its registers.
//
// Macros: SIZE (n or more), MATRICES (for a block), and those of stack.cuh.

#include "triangular.cuh"

// The odd length keeps rows and columns alike free of bank conflicts.
using Square = Element[SIZE][SIZE + 1];

// Visits a thread's share of a matrix, in the order in which the stack lies in memory.
template <typename Action>
__device__ void for_each_element(const Stack& stack, long long matrix, int own, Action action) {
    const bool by_rows = stack.by_rows();
    Element* element = &stack.at(matrix, by_rows ? 0 : own, by_rows ? own : 0);
#pragma unroll
    for (int other = 0; other < SIZE; ++other, element += by_rows ? stack.down : stack.across) {
        action(other, by_rows ? other : own, by_rows ? own : other, element);
    }
}

extern "C" __global__ void __launch_bounds__(MATRICES * SIZE) invert(const Job job) {
    const int slot = threadIdx.x / SIZE, own = threadIdx.x % SIZE;
    const long long matrix = (long long)blockIdx.x * MATRICES + slot;
    const int n = matrix < job.count ? job.n : 0;
    Square& square = reinterpret_cast<Square*>(dynamic_shared)[slot];

    // Through registers, so that all of a thread's loads are in flight together.
    Element x[SIZE];
    for_each_element(job.a, matrix, own, [&](int index, int row, int column, Element* element) {
        x[index] = row < n && column < row + !job.unit ? *element : Element::of(row == column);
    });
    for_each_element(job.a, matrix, own, [&](int index, int row, int column, Element*) {
        square[row][column] = x[index];
    });
    square[own][own] = square[own][own].reciprocal();  // This thread stored it.
    __syncthreads();

#pragma unroll
    for (int column = 0; column < SIZE; ++column) x[column] = Element::of(column == own);
#pragma unroll
    for (int column = SIZE - 1; column >= 0; --column) {
        if (column > own) continue;
        x[column] = x[column].times(square[column][column]);
#pragma unroll
        for (int k = 0; k < column; ++k) x[k] = x[k].less(x[column], square[column][k]);
    }
    __syncthreads();
#pragma unroll
    for (int column = 0; column < SIZE; ++column) square[own][column] = x[column];
    __syncthreads();

    for_each_element(job.x, matrix, own, [&](int, int row, int column, Element* element) {
        if (row < n && column < n) *element = square[row][column];
    });
}
