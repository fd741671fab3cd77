// Solves X A = alpha B (trsm, trtri) by blocked substitution, for a triangle of moderate size and
// any number of rows. All arithmetic is in double precision.
//
// The rows of X are independent, so each block keeps ROWS of them in shared memory. It goes through
// the panels of 32 columns from last to first. It solves against the panel's corner, and then
// subtracts the panel's terms from all earlier columns on the tensor cores, with one warp for each
// 16 columns.
//
// Macros: ROWS (a multiple of 8), and those of corner.cuh.

#include "corner.cuh"

constexpr int TILE = 16, ROW_GROUPS = ROWS / 8;
static_assert(ROWS % WARPS == 0);

// The block's rows of B, as they become X. Real and imaginary parts lie apart, as mma wants them.
struct Rows {
    double* values;
    int ld;  // 4 past a multiple of 16, which spreads an mma operand over all banks

    __device__ double& part(int which, int row, int column) const {
        return values[(which * ROWS + row) * ld + column];
    }

    __device__ Wide get(int row, int column) const {
        return Wide::of(part(0, row, column), part(PARTS - 1, row, column));
    }

    __device__ void set(int row, int column, Wide value) const {
#pragma unroll
        for (int which = 0; which < PARTS; ++which) part(which, row, column) = value.parts[which];
    }
};

// A warp's operand for the terms that one panel adds to TILE earlier columns.
struct Terms {
    Element a[PANEL / 4][2];

    __device__ void load(const Triangle& triangle, int first_row, int first_column) {
        const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
        const StridedBatch& stack = triangle.params.a;
        const Element* from = &stack.at(triangle.matrix, first_row + t, first_column + g);
#pragma unroll
        for (int step = 0; step < PANEL / 4; ++step, from += 4 * stack.down) {
            const bool stored = first_row + 4 * step + t < triangle.end;
            a[step][0] = stored ? from[0] : Element::of(0);
            a[step][1] = stored ? from[8 * stack.across] : Element::of(0);
        }
    }

    // The product is formed transposed, so that A takes the long side of Hopper's mma.
    __device__ void subtract(const Parameters& params, const Rows& rows, int panel,
                             int first_column) const {
        const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll
        for (int group = 0; group < ROW_GROUPS; ++group) {
            double sums[PARTS][2][2] = {};
            auto &re = sums[0], &im = sums[PARTS - 1];
#pragma unroll
            for (int step = 0; step < PANEL / 4; ++step) {
                const Wide x = rows.get(8 * group + g, panel + 4 * step + t);
                const Element pair[2] = {a[step][0].conjugated(params.conjugate_a),
                                         a[step][1].conjugated(params.conjugate_a)};
                mma_pair(re[0], re[1], pair[0].re(), pair[1].re(), x.re());
                if constexpr (PARTS == 2) {
                    mma_pair(im[0], im[1], pair[0].re(), pair[1].re(), x.im());
                    mma_pair(re[0], re[1], pair[0].im(), pair[1].im(), -x.im());
                    mma_pair(im[0], im[1], pair[0].im(), pair[1].im(), x.re());
                }
            }
#pragma unroll
            for (int index = 0; index < 4 * PARTS; ++index) {
                const int which = index / 4, half = index / 2 % 2, odd = index % 2;
                const int row = 8 * group + 2 * t + odd, column = first_column + 8 * half + g;
                rows.part(which, row, column) -= sums[which][half][odd];
            }
        }
    }
};

// Each warp takes whole rows.
__device__ void solve_panel(const Rows& rows, const Square& corner, int panel) {
    constexpr int OWN = ROWS / WARPS;
    const int column = panel + threadIdx.x % 32, first = threadIdx.x / 32 * OWN;
    Wide rest[OWN];
#pragma unroll
    for (int row = 0; row < OWN; ++row) rest[row] = rows.get(first + row, column);
    solve_with_corner(corner, rest);
#pragma unroll
    for (int row = 0; row < OWN; ++row) rows.set(first + row, column, rest[row]);
}

// Visits the block's rows in the order in which X lies in memory.
template <typename Action>
__device__ void for_each_element(const StridedBatch& x, int columns, Action action) {
    const bool by_rows = x.by_rows();
    constexpr int THREADS_PER_ROW = THREADS / ROWS;
    const int row = by_rows ? threadIdx.x / THREADS_PER_ROW : threadIdx.x % ROWS;
    const int first = by_rows ? threadIdx.x % THREADS_PER_ROW : threadIdx.x / ROWS;
#pragma unroll 8
    for (int column = first; column < columns; column += THREADS_PER_ROW) action(row, column);
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) solve(const Parameters params) {
    if (gives_verdict(params)) return;
    const unsigned block = blockIdx.x - (params.verdict != nullptr);
    // The last rows have the most work, so they start first.
    const long long blocks = (params.rows + ROWS - 1) / ROWS, matrix = block / blocks;
    const long long first_row = (blocks - 1 - block % blocks) * ROWS;
    // A row of the inverse is zero past the diagonal.
    const int end = first_row + ROWS <= params.identity_rows ? int(first_row) + ROWS : params.n;
    const Triangle a{params, matrix, end};
    const int last_panel = (a.end - 1) / PANEL * PANEL, own_column = threadIdx.x / 32 * TILE;
    Square& corner = *reinterpret_cast<Square*>(dynamic_shared);
    // Not from `last_panel`, where the loop below starts. Given `ld = last_panel + 36`, ptxas
    // computes it again inside the loop from the counter's register, which has moved on.
    const int ld = (params.n + PANEL - 1) / PANEL * PANEL + 4;
    const Rows rows{reinterpret_cast<double*>(&corner + 1), ld};

    SquareShare next_corner;
    next_corner.load(a, last_panel, last_panel);
    for_each_element(params.b, last_panel + PANEL, [&](int row, int column) {
        const long long at = first_row + row;
        const bool given = at >= params.identity_rows && at < params.rows && column < params.n;
        const Element one_or_zero = Element::of(at == column && at < params.identity_rows);
        const Element value = given ? params.b.at(matrix, at, column) : one_or_zero;
        rows.set(row, column, params.times_alpha(value).as<double>());
    });
    next_corner.store_corner(a, corner);

    for (int panel = last_panel; panel >= 0; panel -= PANEL) {
        // What does not depend on X is fetched now, so that the loads overlap the solve.
        Terms terms;
        if (own_column < panel) terms.load(a, panel, own_column);
        if (panel) next_corner.load(a, panel - PANEL, panel - PANEL);
        __syncthreads();
        solve_panel(rows, corner, panel);
        __syncthreads();
        for (int column = own_column; column < panel; column += WARPS * TILE) {
            if (column != own_column) terms.load(a, panel, column);
            terms.subtract(params, rows, panel, column);
        }
        if (panel) next_corner.store_corner(a, corner);
    }

    for_each_element(params.x, params.n, [&](int row, int column) {
        const long long at = first_row + row;
        if (at >= params.rows) return;
        // The inverse's zeros and unit diagonal are set here: an Inf or NaN in A would spoil them.
        const bool known = at < params.identity_rows && column > at - params.unit;
        params.x.at(matrix, at, column) =
            known ? Element::of(at == column) : rows.get(row, column).as<Real>();
    });
}
