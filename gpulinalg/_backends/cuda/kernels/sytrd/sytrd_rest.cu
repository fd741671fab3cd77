// Householder's reduction (sytd2, hetd2) of a matrix that fits the shared memory of the whole GPU.
//
// The rows are dealt to the blocks in turn, and each thread takes a few columns of its block's
// rows. Every block computes every vector in full, bit for bit as the others do. So a column needs
// only one round of messages, and one pass, which both updates the matrix and multiplies by it.
//
// Rows and columns count from the last here, so that those still to be reduced come first. A
// reflector's head is then its last element.
//
// Macros: COLUMNS (the most of a thread), and those of sytrd.cuh.

#include "hermitian_update.cuh"
#include "sytrd.cuh"

// A vector's elements in this thread's columns.
using Vector = Wide[COLUMNS];

__device__ inline int own_column(int k) { return threadIdx.x + k * THREADS; }
__device__ inline int own_row(int r) { return blockIdx.x + r * gridDim.x; }

// Sums over the block, and is a barrier. Another barrier must pass before `partials` is reused.
__device__ inline double block_sum(double value, double* partials) {
    value = warp_sum(value);
    if (own_lane() == 0) partials[own_warp()] = value;
    __syncthreads();
    return warp_sum(own_lane() < WARPS ? partials[own_lane()] : 0);
}

// The elements of v and w for the update A - v w^H - w v^H.
struct alignas(16) Update {
    Wide v, w;
};

// The methods take K, the number of each thread's columns that are needed to reach the head.
struct Reduction {
    const Parameters& params;
    int head, rows;       // The block has this many rows up to the head.
    int row_at[COLUMNS];  // the block's row with the number of each column, or -1
    Vector x;             // the column to be reflected
    Update pending[COLUMNS], *pending_of_rows;

    // A column of the block's rows. The stride is odd, which avoids bank conflicts.
    __device__ Wide* kept(int column) const {
        return (Wide*)dynamic_shared + column * (params.rows_each | 1);
    }

    __device__ Wide given(int row, int column) const {
        return params.hermitian_at(params.m - 1 - row, params.m - 1 - column).as<double>();
    }

    __device__ Reduction(const Parameters& params, Update* pending_of_rows)
        : params(params), head(params.m - 2), x(), pending(), pending_of_rows(pending_of_rows) {
        const int m = params.m, blocks = gridDim.x;
        rows = (m + blocks - 1 - blockIdx.x) / blocks;
        if (threadIdx.x < WARPS) pending_of_rows[threadIdx.x] = {};
#pragma unroll
        for (int k = 0; k < COLUMNS; ++k) {
            const int column = own_column(k);
            row_at[k] = column < m && column % blocks == blockIdx.x ? column / blocks : -1;
            if (column <= head) x[k] = given(column, m - 1);
        }
        for (int column = threadIdx.x; column < m; column += THREADS) {
            for (int r = 0; r < rows; ++r) kept(column)[r] = given(own_row(r), column);
        }
    }

    template <int K>
    __device__ bool is_live(int k) const {
        return k < K - 1 || own_column(k) <= head;
    }

    template <int K>
    __device__ Reflector reflector() const {
        __shared__ double partials[2][WARPS];
        __shared__ Wide first;
        const auto squares_with = [&](double magnifier, double* room) {
            double sum = own_column(K - 1) < head ? square(x[K - 1], magnifier) : 0;
#pragma unroll
            for (int k = 0; k < K - 1; ++k) sum += square(x[k], magnifier);
            return block_sum(sum, room);
        };
        if (own_column(K - 1) == head) first = x[K - 1];
        double magnifier = USUAL_MAGNIFIER;
        double squares = squares_with(USUAL_MAGNIFIER, partials[0]);
        if (squares + square(first) < TINY_SQUARES) {
            magnifier = STRONG_MAGNIFIER;
            squares = squares_with(STRONG_MAGNIFIER, partials[1]);
        }
        return reflector_from(first, squares, magnifier);
    }

    // Does the pending update, and writes each warp's share of each row's product with v.
    template <int K>
    __device__ void update_and_multiply(const Vector& v, Wide (*shares)[WARPS]) const {
#pragma unroll 1
        for (int top = 0; top < rows; top += 4) {
            Wide sums[4] = {};
            Update of_rows[4];
#pragma unroll
            for (int r = 0; r < 4; ++r) of_rows[r] = pending_of_rows[top + r];
#pragma unroll
            for (int k = 0; k < K; ++k) {
                Wide *const column = kept(own_column(k)) + top, elements[4];
                const int count = is_live<K>(k) ? rows - top : 0;
#pragma unroll
                for (int r = 0; r < 4; ++r) {
                    elements[r] = Wide::of(0);
                    if (r < count) elements[r] = column[r];
                }
#pragma unroll
                for (int r = 0; r < 4; ++r) {
                    const Wide element = updated(elements[r], of_rows[r].v, of_rows[r].w,
                                                 pending[k].v, pending[k].w);
                    sums[r] = plus_product(sums[r], element, v[k]);
                    if (r < count) column[r] = element;
                }
            }
            const Wide sum = four_warp_sums(sums);
            if (own_lane() % 8 == 0) shares[top + own_lane() / 8][own_warp()] = sum;
        }
    }

    // Each row reports its elements of p = tau A v and of the next column. One warp does that.
    __device__ void report(Messages messages, Wide tau, Wide (*shares)[WARPS]) const {
        const int r = own_warp(), lane = own_lane();
        if (r >= rows) return;
        Wide share = Wide::of(0);
        if (lane < WARPS) share = shares[r][lane];
        Wide number = warp_sum(share).times(tau);
        if (lane == 1) number = kept(head)[r];
        if (lane < 2) messages.post(own_row(r) + lane * params.m, number);
    }

    // Finds the update from the reports, and does it at once to the next column.
    template <int K>
    __device__ void receive(Messages messages, Wide tau, const Vector& v) {
        __shared__ double partials[WARPS];
        __shared__ Wide head_product;
        int wanted[2 * K];
        Wide reports[2 * K];
#pragma unroll
        for (int at = 0; at < 2 * K; ++at) {
            wanted[at] = is_live<K>(at / 2) ? own_column(at / 2) + at % 2 * params.m : NO_SLOT;
        }
        messages.await(wanted, reports);

        // H^H A H is the update by w = p - (tau p^H v / 2) v.
        Wide along = Wide::of(0);
#pragma unroll
        for (int k = 0; k < K; ++k) {
            along = plus_product(along, reports[2 * k].conjugated(true), v[k]);
        }
        if (own_column(K - 1) == head) head_product = reports[2 * K - 2];
        const double half = block_sum(along.times(tau).re(), partials) / 2;
        const Wide w_head = head_product.plus(Wide::of(-half));
#pragma unroll
        for (int k = 0; k < K; ++k) {
            pending[k] = {v[k], reports[2 * k].plus(v[k].scaled(-half))};
            x[k] = updated(reports[2 * k + 1], v[k], pending[k].w, Wide::of(1), w_head);
            if (row_at[k] >= 0) pending_of_rows[row_at[k]] = pending[k];
        }
    }

    template <int K>
    __device__ void record(const Reflector& h) const {
        const int column = params.m - 2 - head;
        Element* const v = &params.at(params.m - 1 - threadIdx.x, column);
#pragma unroll
        for (int k = 0; k < K; ++k) {
            if (is_live<K>(k)) v[-k * THREADS] = pending[k].v.template as<Real>();
        }
        if (own_column(K - 1) != head) return;
        params.diagonal[column + 1] = x[K - 1].re();
        params.record(column, h);
    }

    template <int K>
    __device__ void run(Wide (*shares)[WARPS]) {
        for (; head >= (K - 1) * THREADS; --head) {
            rows -= own_row(rows - 1) > head;
            const Reflector h = reflector<K>();
            Vector v;
#pragma unroll
            for (int k = 0; k < K; ++k) v[k] = h.element_of_v(x[k]);
            if (own_column(K - 1) >= head) v[K - 1] = Wide::of(own_column(K - 1) == head);
            update_and_multiply<K>(v, shares);
            __syncthreads();
            const Messages messages = params.messages_of(params.m - 2 - head);
            report(messages, h.tau, shares);
            // A block that will report no more must not wait, as the others would not wait for it.
            if (blockIdx.x && blockIdx.x >= head) return;
            receive<K>(messages, h.tau, v);
            // By now every block has loaded its rows, so the first may overwrite the matrix.
            if (blockIdx.x == 0) record<K>(h);
        }
        if constexpr (K > 1) run<K - 1>(shares);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS) reduce_rest(const Parameters params) {
    // A block has at most as many rows as warps.
    __shared__ Update pending_of_rows[WARPS];
    __shared__ Wide shares[WARPS][WARPS];
    if (blockIdx.x == 0 && threadIdx.x == 0) params.diagonal[0] = params.at(0, 0).re();
    Reduction(params, pending_of_rows).run<COLUMNS>(shares);
}
