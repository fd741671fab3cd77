// The Cholesky factors (potrf) of a batch of matrices up to 32 x 32, by the unblocked right-looking
// algorithm.
//
// SIZE neighbouring threads take one matrix: one thread for each row, which it keeps in registers.
//
// Macros: SIZE (a power of two from n to 32), THREADS, and those of cholesky.cuh.

#include "cholesky.cuh"

// The odd length keeps rows and columns alike free of bank conflicts.
using Square = Wide[SIZE][SIZE + 1];

// The elements that a thread moves in one turn. All of the largest row would be slow to compile.
constexpr int AT_ONCE = SIZE * PARTS > 32 ? 8 : SIZE;

extern "C" __global__ void __launch_bounds__(THREADS) factor(const Parameters params) {
    const int slot = threadIdx.x / SIZE, own = threadIdx.x % SIZE;
    const long long wanted = (long long)blockIdx.x * (THREADS / SIZE) + slot;
    // Lanes past the last matrix stay for the shuffles, and factor the identity.
    const int n = wanted < params.count ? params.n : 0;
    Square& columns = reinterpret_cast<Square*>(dynamic_shared)[slot];

    // Through registers, so that a thread's loads are in flight together.
    Element given[AT_ONCE];
    const auto load = [&](int index, int row, int column, Element* element) {
        given[index] = row < n && column <= row ? *element : Element::of(row == column);
    };
    const auto keep = [&](int index, int row, int column, Element*) {
        columns[column][row] = given[index].as<double>().conjugated(params.conjugate_a);
    };
#pragma unroll 1
    for (int first = 0; first < SIZE; first += AT_ONCE) {
        params.a.visit_square<AT_ONCE>(wanted, own, load, first);
        params.a.visit_square<AT_ONCE>(wanted, own, keep, first);
    }
    __syncwarp();

    Wide row[SIZE];
#pragma unroll
    for (int column = 0; column < SIZE; ++column) row[column] = columns[column][own];
    double pivot = columns[own][own].re();
#pragma unroll
    for (int column = 0; column < SIZE; ++column) factor_column(row, pivot, columns, column);
    columns[own][own] = checked_root(params, pivot);
    __syncwarp();

    const auto store = [&](int, int row, int column, Element* element) {
        const Wide value = columns[column][row];
        if (row < n && column < n) *element = column <= row ? value.as<Real>() : Element::of(0);
    };
#pragma unroll 1
    for (int first = 0; first < SIZE; first += AT_ONCE)
        params.x.visit_square<AT_ONCE>(wanted, own, store, first);
}
