// What the Cholesky kernels share. All arithmetic is in double precision.
//
// Macros: those of matrices.cuh.
#pragma once

#include "matrices.cuh"

// X is the first n columns of the lower factor of A, which has `rows` rows. A may be X.
struct Parameters {
    StridedBatch a, x;
    long long count;
    int* failed;         // if not null, set where a pivot is not positive and finite
    unsigned* counters;  // zeros, for cholesky_tiles.cu
    int rows, n, conjugate_a;

    // Only the lower triangle is read. Past its end, A reads as the identity.
    __device__ Element a_at(long long matrix, int row, int column) const {
        const bool stored = row < rows && column < n && column <= row;
        return stored ? a.at(matrix, row, column) : Element::of(row == column);
    }
};

__device__ inline bool is_sound(double pivot) { return pivot > 0 && isfinite(pivot); }

// Applies a finished column's rank-1 update to the rest of a row. `others` is that column of L.
template <int N>
__device__ void eliminate(Wide (&row)[N], int column, const Wide* others) {
#pragma unroll
    for (int k = column + 1; k < N; ++k) {
        row[k] = row[k].less(row[column], others[k].conjugated(true));
    }
}

// One column of a right-looking Cholesky factorisation. N neighbouring lanes hold one row each, and
// call this for each column in turn. A lane's entries left of its diagonal become those of L, and
// its `pivot` becomes the square of L's diagonal entry. `columns` gets the columns of L, with
// reciprocals on the diagonal.
template <int N, int LD>
__device__ void factor_column(Wide (&row)[N], double& pivot, Wide (*columns)[LD], int column) {
    const int own = threadIdx.x % N, first_lane = threadIdx.x % 32 - own;
    const double current = __shfl_sync(0xffffffff, pivot, first_lane + column);
    const double reciprocal = rsqrt(is_sound(current) ? current : -1);
    const Wide entry = row[column] = row[column].scaled(reciprocal);
    // Kept apart from the row, so that the next pivot does not wait for shared memory.
    if (own > column) pivot = Wide::of(pivot).less(entry, entry.conjugated(true)).re();
    columns[column][own] = own == column ? Wide::of(reciprocal) : entry;
    __syncwarp();
    eliminate(row, column, columns[column]);
}

// Returns a diagonal entry of L. A bad pivot makes all later ones NaN, so those report it too.
__device__ inline Wide checked_root(const Parameters& params, double pivot) {
    if (!is_sound(pivot) && params.failed) *params.failed = 1;
    return Wide::of(sqrt(pivot));
}
