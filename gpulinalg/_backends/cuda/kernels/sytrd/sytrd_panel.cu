// One panel of the blocked reduction (latrd). It finds V and W for the update A - V W^H - W V^H.
//
// A block has two duties. It owns a few rows of V and W, which it keeps in shared memory. And it
// multiplies v by one tile of the lower triangle, and by that tile's adjoint. The few blocks that
// have no tile add up V^H v and W^H v meanwhile. A column thus takes two rounds of messages: the
// owners send the column, and the tiles send their shares of A v.
//
// The matrix does not change during a panel. A block reads its tile forwards and backwards in turn,
// so that it starts with what is still in L1 and L2.
//
// Macros: WIDTH (of the panel), CHUNKS (the most rows of a strip, in 32s), MOST_BANDS, MOST_BLOCKS,
// and those of sytrd.cuh.

#include "sytrd.cuh"

// A row of the panel holds V's and W's elements in turn, so term t pairs with term t ^ 1.
constexpr int TERMS = 2 * WIDTH, PANEL_STRIDE = TERMS + 1;
constexpr int ROW_LANES = 8;  // the threads that share one row, or one term, of the panel

// What every block needs after the product: V^H v and W^H v, the head's row of the panel, each
// tile's share of the form v^H A v, and the head's shares of A v. The first three are also slots.
constexpr int DOTS = 0, HEAD_ROW = TERMS, FORMS = 2 * TERMS, HEAD_SHARES = FORMS + MOST_BLOCKS;
constexpr int COMMON = HEAD_SHARES + MOST_BANDS;
// The other slots. The column's are followed by as many for each band's shares of A v.
constexpr int SQUARES = COMMON, DOT_SHARES = SQUARES + 2 * MOST_BLOCKS;
constexpr int COLUMN = DOT_SHARES + TERMS * MOST_BLOCKS;
static_assert(COMMON <= THREADS && 2 * MOST_BLOCKS < THREADS && MOST_BLOCKS % 32 == 0);
static_assert(MOST_BANDS <= 2 * ROW_LANES && TERMS * ROW_LANES <= THREADS);

__device__ inline int share_slot(int m, int band, int row) { return COLUMN + (band + 1) * m + row; }

struct Tile {
    int row_band, column_band, top, left, height, side;
    Element *v_of_rows, *v_of_columns, *column_sums, *row_sums;  // Each warp has its own row sums.

    __device__ Tile(const Parameters& params, Element* room) : side(params.side) {
        row_band = 0;
        for (column_band = blockIdx.x; column_band > row_band; column_band -= row_band) ++row_band;
        top = row_band * side;
        left = column_band * side;
        height = min(side, params.m - top);
        v_of_rows = room;
        v_of_columns = room + side;
        column_sums = room + 2 * side;
        row_sums = room + 3 * side;
    }

    __device__ bool is_diagonal() const { return row_band == column_band; }

    // Multiplies by some rows, less the 4 x 4 blocks on the diagonal, and returns the thread's
    // share of v^H A v. A warp loads all its elements of four columns before it uses any.
    __device__ Real multiply_strip(const Parameters& params, int start, int stop,
                                   bool backwards) const {
        const int own = start + own_lane(), groups = (is_diagonal() ? stop - 1 : side) / 4;
        const int turns = (groups + WARPS - 1 - own_warp()) / WARPS;
        Element sums[CHUNKS] = {};
        int first = 4 * (own_warp() + (backwards ? WARPS * (turns - 1) : 0));
#pragma unroll 1
        for (int turn = 0; turn < turns; ++turn, first += backwards ? -4 * WARPS : 4 * WARPS) {
            const int lowest = is_diagonal() ? first + 4 : 0;
            const auto has = [&](int k) { return lowest - own <= 32 * k && 32 * k < stop - own; };
            const Element* columns[4];
            Element elements[CHUNKS][4], v[4], adjoint_sums[4] = {};
#pragma unroll
            for (int c = 0; c < 4; ++c) {
                columns[c] = opaque_address(&params.at(top + own, left + first + c));
                v[c] = v_of_columns[first + c];
            }
#pragma unroll
            for (int k = 0; k < CHUNKS; ++k) {
#pragma unroll
                for (int c = 0; c < 4; ++c) {
                    elements[k][c] = Element::of(0);
                    if (has(k)) elements[k][c] = columns[c][32 * k];
                }
            }
#pragma unroll
            for (int k = 0; k < CHUNKS; ++k) {
                if (start + 32 * k >= stop) break;
                Element v_own = Element::of(0);
                if (32 * k < stop - own) v_own = v_of_rows[own + 32 * k];
#pragma unroll
                for (int c = 0; c < 4; ++c) {
                    const Element x = elements[k][c];
                    sums[k] = plus_product(sums[k], x, v[c]);
                    adjoint_sums[c] = plus_product(adjoint_sums[c], x.conjugated(true), v_own);
                }
            }
            const Element sum = four_warp_sums(adjoint_sums);
            Element& kept = column_sums[first + own_lane() / 8];
            if (own_lane() % 8 == 0) kept = kept.plus(sum);
        }
        Real form = 0;
#pragma unroll
        for (int k = 0; k < CHUNKS; ++k) {
            if (const int row = own + 32 * k; row < stop) {
                row_sums[own_warp() * side + row] = sums[k];
                form += overlap(v_of_rows[row], sums[k]);
            }
        }
        return 2 * form;
    }

    // Multiplies by one row of a 4 x 4 block on the diagonal.
    __device__ Element multiply_near_diagonal(const Parameters& params, int row) const {
        Element sum = Element::of(0);
#pragma unroll
        for (int c = 0; c < 4; ++c) {
            const int column = row / 4 * 4 + c;
            if (column >= height) continue;
            const Element x = params.hermitian_at(top + row, top + column);
            sum = plus_product(sum, x, v_of_rows[column]);
        }
        return sum;
    }

    // Posts the tile's shares of A v and of v^H A v.
    __device__ void multiply(const Parameters& params, Messages messages, bool backwards) const {
        __shared__ double forms[WARPS];
        const int own = threadIdx.x;
        double form = 0;
#pragma unroll 1
        for (int turn = 0; turn < params.strips; ++turn) {
            const int start = params.strip_height * (backwards ? params.strips - 1 - turn : turn);
            const int stop = min(start + params.strip_height, height);
            if (start < stop) form += multiply_strip(params, start, stop, backwards);
        }
        Element sum = Element::of(0);
        if (is_diagonal() && own < height) {
            sum = multiply_near_diagonal(params, own);
            form += overlap(v_of_rows[own], sum);
        }
        form = warp_sum(form);
        if (own_lane() == 0) forms[own_warp()] = form;
        __syncthreads();
        if (own_warp() == WARPS - 1) {
            form = warp_sum(own_lane() < WARPS ? forms[own_lane()] : 0);
            if (own_lane() == 0) messages.post(FORMS + blockIdx.x, Wide::of(form));
        }
        if (own < height) {
            sum = sum.plus(total<WARPS>(row_sums + own, side));
            if (is_diagonal()) sum = sum.plus(column_sums[own]);
            messages.post(share_slot(params.m, column_band, top + own), sum.as<double>());
        }
        if (!is_diagonal() && own < side && left + own < params.m) {
            const int slot = share_slot(params.m, row_band, left + own);
            messages.post(slot, column_sums[own].as<double>());
        }
    }
};

// Posts the sums of squares of the block's part of the column, with both magnifiers.
__device__ inline void post_squares(Messages messages, Wide x) {
    constexpr int MOST_ROWS = THREADS / ROW_LANES;
    __shared__ Wide column[MOST_ROWS];
    if (threadIdx.x % ROW_LANES == 0) column[threadIdx.x / ROW_LANES] = x;
    __syncthreads();
    if (own_warp() >= 2) return;
    double sum = 0;
#pragma unroll
    for (int r = 0; r < MOST_ROWS; r += 32) {
        sum += square(column[r + own_lane()], own_warp() ? STRONG_MAGNIFIER : USUAL_MAGNIFIER);
    }
    sum = warp_sum(sum);
    const int slot = SQUARES + own_warp() * MOST_BLOCKS + blockIdx.x;
    if (own_lane() == 0) messages.post(slot, Wide::of(sum));
}

// Waits for the column, and returns its reflector. The tile gets its parts of v, after a barrier.
__device__ inline Reflector receive_column(Messages messages, const Tile& tile, bool has_tile,
                                           int m, int head) {
    constexpr int SUMMING_WARPS = MOST_BLOCKS / 32;
    __shared__ Wide partials[WARPS];
    const int own = threadIdx.x, row = tile.top + own, column = tile.left + own;
    const bool is_in_tile = has_tile && own < tile.side;
    int wanted[] = {is_in_tile && row < m ? COLUMN + row : NO_SLOT,
                    is_in_tile && column < m ? COLUMN + column : NO_SLOT, NO_SLOT};
    if (own < 2 * MOST_BLOCKS && own % MOST_BLOCKS < gridDim.x) wanted[2] = SQUARES + own;
    if (own == THREADS - 1) wanted[2] = COLUMN + head;
    Wide received[3];
    messages.await(wanted, received);
    const Wide sum = warp_sum(received[2]);
    if (own_lane() == 0) partials[own_warp()] = sum;
    __syncthreads();

    const Wide first = partials[WARPS - 1];
    const double usual = total<SUMMING_WARPS>(partials).re();
    const double strong = total<SUMMING_WARPS>(partials + SUMMING_WARPS).re();
    const bool is_tiny = usual + square(first) < TINY_SQUARES;
    const double magnifier = is_tiny ? STRONG_MAGNIFIER : USUAL_MAGNIFIER;
    const Reflector h = reflector_from(first, is_tiny ? strong : usual, magnifier);
    if (is_in_tile) {
        tile.v_of_rows[own] = reflected(h, received[0], row, head);
        tile.v_of_columns[own] = reflected(h, received[1], column, head);
        tile.column_sums[own] = Element::of(0);
    }
    return h;
}

// Posts the block's shares of V^H v and W^H v, where v is term `terms` of its rows.
__device__ inline void post_dot_shares(Messages messages, const Wide* panel, int rows, int terms) {
    const int term = threadIdx.x / ROW_LANES, part = threadIdx.x % ROW_LANES;
    if (own_warp() * (32 / ROW_LANES) >= terms) return;
    Wide sum = Wide::of(0);
    const Wide* const own = panel + part * PANEL_STRIDE;
#pragma unroll
    for (int r = 0; r < THREADS / ROW_LANES; r += ROW_LANES) {
        const Wide* const row = own + r * PANEL_STRIDE;
        if (r < rows - part && term < terms) {
            sum = plus_product(sum, row[term].conjugated(true), row[terms]);
        }
    }
    sum = sum_across<ROW_LANES>(sum);
    if (part == 0 && term < terms) messages.post(DOT_SHARES + term * MOST_BLOCKS + blockIdx.x, sum);
}

// The warps of the blocks with no tile each add the shares of some terms.
__device__ inline void add_dot_shares(Messages messages, int tiles, int terms) {
    constexpr int EACH = MOST_BLOCKS / 32;
    const int blocks = gridDim.x - tiles, first = blockIdx.x - tiles + own_warp() * blocks;
    for (int term = first; term < terms; term += WARPS * blocks) {
        int wanted[EACH];
        Wide shares[EACH];
#pragma unroll
        for (int k = 0; k < EACH; ++k) {
            const int block = own_lane() + 32 * k;
            wanted[k] = block < gridDim.x ? DOT_SHARES + term * MOST_BLOCKS + block : NO_SLOT;
        }
        messages.await(wanted, shares);
        const Wide sum = warp_sum(total<EACH>(shares));
        if (own_lane() == 0) messages.post(DOTS + term, sum);
    }
}

// Waits for the product. It fills `common`, and returns this thread's share of a row's element.
__device__ inline Wide receive_product(const Parameters& params, Messages messages, int row,
                                       int head, int tiles, Wide* common) {
    const int own = threadIdx.x, m = params.m, terms = 2 * (head - 1);
    int wanted[] = {NO_SLOT, NO_SLOT, NO_SLOT};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
        const int band = own % ROW_LANES + k * ROW_LANES;
        if (row < m && band < params.bands) wanted[k] = share_slot(m, band, row);
    }
    if (own < FORMS ? own % TERMS < terms : own - FORMS < tiles) wanted[2] = own;
    if (const int band = own - HEAD_SHARES; 0 <= band && band < params.bands) {
        wanted[2] = share_slot(m, band, head);
    }
    Wide received[3];
    messages.await(wanted, received);
    if (own < COMMON) common[own] = received[2];
    __syncthreads();
    return received[0].plus(received[1]);
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce_panel(const Parameters params) {
    __shared__ Wide common[COMMON];
    Wide* const panel = (Wide*)dynamic_shared;
    const int m = params.m, tiles = params.bands * (params.bands + 1) / 2;
    const Tile tile(params, (Element*)(panel + params.rows_each * PANEL_STRIDE));
    const bool has_tile = blockIdx.x < tiles;

    const int first_row = blockIdx.x * params.rows_each;
    const int rows = min(params.rows_each, m - first_row);
    const int r = threadIdx.x / ROW_LANES, part = threadIdx.x % ROW_LANES;
    const int row = r < rows ? first_row + r : m;
    const bool leads_row = row < m && part == 0;
    Wide* const own = panel + r * PANEL_STRIDE;
    Wide x = row < m ? params.at(row, 0).as<double>() : Wide::of(0);

    for (int j = 0; j < WIDTH; ++j) {
        const int head = j + 1, terms = 2 * j;
        const Messages messages = params.messages_of(j);
        if (leads_row) messages.post(COLUMN + row, x);
        if (leads_row && row == j) params.diagonal[j] = x.re();
        post_squares(messages, head < row && row < m ? x : Wide::of(0));
        Wide next = head <= row && row < m ? params.at(row, head).as<double>() : Wide::of(0);
        const Reflector h = receive_column(messages, tile, has_tile, m, head);
        const Wide v = reflected(h, x, row, head).as<double>();
        if (leads_row) own[terms] = v;
        __syncthreads();

        post_dot_shares(messages, panel, rows, terms);
        if (const int at = head - first_row; 0 <= at && at < rows && threadIdx.x < terms) {
            messages.post(HEAD_ROW + threadIdx.x, panel[at * PANEL_STRIDE + threadIdx.x]);
        }
        if (blockIdx.x == tiles && threadIdx.x == THREADS - 1) params.record(j, h);
        if (has_tile) tile.multiply(params, messages, j % 2);
        else add_dot_shares(messages, tiles, terms);
        Wide product = receive_product(params, messages, row, head, tiles, common);

        // A still lacks the update by the panel's earlier columns, so subtract their terms.
        const Wide *const dots = common + DOTS, *const head_row = common + HEAD_ROW;
        Wide head_product = Wide::of(0);
        if (own_lane() < MOST_BANDS) head_product = common[HEAD_SHARES + own_lane()];
        double form = total<MOST_BLOCKS / 32>(common + FORMS + own_lane(), 32).re();
#pragma unroll 1
        for (int term = own_lane(); term < terms; term += 32) {
            head_product = head_product.less(head_row[term], dots[term ^ 1]);
            form -= overlap(dots[term], dots[term ^ 1]);
        }
        if (part) next = Wide::of(0);
#pragma unroll
        for (int first = 0; first < TERMS; first += ROW_LANES) {
            if (first + part >= terms || row == m) break;
            product = product.less(own[first + part], dots[first + (part ^ 1)]);
            next = next.less(own[first + part], head_row[first + (part ^ 1)].conjugated(true));
        }

        // w = tau A v - (|tau|^2 v^H A v / 2) v
        const Wide half = Wide::of(h.tau.squared_size() * warp_sum(form) / 2);
        const Wide w_head = warp_sum(head_product).times(h.tau).less(half, Wide::of(1));
        const Wide w = sum_across<ROW_LANES>(product).times(h.tau).less(half, v);
        if (leads_row) own[terms + 1] = row < head ? Wide::of(0) : w;
        x = sum_across<ROW_LANES>(next).less(v, w_head.conjugated(true)).less(w, Wide::of(1));
    }

    // Every tile has reported on the last column, so none reads A any more.
    __syncthreads();
    for (int term = own_warp(); term < TERMS; term += WARPS) {
        Element* const column = (term % 2 ? params.w : params.a) + term / 2 * params.ld;
        for (int at = own_lane(); at < rows; at += 32) {
            column[first_row + at] = panel[at * PANEL_STRIDE + term].as<Real>();
        }
    }
}
