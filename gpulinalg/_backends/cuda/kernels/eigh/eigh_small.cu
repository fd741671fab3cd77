// The eigenvalues and eigenvectors (syev, heev) of a batch of Hermitian matrices, with one team of
// threads for each matrix.
//
// Householder reflectors make a matrix tridiagonal, and the implicit QR iteration with Wilkinson's
// shift diagonalises that. The flag is set for NaN or Inf, and if an iteration does not converge.
//
// Macros: those of team.cuh.

#include "eigh_batch.cuh"
#include "hermitian_update.cuh"
#include "qr_iteration.cuh"

// Leaves the v of reflector k in column k, from row k + 1. Both triangles are kept up to date, so
// that a product with the matrix reads only columns.
__device__ inline void tridiagonalise(const Team& team, Matrix a, Band band, Element* taus,
                                      Element* spare) {
    for (int k = 0; k < a.rows - 1; ++k) {
        const Slice v = a.column(k).from(k + 1), w = {spare, 1, v.length};
        const Matrix rest = a.from(k + 1, k + 1);
        make_reflector(team, v, taus[k], band.coupling(k));
        const Element tau = taus[k];

        // With p = tau A v, H^H A H is the update by w = p - (conj(tau) v^H p / 2) v.
        team.for_each_column(rest, [&](Lanes lanes, Slice column, int index) {
            const Element negated =
                lanes.sum(lanes.share_of(column).negated_dot(lanes.share_of(v)));
            if (column.length && lanes.own == 0)
                w[index] = negated.conjugated(true).times(tau.scaled(-1));
        });
        team.sync();
        if (team.is_in_first_warp()) {
            const Lanes lanes = team.first_warp();
            const Slice own_w = lanes.share_of(w), own_v = lanes.share_of(v);
            const Real negated =
                lanes.sum(own_w.negated_dot(own_v).times(tau.conjugated(true)).re());
            own_w.subtract_multiple(own_v, Element::of(-negated / 2));
        }
        team.sync();
        team.for_each_column(rest, [&](Lanes lanes, Slice column, int index) {
            const Slice own_v = lanes.share_of(v), own_w = lanes.share_of(w);
            const Element v_j = v[index], w_j = w[index];
            lanes.share_of(column).update(
                [&](int i, Element x) { return updated(x, own_v[i], own_w[i], v_j, w_j); });
        });
        team.sync();
    }
    team.for_each(a.rows, [&](int k) { band.diagonal(k) = a.at(k, k).re(); });
    team.sync();
}

struct Tridiagonal {
    // LAPACK's test, against the geometric mean of the neighbours. The first comparison decides
    // where the squares underflow.
    static __device__ bool is_negligible(Real coupling, Real before, Real after) {
        constexpr Real SQUARED_ROUNDING = Limits::ROUNDING * Limits::ROUNDING;
        return coupling <= Limits::ROUNDING * fmax(before, after) &&
               coupling * coupling <= SQUARED_ROUNDING * before * after;
    }

    static __device__ bool is_graded(Real, Real, int) { return false; }
};

// Chases the bulge from the first row of a block to its last.
__device__ inline void sweep(Band band, int length, Rotation* rotations) {
    const Real last = band.diagonal(length), corner = band.coupling(length - 1);
    const Real half_gap = (band.diagonal(length - 1) - last) / 2;
    const Real reach = half_gap + copysign(givens(half_gap, corner).length, half_gap);
    Real diagonal = band.diagonal(0), coupling = band.coupling(0), next = band.diagonal(1);
    // Wilkinson's shift is last - corner^2 / reach. Its terms are subtracted one by one, because
    // the second may be lost in rounding beside the first.
    Real leading = (diagonal - last) + corner * (corner / reach), bulge = coupling;
#pragma unroll 2
    for (int k = 0; k < length; ++k) {
        // Load for the next step now, so that the chain of rotations does not wait.
        const int ahead = min(k + 1, length - 1);
        const Real next_coupling = band.coupling(ahead), after_next = band.diagonal(ahead + 1);
        const Givens found = givens(leading, bulge);
        const Real c = found.rotation.c, s = found.rotation.s;
        const Real mixed = s * (next - diagonal) + 2 * c * coupling, moved = s * mixed;
        if (k) band.coupling(k - 1) = found.length;
        rotations[k] = found.rotation;
        band.diagonal(k) = diagonal + moved;
        diagonal = next - moved;
        leading = c * mixed - coupling;
        bulge = s * next_coupling;
        coupling = c * next_coupling;
        next = after_next;
    }
    band.diagonal(length) = diagonal;
    band.coupling(length - 1) = leading;
}

// This leaves a thread 64 registers, or 128 in complex128. Long batches need the warps.
constexpr int MIN_BLOCKS = sizeof(Element) <= 8 ? 2 : 1;

extern "C" __global__ void __launch_bounds__(MAX_THREADS, MIN_BLOCKS)
    eigh(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int n = params.n;
        const bool wants_vectors = params.vectors.data;
        // Q starts one column before A, so that the reflectors lie where it is formed from them.
        const Matrix both = team.take_matrix(n, n + 1), q = both.top_left(n, n),
                     a = both.from(0, 1);
        const Band band = {team.take<Real>(n), team.take<Real>(n), 1};
        Element* const taus = team.take<Element>(4 / PARTS * n);
        // Three phases use this memory in turn.
        Rotation* const rotations = reinterpret_cast<Rotation*>(taus);
        int* const order = reinterpret_cast<int*>(taus);

        const Scale scale = load_hermitian(team, params, matrix, a);
        tridiagonalise(team, a, band, taus, taus + n);
        if (wants_vectors) {
            set_border(team, q);
            form_q(team, q.from(1, 1), n - 1, taus);
        }
        iterate<Tridiagonal>(
            team, band, n, wants_vectors ? n : 0, params.teams.flag,
            [&](Block block, bool, int turn) {
                sweep(band.part(block), block.length, rotations + turn * n);
            },
            [&](Block block, int row, int turn) {
                rotate(q.row(row), block, rotations + turn * n);
            });
        store_sorted(team, params, matrix, scale, band.diagonals, q, order);
    });
}
