// The eigenvalues and eigenvectors (syevd, heevd) of a batch of Hermitian matrices, with one block
// of threads for each matrix, which stays in its shared memory.
//
// Householder reflectors make a matrix tridiagonal, and their product replaces it
// (block_reduction.cuh). Divide and conquer then rotates that into the eigenvectors
// (block_merges.cuh). The flag is set for NaN or Inf, and if an iteration does not converge.
//
// Macros: SIZE (a power of two that is at least n and 32), and those of team.cuh. A block has
// MAX_THREADS threads.

#include "block_merges.cuh"
#include "block_reduction.cuh"
#include "eigh_batch.cuh"

#ifndef RESIDENT
#define RESIDENT 512
#endif

extern "C" __global__ void __launch_bounds__(MAX_THREADS, RESIDENT / MAX_THREADS)
    eigh(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        team.bits = bits_of(MAX_THREADS);  // so that the compiler knows it
        const int n = params.n;
        const bool wants_vectors = params.vectors.data;
        // A column is an odd number of packs long, which spreads a row over the banks.
        const int packs = (n * PARTS + Pack::REALS - 1) / Pack::REALS | 1;
        const int across = packs * Pack::REALS / PARTS;
        const Matrix a = {team.take<Element>(across * n), n, n, 1, across};
        const Tridiagonal t = {team.take<Real>(SIZE), team.take<Real>(SIZE)};
        // Each phase takes the rest of the shared memory from its own copy of the team.
#ifdef STAMPS
        long long c0 = clock64();
#endif
        const Scale scale = load_hermitian(team, params, matrix, a);
#ifdef STAMPS
        long long c1 = clock64();
#endif
        const Element* const taus = tridiagonalise(team, a, t);
#ifdef STAMPS
        long long c2 = clock64();
#endif
        if (wants_vectors) multiply_reflectors(a, taus);
#ifdef STAMPS
        long long c3 = clock64();
#endif
        divide_and_conquer(team, t, a, wants_vectors, params.teams.flag);
#ifdef STAMPS
        long long c4 = clock64();
#endif
        store_sorted(team, params, matrix, scale, t.diagonal, a, team.take<int>(n));
#ifdef STAMPS
        __syncthreads();
        if (threadIdx.x == 0) {
            long long c[] = {c0, c1, c2, c3, c4, clock64()};
            for (int k = 0; k < 5; ++k) params.values.at(matrix, k, 0) = c[k + 1] - c[k];
            for (int k = 0; k < 3; ++k) params.values.at(matrix, 5 + k, 0) = spent[k];
        }
#endif
    });
}
