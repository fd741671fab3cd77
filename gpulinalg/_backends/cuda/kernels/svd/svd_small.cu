// The singular value decompositions (gesvd) of a batch of matrices that are not wide, with one team
// of threads for each matrix.
//
// Householder reflectors make a matrix bidiagonal (Golub and Kahan), and the implicit QR iteration
// diagonalises that. A graded block takes the sweep with no shift of Demmel and Kahan, which keeps
// its small values. The flag is set for NaN or Inf, and if an iteration does not converge.
//
// Macros: those of team.cuh.

#include "householder.cuh"
#include "qr_iteration.cuh"
#include "ranks.cuh"

struct Parameters {
    StridedBatch a;
    Strided<Real> values;  // one column for each matrix
    StridedBatch u, vh;
    Teams teams;
    int m, n, conjugate;
    int u_columns;       // n or m, or 0 for the values alone
    int flags_overflow;  // whether a singular value that overflows sets the flag
};

// Leaves the left reflectors in A's columns, from the diagonal, and the right ones in its rows,
// from the element after that. The right ones act on A's transpose, with no conjugate.
__device__ inline void bidiagonalise(const Team& team, Matrix a, Band band, Element* left_taus,
                                     Element* right_taus) {
    for (int k = 0; k < a.columns; ++k) {
        reduce_first_column(team, a.from(k, k), left_taus[k], band.diagonal(k));
        if (k + 1 == a.columns) break;
        reduce_first_column(team, a.from(k, k + 1).transposed(), right_taus[k], band.coupling(k));
    }
}

struct Bidiagonal {
    // The shift has a few rounding errors, so a much smaller coupling would not converge.
    static __device__ bool is_negligible(Real coupling, Real before, Real after) {
        return coupling <= 8 * Limits::ROUNDING * fmax(before, after);
    }

    // As in LAPACK: a shift would then cost the smallest values their relative accuracy.
    static __device__ bool is_graded(Real least_diagonal, Real largest, int length) {
        return least_diagonal * (100 * (length + 1)) <= largest;
    }
};

// The rotations of one sweep. Each step rotates two columns, and then two rows.
struct Rotations {
    Rotation *of_columns, *of_rows;
};

__device__ inline void sweep_with_no_shift(Band band, int length, Rotations rotations) {
    Rotation right = {1, 0}, left = {1, 0};
    Real diagonal = band.diagonal(0);
    for (int k = 0; k < length; ++k) {
        const Real next = band.diagonal(k + 1);
        const Givens first = givens(diagonal * right.c, band.coupling(k));
        if (k) band.coupling(k - 1) = left.s * first.length;
        right = rotations.of_columns[k] = first.rotation;
        const Givens second = givens(left.c * first.length, next * right.s);
        left = rotations.of_rows[k] = second.rotation;
        band.diagonal(k) = second.length;
        diagonal = next;
    }
    band.diagonal(length) = diagonal * right.c * left.c;
    band.coupling(length - 1) = diagonal * right.c * left.s;
}

// The smaller singular value of the block's last two rows and columns.
__device__ inline Real shift_for(Band band, int length) {
    const Real before = fabs(band.diagonal(length - 1)), last = fabs(band.diagonal(length));
    const Real corner = band.coupling(length - 1);
    const Real larger =
        (givens(before + last, corner).length + givens(before - last, corner).length) / 2;
    return fmax(before, last) / larger * fmin(before, last);
}

__device__ inline void sweep_with_shift(Band band, int length, Real shift, Rotations rotations) {
    Real diagonal = band.diagonal(0), coupling = band.coupling(0), next = band.diagonal(1);
    // The first column of B^T B - shift^2, divided by a number that keeps it in range.
    const Real inverse = 1 / fmax(fabs(diagonal), shift);
    Real leading = (fabs(diagonal) - shift) * ((fabs(diagonal) + shift) * inverse);
    Real bulge = coupling * (diagonal * inverse);
    for (int k = 0; k < length; ++k) {
        // Load for the next step now, so that the chain of rotations does not wait.
        const int ahead = min(k + 1, length - 1);
        const Real next_coupling = band.coupling(ahead), after_next = band.diagonal(ahead + 1);
        const Givens first = givens(leading, bulge);
        const Rotation right = first.rotation;
        const Real above = right.c * coupling - right.s * diagonal, below = right.c * next;
        const Givens second = givens(right.c * diagonal + right.s * coupling, right.s * next);
        const Rotation left = second.rotation;
        if (k) band.coupling(k - 1) = first.length;
        band.diagonal(k) = second.length;
        rotations.of_columns[k] = right;
        rotations.of_rows[k] = left;
        leading = left.c * above + left.s * below;
        diagonal = left.c * below - left.s * above;
        bulge = left.s * next_coupling;
        coupling = left.c * next_coupling;
        next = after_next;
    }
    band.diagonal(length) = diagonal;
    band.coupling(length - 1) = leading;
}

// Diagonalises the band, and applies its rotations to the columns of U and V, which may be empty.
__device__ inline void diagonalise(Team& team, Band band, int n, Matrix u, Matrix v, Rotation* room,
                                   int* flag) {
    const auto sweep = [&](Block block, bool is_graded, int turn) {
        Rotation *const for_u = room + 2 * turn * n, *const for_v = for_u + n;
        // An upward sweep sees the transposed matrix, whose columns are our rows.
        const Rotations rotations = {block.step > 0 ? for_v : for_u,
                                     block.step > 0 ? for_u : for_v};
        const Band part = band.part(block);
        const Real shift = is_graded ? 0 : shift_for(part, block.length);
        if (shift < Limits::TINY) {
            sweep_with_no_shift(part, block.length, rotations);
        } else {
            sweep_with_shift(part, block.length, shift, rotations);
        }
    };
    iterate<Bidiagonal>(
        team, band, n, u.rows + v.rows, flag, sweep, [&](Block block, int row, int turn) {
            const bool is_v = row >= u.rows;
            rotate(is_v ? v.row(row - u.rows) : u.row(row), block, room + (2 * turn + is_v) * n);
        });
}

extern "C" __global__ void __launch_bounds__(MAX_THREADS) svd(const Parameters params) {
    for_each_matrix(params.teams, [&](Team& team, long long matrix) {
        const int m = params.m, n = params.n, u_columns = params.u_columns;
        const Matrix a = team.take_matrix(m, max(n, u_columns)).top_left(m, n);
        const Matrix u = a.top_left(u_columns ? m : 0, u_columns);
        const Matrix v = u_columns ? team.take_matrix(n, n) : u;
        const Band band = {team.take<Real>(n), team.take<Real>(n), 1};
        Element* const left_taus = team.take<Element>(8 / PARTS * n);
        Element* const right_taus = left_taus + n;
        // Three phases use this memory in turn.
        Rotation* const rotations = reinterpret_cast<Rotation*>(left_taus);
        int* const order = reinterpret_cast<int*>(left_taus);

        const StridedBatch source = params.a.from(matrix, 0, 0);
        int exponent = 0;
        team.for_each_element(m, n, source.by_rows(), [&](int row, int column) {
            const Element element = source.at(0, row, column).conjugated(params.conjugate);
            exponent = max(exponent, exponent_of(element));
            a.at(row, column) = element;
        });
        const Scale scale = scale_finite(team, a, exponent, params.teams.flag);

        bidiagonalise(team, a, band, left_taus, right_taus);
        if (u_columns) {
            team.for_each_element<1>(n - 1, n - 1, false, [&](int row, int column) {
                v.at(row + 1, column + 1) = a.at(column, row + 1);
            });
            set_border(team, v);
            // One copy of the code serves both, which shortens the compilation.
#pragma unroll 1
            for (int is_v = 0; is_v < 2; ++is_v)
                form_q(team, is_v ? v.from(1, 1) : u, n - is_v, is_v ? right_taus : left_taus);
        }
        diagonalise(team, band, n, u, v, rotations, params.teams.flag);

        // The couplings are all zero now. Negated sizes in their place sort the largest first.
        team.for_each(n, [&](int k) { band.coupling(k) = -fabs(band.diagonal(k)); });
        team.sync();
        team.for_each(n, [&](int k) {
            const int rank = rank_of(band.couplings, n, k);
            order[rank] = k;
            const Real value = scale.undone(Element::of(fabs(band.diagonal(k)))).re();
            params.values.at(matrix, rank, 0) = value;
            if (params.flags_overflow && value == infinity()) *params.teams.flag = 1;
        });
        team.sync();
        if (!u_columns) return;
        team.store(params.u.from(matrix, 0, 0), m, u_columns, [&](int row, int column) {
            return u.at(row, column < n ? order[column] : column);
        });
        team.store(params.vh.from(matrix, 0, 0), n, n, [&](int row, int column) {
            return v.at(column, order[row]).scaled(copysign(Real(1), band.diagonal(order[row])));
        });
    });
}
