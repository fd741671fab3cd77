// The inverses (trtri) of a batch of triangles up to 32 x 32, by substitution in X A = I.
//
// SIZE neighbouring threads take one matrix: one thread for each row of X, which it keeps in
// registers.
//
// Macros: SIZE (n or more), MATRICES (for a block), and those of matrices.cuh.

#include "triangular.cuh"

// The odd length keeps rows and columns alike free of bank conflicts.
using Square = Element[SIZE][SIZE + 1];

extern "C" __global__ void __launch_bounds__(MATRICES * SIZE) invert(const Parameters params) {
    const int slot = threadIdx.x / SIZE, own = threadIdx.x % SIZE;
    const long long matrix = (long long)blockIdx.x * MATRICES + slot;
    const int n = matrix < params.count ? params.n : 0;
    Square& square = reinterpret_cast<Square*>(dynamic_shared)[slot];

    // Through registers, so that all of a thread's loads are in flight together.
    Element x[SIZE];
    params.a.visit_square<SIZE>(matrix, own, [&](int index, int row, int column, Element* element) {
        x[index] = row < n && column < row + !params.unit ? *element : Element::of(row == column);
    });
    params.a.visit_square<SIZE>(matrix, own, [&](int index, int row, int column, Element*) {
        square[row][column] = x[index].conjugated(params.conjugate_a);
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

    params.x.visit_square<SIZE>(matrix, own, [&](int, int row, int column, Element* element) {
        if (row < n && column < n) *element = square[row][column];
    });
}
