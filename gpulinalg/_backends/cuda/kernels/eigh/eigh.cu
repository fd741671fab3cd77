// The Hermitian eigenproblem of matrices that fit the shared memory of the whole GPU. Blocks wait
// for each other, so the launch must be cooperative. All arithmetic is in double precision.
//
// Macros: those of eigh_team.cuh.

#include "eigh_merge.cuh"
#include "eigh_reflect.cuh"

struct Job {
    Stack a;  // Its lower triangles are read, and are finite. The eigenvectors replace it.
    Real* values;
    double* words;  // with all bits set
    int words_each, n, wants_vectors;

    __device__ Wide hermitian_at(int matrix, int row, int column) const {
        const Wide stored = a.at(matrix, max(row, column), min(row, column)).as<double>();
        return row == column ? Wide::of(stored.re()) : stored.conjugated(row < column);
    }
};

__device__ inline int rank_of(const double* values, int n, int k) {
    int rank = 0;
    for (int j = 0; j < n; ++j) rank += values[j] < values[k] || (values[j] == values[k] && j < k);
    return rank;
}

extern "C" __global__ void __launch_bounds__(THREADS) eigh(const Job job) {
    const int n = job.n, blocks_each = (n + ROWS - 1) / ROWS;
    const int matrix = blockIdx.x / blocks_each, first_row = blockIdx.x % blocks_each * ROWS;
    double* const words = job.words + (long long)matrix * job.words_each;
    Team team = {n, first_row + own_warp(), job.wants_vectors != 0, words};

    Wide *const a = (Wide*)dynamic_shared, *const u = a + ROWS * n, *const spare = u + ROWS * n;
    double* const diagonal = (double*)spare + SPARE_VECTORS * n;
    const Tridiagonal t = {diagonal, diagonal + n};
    Wide *const own_a = a + own_warp() * n, *const own_u = u + own_warp() * n;
    for (int j = own_lane(); j < n; j += 32) {
        if (team.row < n) own_a[j] = job.hermitian_at(matrix, team.row, j);
        own_u[j] = Wide::of(j == team.row);
    }
    for (int j = threadIdx.x; j < n; j += THREADS) spare[j] = job.hermitian_at(matrix, j, 0);

    // Every block reports in the first round, so none writes A while another still reads it.
    tridiagonalise(team, own_a, own_u, spare, t);
    const Wide* const vectors = diagonalise(team, t, u, a, (double*)spare);

    for (int k = threadIdx.x; k < n; k += THREADS) {
        const int rank = rank_of(t.diagonal, n, k);
        if (first_row == 0) job.values[(long long)matrix * n + rank] = t.diagonal[k];
        for (int r = 0; r < min(ROWS, n - first_row) && team.wants_vectors; ++r) {
            job.a.at(matrix, first_row + r, rank) = vectors[r * n + k].as<Real>();
        }
    }
}
