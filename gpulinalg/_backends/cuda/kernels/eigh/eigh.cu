// The eigenvalues and eigenvectors (syevd, heevd) of Hermitian matrices that fit the shared memory
// of the whole GPU. All arithmetic is in double precision.
//
// Householder reflections make the matrix tridiagonal (eigh_reflect.cuh), and divide and conquer
// diagonalises that (eigh_merge.cuh).
//
// There is one warp for each row of a matrix, and ROWS warps in a block. The blocks of a matrix
// wait for each other's messages (eigh_team.cuh), so the launch must be cooperative.
//
// Macros: those of eigh_team.cuh.

#include "eigh_merge.cuh"
#include "eigh_reflect.cuh"
#include "ranks.cuh"

struct Parameters {
    StridedBatch a;  // Its lower triangles are read, and are finite. The eigenvectors replace it.
    Real* values;
    double* words;  // room for the blocks' messages, with all bits set at the launch
    int words_each, n, wants_vectors;

    __device__ Wide hermitian_at(int matrix, int row, int column) const {
        const Wide stored = a.at(matrix, max(row, column), min(row, column)).as<double>();
        return row == column ? Wide::of(stored.re()) : stored.conjugated(row < column);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) eigh(const Parameters params) {
    const int n = params.n, blocks_each = (n + ROWS - 1) / ROWS;
    const int matrix = blockIdx.x / blocks_each, first_row = blockIdx.x % blocks_each * ROWS;
    double* const words = params.words + (long long)matrix * params.words_each;
    Team team = {n, first_row + own_warp(), params.wants_vectors != 0, words};

    Wide *const a = (Wide*)dynamic_shared, *const u = a + ROWS * n, *const spare = u + ROWS * n;
    double* const diagonal = (double*)spare + SPARE_VECTORS * n;
    const Tridiagonal t = {diagonal, diagonal + n};
    Wide *const own_a = a + own_warp() * n, *const own_u = u + own_warp() * n;
    for (int j = own_lane(); j < n; j += 32) {
        if (team.row < n) own_a[j] = params.hermitian_at(matrix, team.row, j);
        own_u[j] = Wide::of(j == team.row);
    }
    for (int j = threadIdx.x; j < n; j += THREADS) spare[j] = params.hermitian_at(matrix, j, 0);

    // Every block reports in the first round, so none writes A while another still reads it.
    tridiagonalise(team, own_a, own_u, spare, t);
    const Wide* const vectors = diagonalise(team, t, u, a, (double*)spare);

    for (int k = threadIdx.x; k < n; k += THREADS) {
        const int rank = rank_of(t.diagonal, n, k);
        if (first_row == 0) params.values[(long long)matrix * n + rank] = t.diagonal[k];
        for (int r = 0; r < min(ROWS, n - first_row) && team.wants_vectors; ++r) {
            params.a.at(matrix, first_row + r, rank) = vectors[r * n + k].as<Real>();
        }
    }
}
