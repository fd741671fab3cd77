// Householder QR with many blocks for each matrix. R's diagonal is made real and not negative.
//
// A block keeps a few columns in registers. It applies the reflectors of the earlier columns as
// they arrive, and then makes and sends its own. So the blocks form a pipeline, with no barrier
// between them. A block waits only for blocks that started before it, so they need not all fit the
// GPU at once. A second launch forms Q.
//
// Macros: those of qr_tile.cuh.

#include "qr_messages.cuh"
#include "reflector.cuh"

struct Parameters {
    StridedBatch source, target;  // A and R, or else the top of what Q multiplies and the product
    Real* words;
    int* ticket;  // starts at -1
    // A tree's leaves keep their Rs scaled, so that none overflows, and its root is given them so.
    // There is one scale for each column of each leaf. Other launches have null here.
    Scale *given_scales, *kept_scales;
    int count, m, n, conjugate;
    int last_m;  // The last matrix may be shorter, if they are the blocks of rows of a tall one.
    int extent;  // the rows of R, or the columns of Q
};

// The columns that a block takes.
struct Share {
    int matrix, first, m, steps;
    Reflectors reflectors;

    __device__ Share(const Parameters& params, int index)
        : matrix(index % params.count),
          first(index / params.count * COLUMNS),
          m(matrix == params.count - 1 ? params.last_m : params.m),
          steps(min(params.m, params.n)),
          reflectors{params.words + (long long)matrix * steps * Reflectors::words_each()} {}
};

// Blocks may start in any order, so they number themselves.
__device__ inline int take_ticket(int* ticket) {
    __shared__ int taken;
    if (threadIdx.x == 0) taken = atomicAdd(ticket, 1) + 1;
    __syncthreads();
    return taken;
}

// Scales each column apart, as column_scaling.cuh does. It ends with a barrier.
__device__ inline void scale_columns(Tile& tile, Scale* scales, const Parameters& params,
                                     int first) {
    const bool is_root = params.given_scales;
    const auto given = [&](int at, int column) {
        const int leaf = min(row_at(at), params.m - 1) / params.n;
        return params.given_scales[leaf * params.n + min(first + column, params.n - 1)];
    };
    Element values[COLUMNS];
#pragma unroll
    for (int column = 0; column < COLUMNS; ++column) {
        int exponent = 0;
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            exponent = max(exponent, is_root ? given(at, column).largest_exponent
                                             : exponent_of(tile.rows[at][column]));
        }
        values[column] = Element::of(exponent);
    }
    const Element largest =
        tile.reduce(values, [](Element a, Element b) { return Element::of(fmax(a.re(), b.re())); });
    if (threadIdx.x < COLUMNS) scales[threadIdx.x] = {int(largest.re())};
    __syncthreads();
    tile.for_each([&](Element& x, int at, int column) {
        const Scale scale = scales[column];
        x = is_root ? scale.applied_in_place_of(given(at, column), x) : scale.applied(x);
        if (!scale.is_finite()) x = not_a_number();
    });
}

// Makes and sends reflector k from the tile's first column, and applies it to the next `others`.
// One reduction serves both, because v is a multiple of that column's tail.
__device__ inline void reduce_first_column(Tile& tile, int k, int others, Reflectors reflectors) {
    __shared__ Element row_k[2][COLUMNS];
    Message message;
    Element dot, head, own_head;
    Real squares, shrinker = 1;
    // A column whose squares may have lost digits is magnified, and goes round once more.
#pragma unroll 1
    for (;; shrinker = 1 / Limits::MAGNIFIER) {
        Element* const heads = row_k[tile.turn];
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            message.v[at] = row_at(at) > k ? tile.rows[at][0] : Element::of(0);
#pragma unroll
            for (int column = 0; column < COLUMNS; ++column) {
                if (row_at(at) == k) heads[column] = tile.rows[at][column];
            }
        }
        dot = tile.dot(message.v);
        head = heads[0], own_head = heads[own_column()], squares = of_column(0, dot).re();
        if (!(squares + head.squared_size() < Limits::TINY_SQUARES) || shrinker != 1) break;
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            if (row_at(at) >= k) tile.rows[at][0] = tile.rows[at][0].scaled(Limits::MAGNIFIER);
        }
    }
    const bool is_identity = squares == 0 && head.im() == 0;
    const Reflector made = is_identity ? Reflector{{}, head.re()} : reflector_of(head, squares);
    const bool is_number = made.beta == made.beta;
    message.tau = made.tau;
#pragma unroll
    for (int at = 0; at < ROWS; ++at) {
        const Element scaled = is_number ? message.v[at].times(made.factor) : Element::of(0);
        message.v[at] = row_at(at) == k ? Element::of(1) : scaled;
    }
    reflectors.send(k, message, made.beta * shrinker);

    const Element weight =
        own_head.plus(made.factor.conjugated(true).times(dot)).times(made.tau.conjugated(true));
    const bool is_later = own_column() > 0 && own_column() <= others;
    tile.subtract(message.v, is_later ? weight : Element::of(0), k);
}

__device__ inline Real sign_of(Real beta) { return beta < 0 ? -1 : 1; }

extern "C" __global__ void __launch_bounds__(MAX_THREADS) factor(const Parameters params) {
    __shared__ Scale scales[COLUMNS];
    const Share share(params, take_ticket(params.ticket));
    const Reflectors reflectors = share.reflectors;
    const int first = share.first, width = params.n - first;
    const StridedBatch a = params.source.from(share.matrix, 0, first);
    Tile tile;
    tile.for_each([&](Element& x, int at, int column) {
        if (row_at(at) < share.m && column < width)
            x = a.at(0, row_at(at), column).conjugated(params.conjugate);
    });
    scale_columns(tile, scales, params, first);
    if (params.kept_scales && int(threadIdx.x) < min(width, COLUMNS))
        params.kept_scales[share.matrix * params.n + first + threadIdx.x] = scales[threadIdx.x];

    reflectors.for_each<true>(0, min(first, share.steps), 1, [&](int k, const Message& message) {
        tile.subtract(message.v, tile.dot(message.v).times(message.tau.conjugated(true)), k);
    });
#pragma unroll 1
    for (int done = 0; done < COLUMNS; ++done) {
        const int k = first + done;
        if (k < share.steps) reduce_first_column(tile, k, COLUMNS - 1 - done, reflectors);
        tile.rotate();
    }
    __syncthreads();

    const StridedBatch r = params.target.from(share.matrix, 0, first);
    Real betas[ROWS];
    reflectors.read_betas<true>(min(first + COLUMNS, share.steps), betas);
    tile.for_each([&](Element x, int at, int column) {
        const int row = row_at(at);
        if (row == first + column) x = Element::of(betas[at]);
        x = x.scaled(sign_of(betas[at]));
        if (!params.kept_scales) x = scales[column].undone(x);
        if (row > first + column) x = Element::of(0);
        if (row < params.extent && column < width) r.at(0, row, column) = x;
    });
}

// Writes Q times an upper triangle that has zeros under it. With no source, that is the identity.
extern "C" __global__ void __launch_bounds__(MAX_THREADS) form_q(const Parameters params) {
    const Share share(params, gridDim.x - 1 - blockIdx.x);  // The last columns take longest.
    const int first = share.first, width = params.extent - first;
    const int steps = min(first + COLUMNS, share.steps);
    Tile tile;
    Real betas[ROWS];
    share.reflectors.read_betas<false>(steps, betas);
    tile.for_each([&](Element& x, int at, int column) {
        const int row = row_at(at);
        const bool is_given = params.source.data && row <= first + column && column < width;
        x = is_given ? params.source.at(share.matrix, row, first + column)
                     : Element::of(row == first + column);
        x = x.scaled(sign_of(betas[at]));
    });
    share.reflectors.for_each<false>(steps - 1, steps, -1, [&](int k, const Message& message) {
        // Reflector k leaves the columns before k alone, and must not bring them a NaN.
        const Element weight = tile.dot(message.v).times(message.tau);
        tile.subtract(message.v, first + own_column() < k ? Element::of(0) : weight, k);
    });
    const StridedBatch q = params.target.from(share.matrix, 0, first);
    tile.for_each([&](Element x, int at, int column) {
        if (row_at(at) < share.m && column < width) q.at(0, row_at(at), column) = x;
    });
}
