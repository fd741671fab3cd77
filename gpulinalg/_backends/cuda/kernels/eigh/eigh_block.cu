// The eigenvalues and eigenvectors (syevd, heevd) of a batch of Hermitian matrices, with one block
// of threads for each matrix.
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

// A column is an odd number of packs long, which spreads a row over the banks. A thread's tile may
// reach past the last column, so in global memory that is given a value too.
__device__ inline Matrix take_packed_matrix(Team& team, int n, int scratch_room) {
    const int across = (packs_of(n) | 1) * Pack::REALS / PARTS;
    if (IN_SHARED) return {team.take<Element>(across * n), n, n, 1, across};
    team.for_each(scratch_room, [&](int at) { team.unused_scratch[at] = Element::of(0); });
    team.sync();
    return {team.unused_scratch, n, n, 1, across};
}

// This leaves a thread 128 registers.
constexpr int MIN_BLOCKS = 512 / MAX_THREADS;

extern "C" __global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    eigh(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        team.bits = bits_of(MAX_THREADS);  // so that the compiler knows it
        const int n = params.n;
        const bool wants_vectors = params.vectors.data;
        const Matrix a = take_packed_matrix(team, n, params.teams.scratch_room);
        const Tridiagonal t = {team.take<Real>(SIZE), team.take<Real>(SIZE)};
        const Scale scale = load_hermitian(team, params, matrix, a);
        // Each phase takes the rest of the shared memory from its own copy of the team.
        const Element* const taus = tridiagonalise(team, a, t);
        if (wants_vectors) multiply_reflectors(a, taus);
        divide_and_conquer(team, t, a, wants_vectors, params.teams.flag);
        store_sorted(team, params, matrix, scale, t.diagonal, a, team.take<int>(n));
    });
}
