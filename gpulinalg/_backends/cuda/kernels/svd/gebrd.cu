// Householder's reduction of an m x n matrix, with m >= n, to real upper bidiagonal form (gebd2).
//
// The blocks form a grid, and rows and columns are dealt to it in turn, so all stay equally busy. A
// block keeps its elements in a tile, and only its own parts of the vectors. A reflection from the
// right is one from the left of the transpose, so the two sides take the same steps in turn.
//
// A reflector needs the norm of its whole line. So that this costs no round of messages, the blocks
// multiply by the line as it is, each on its own scale. The norm then travels with the products.
//
// Macros: IN_SHARED (where the tiles lie), SENDERS (in a group), and those of gebrd.cuh.

#include "gebrd.cuh"

struct Parameters {
    Element* a;  // It gets the reflectors as in LAPACK, but with their leading ones.
    Results results;
    Element* tiles;
    TaggedDouble* slots;  // They are zero at the start.
    int ld, m, n, steps;
    int grid_rows, grid_columns, tile_rows, tile_columns;
    int slots_each;  // for one sender's products
};

// A thread loads this many elements of the tile before it uses any.
constexpr int LOADS = IN_SHARED ? 4 : sizeof(Element) == 16 ? 8 : 16;
constexpr int ALIGNMENT = 8;  // It divides tile_rows and slots_each.

// The block's share of the rows, or of the columns.
struct Side {
    int blocks, place, count;  // the blocks along this side, which one this is, and its share
    Element* x;                // the line that the next reflector reduces, with zero for its head
    Element* reflector;        // the last one that ran along this side
    Element* product;          // what the other side's last reflector is multiplied by
    int head = 0, first = 0;   // the first index still in use, in the matrix and in the tile
    bool had_head = false;

    __device__ Side(int blocks, int place, int length, Element* room, int longest)
        : blocks(blocks), place(place), count((length + blocks - 1 - place) / blocks), x(room),
          reflector(room + longest), product(room + 2 * longest) {}

    __device__ int index(int at) const { return place + at * blocks; }
    __device__ int aligned_first() const { return first / ALIGNMENT * ALIGNMENT; }
    __device__ bool has_head() const { return index(first) == head; }

    __device__ void advance() {
        had_head = has_head();
        first += had_head;
        ++head;
    }
};

// The blocks that hold one line form a group. Each posts its share of the line's squares, its
// exponent, and its shares of the products. One also posts as sender HEAD: the line's head, and the
// matrix's elements beside it. What neighbouring lanes wait for lies in neighbouring slots.
struct Group {
    static constexpr int HEAD = SENDERS - 1, SQUARES = 0, EXPONENTS = SENDERS;
    static_assert(2 * SENDERS == 32);
    Messages messages;
    int stride;

    // Steps take turns at two sets of slots, since a block may be one step ahead of another.
    __device__ Group(const Parameters& params, int step, bool is_left, int group)
        : stride(params.slots_each) {
        const int set = 4 * group + 2 * is_left + step % 2, count = SENDERS * (2 + stride);
        messages = {params.slots + set * count * PARTS, count, unsigned(step + 1)};
    }

    __device__ int product_slot(int sender, int at) const {
        return 2 * SENDERS + sender * stride + at;
    }

    __device__ void post_product(int sender, int at, Element number) const {
        messages.post(product_slot(sender, at), number.as<double>());
    }
};

// What one reflection leaves to the next about its line, beside `x`.
struct Line {
    Element head;
    int exponents[WARPS];  // the largest `exponent_of` that each warp has seen

    __device__ int exponent() const {
        int largest = 1;
#pragma unroll
        for (const int each : exponents) largest = max(largest, each);
        return largest;
    }
};

// One warp posts the block's share of the line's norm. Returns the block's magnifier to all.
__device__ inline Real post_norm(Group group, const Side& side, const Line& line) {
    const int exponent = line.exponent();
    const Real magnifier = magnifier_for(exponent);
    if (own_warp() < WARPS - 1) return magnifier;
    double squares = 0;
    for (int at = side.first + own_lane(); at < side.count; at += 32) {
        squares += square(side.x[at].as<double>(), magnifier);
    }
    squares = warp_sum(squares);
    if (own_lane() == 0) {
        group.messages.post(Group::SQUARES + side.place, Wide::of(squares));
        group.messages.post(Group::EXPONENTS + side.place, Wide::of(exponent));
        if (side.has_head()) group.messages.post(Group::HEAD, line.head.as<double>());
    }
    return magnifier;
}

// The tile lacks the updates by the last reflector of each side. The left one is applied on the fly
// until both are known, so the tile is written only once in a step.
struct Tile {
    Element *elements, *sums;
    int ld;
    Side rows, columns;

    __device__ Element& at(int row, int column) const { return elements[row + column * ld]; }

    __device__ Element after_left(Element element, int row, int column) const {
        return element.less(rows.reflector[row], columns.product[column]);
    }

    __device__ Element after_both(Element element, int row, int column) const {
        return after_left(element, row, column).less(rows.product[row], columns.reflector[column]);
    }

    // Updates the tile, and posts x^H A. A warp takes four columns at a time.
    __device__ void multiply_from_left(Group group, Real magnifier) const {
        constexpr int CHUNKS = LOADS / 4;
        const int start = rows.aligned_first() + own_lane();
        for (int left = columns.first + 4 * own_warp(); left < columns.count; left += 4 * WARPS) {
            Element totals[4] = {}, y[4], v[4];
#pragma unroll
            for (int c = 0; c < 4; ++c) {
                const int column = min(left + c, columns.count - 1);
                y[c] = columns.product[column], v[c] = columns.reflector[column];
            }
            for (int top = start; top < rows.count; top += 32 * CHUNKS) {
                Element loaded[CHUNKS][4];
#pragma unroll
                for (int k = 0; k < LOADS; ++k) {
                    const int row = top + k / 4 * 32, column = left + k % 4;
                    const bool is_inside = row < rows.count && column < columns.count;
                    loaded[k / 4][k % 4] = is_inside ? at(row, column) : Element::of(0);
                }
#pragma unroll
                for (int k = 0; k < CHUNKS; ++k) {
                    const int row = top + 32 * k;
                    if (row < rows.first || row >= rows.count) continue;
                    const Element u = rows.reflector[row], w = rows.product[row];
                    const Element x = rows.x[row].scaled(magnifier).conjugated(true);
#pragma unroll
                    for (int c = 0; c < 4; ++c) {
                        const Element element = loaded[k][c].less(u, y[c]).less(w, v[c]);
                        if (left + c < columns.count) at(row, left + c) = element;
                        totals[c] = plus_product(totals[c], x, element);
                    }
                }
            }
            const Element sum = four_warp_sums(totals);
            const int column = left + own_lane() / 8;
            if (own_lane() % 8 == 0 && column < columns.count) sums[column] = sum;
        }
        __syncthreads();
        for (int column = columns.first + threadIdx.x; column < columns.count; column += THREADS) {
            group.post_product(rows.place, column, sums[column]);
            if (rows.has_head()) group.post_product(Group::HEAD, column, at(rows.first, column));
        }
    }

    // Posts A conj(x). A thread takes one row, or a share of one if there are threads to spare. It
    // goes backwards, to start with what is still in the caches.
    __device__ void multiply_from_right(Group group, Real magnifier) const {
        const int top = rows.aligned_first(), chunks = max((rows.count - top + 31) / 32, 1);
        const int shares = max(WARPS / chunks, 1);
        for (int task = own_warp(); task < chunks * shares; task += WARPS) {
            const int share = task / chunks, row = top + task % chunks * 32 + own_lane();
            if (row >= rows.count) continue;
            const Element u = rows.reflector[row];
            Element totals[2] = {};
            const int start = columns.count - 1 - share;
            for (int last = start; last >= columns.first; last -= LOADS * shares) {
                Element loaded[LOADS];
#pragma unroll
                for (int k = 0; k < LOADS; ++k) {
                    loaded[k] = at(row, max(last - k * shares, columns.first));
                }
#pragma unroll
                for (int k = 0; k < LOADS; ++k) {
                    const int column = max(last - k * shares, columns.first);
                    const Real weight = column == last - k * shares ? magnifier : 0;
                    const Element x = columns.x[column].scaled(weight).conjugated(true);
                    const Element element = loaded[k].less(u, columns.product[column]);
                    totals[k % 2] = plus_product(totals[k % 2], x, element);
                }
            }
            sums[share * chunks * 32 + row - top] = totals[0].plus(totals[1]);
        }
        __syncthreads();
        for (int row = rows.first + threadIdx.x; row < rows.count; row += THREADS) {
            Element sum = Element::of(0);
#pragma unroll 4
            for (int share = 0; share < shares; ++share) {
                sum = sum.plus(sums[share * chunks * 32 + row - top]);
            }
            group.post_product(columns.place, row, sum);
            if (!columns.has_head()) continue;
            const Element beside_head = after_left(at(row, columns.first), row, columns.first);
            group.post_product(Group::HEAD, row, beside_head);
        }
    }
};

// Each warp waits for the norm, and finds the reflector. Lane i also gets the weight that takes
// block i's products to the reflector's scale.
__device__ inline Reflector receive_norm(Group group, int blocks, double& weight) {
    const bool is_block = own_lane() % SENDERS < blocks;
    const int wanted[] = {is_block || own_lane() == Group::HEAD ? own_lane() : NO_SLOT};
    Wide received[1];
    group.messages.await(wanted, received);
    const int exponent = int(__shfl_sync(0xffffffff, received[0].re(), own_lane() | SENDERS));
    const int largest = __reduce_max_sync(0xffffffff, exponent);
    weight = own_lane() < blocks ? ldexp(1.0, exponent - largest) : 0;
    const double squares = warp_sum(received[0].re() * weight * weight);
    for (double& part : received[0].parts) part = __shfl_sync(0xffffffff, part, Group::HEAD);
    return reflector_from(received[0], squares, magnifier_for(largest));
}

// Waits for the products, and finds the other side's update and its next line. A warp takes eight
// elements at a time, and each quarter of it hears a quarter of the senders.
__device__ inline void receive_products(Group group, int blocks, const Reflector& h, double weight,
                                        const Side& other, Line& next) {
    constexpr int EACH = SENDERS / 4;
    const int quarter = own_lane() / 8;
    double weights[EACH];
#pragma unroll
    for (int k = 0; k < EACH; ++k) weights[k] = __shfl_sync(0xffffffff, weight, quarter + 4 * k);
    int exponent = 0;
    for (int start = other.aligned_first() + 8 * own_warp(); start < other.count;
         start += 8 * WARPS) {
        const int at = start + own_lane() % 8;
        const bool is_in_use = other.first <= at && at < other.count;
        int wanted[EACH];
        Wide received[EACH], sum = Wide::of(0);
#pragma unroll
        for (int k = 0; k < EACH; ++k) {
            const int sender = quarter + 4 * k;
            const bool is_sent = is_in_use && (sender < blocks || sender == Group::HEAD);
            wanted[k] = is_sent ? group.product_slot(sender, at) : NO_SLOT;
        }
        group.messages.await(wanted, received);
#pragma unroll
        for (int k = 0; k < EACH; ++k) sum = sum.plus(received[k].scaled(weights[k]));
        sum = sum.plus(from_lane_at(8, sum));
        sum = sum.plus(from_lane_at(16, sum));
        if (quarter < 3 || !is_in_use) continue;

        const Wide beside_head = received[EACH - 1], product = product_with(h, beside_head, sum);
        const Element x = beside_head.plus(product.scaled(-1)).as<Real>();
        const bool is_head = other.index(at) == other.head;
        other.product[at] = product.as<Real>();
        other.x[at] = is_head ? Element::of(0) : x;
        if (is_head) next.head = x;
        exponent = max(exponent, exponent_of(x));
    }
    exponent = __reduce_max_sync(0xffffffff, exponent);
    if (own_lane() == 0) next.exponents[own_warp()] = exponent;
}

// Reduces column `step` from the left, or the row before it from the right.
template <bool IS_LEFT>
__device__ void reflect(const Parameters& params, const Tile& tile, Line& line, int step) {
    const Side& side = IS_LEFT ? tile.rows : tile.columns;
    const Side& other = IS_LEFT ? tile.columns : tile.rows;
    const Group group(params, step, IS_LEFT, other.place);
    const Real magnifier = post_norm(group, side, line);
    if (IS_LEFT) tile.multiply_from_left(group, magnifier);
    else tile.multiply_from_right(group, magnifier);

    double weight;
    const Reflector h = receive_norm(group, side.blocks, weight);
    // The last threads have the least to receive.
    for (int at = side.first + THREADS - 1 - threadIdx.x; at < side.count; at += THREADS) {
        const long long index = side.index(at), number = other.head - 1;
        const Element v = reflected(h, side.x[at].as<double>(), int(index), side.head);
        side.reflector[at] = v;
        if (!other.had_head) continue;
        params.a[IS_LEFT ? index + number * params.ld : number + index * params.ld] = v;
        if (index == side.head) params.results.record(IS_LEFT, number, h);
    }
    receive_products(group, side.blocks, h, weight, other, line);
    __syncthreads();
}

// Calls action(row, column, element of the matrix) for what is still in use of the tile.
template <typename Action>
__device__ void visit(const Parameters& params, const Tile& tile, Action action) {
    const Side& columns = tile.columns;
    for (int column = columns.first + own_warp(); column < columns.count; column += WARPS) {
        Element* const source = params.a + (long long)columns.index(column) * params.ld;
#pragma unroll 4
        for (int row = tile.rows.first + own_lane(); row < tile.rows.count; row += 32) {
            action(row, column, source[tile.rows.index(row)]);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Parameters params) {
    __shared__ Line line;
    const int height = params.tile_rows, width = params.tile_columns;
    const int vectors = 3 * (height + width);
    Element *const room = (Element*)dynamic_shared, *const sums = room + vectors;
    Element* const elements = IN_SHARED ? sums + max(max(height, width), THREADS)
                                        : params.tiles + (long long)blockIdx.x * height * width;
    const int down = params.grid_rows;
    Tile tile = {elements, sums, height, Side(down, blockIdx.x % down, params.m, room, height),
                 Side(params.grid_columns, blockIdx.x / down, params.n, room + 3 * height, width)};
    visit(params, tile, [&](int row, int column, Element& given) { tile.at(row, column) = given; });
    for (int at = threadIdx.x; at < vectors; at += THREADS) room[at] = Element::of(0);
    if (threadIdx.x == 0) line = {};
    __syncthreads();

    // The first reflection from the right has a line of zeros. It only hands column 0 round.
    for (int step = 0;; ++step) {
        reflect<false>(params, tile, line, step);
        if (step == params.steps) break;
        tile.columns.advance();
        reflect<true>(params, tile, line, step);
        if (step == params.n - 1) return;
        tile.rows.advance();
    }
    visit(params, tile, [&](int row, int column, Element& rest) {
        rest = tile.after_both(tile.at(row, column), row, column);
    });
}
