// One panel of the blocked reduction to bidiagonal form (labrd), which reads A once in each step.
//
// A does not change during a panel. Reflection t adds term t to the update A - P Q^T that it lacks.
// An even one is from the left: P gets its reflector, and Q its product with the matrix. An odd one
// is from the right, and does the opposite. A block owns a few rows of P and a few of Q.
//
// A step needs u^H A, from which comes the next row's reflector v, and then A v. But one column of
// A gives one element of v, up to a factor. So a block that holds a whole column takes it into both
// products at once, and the factor is applied when the blocks' shares of A v are added.
//
// Short loops are not unrolled, and both sides share their code, since long code is slow to fetch.
//
// Macros: WIDTH (of the panel), CHUNKS (the most of one column for a thread), MOST_STAGES,
// MOST_BLOCKS, and those of gebrd.cuh.

#include "gebrd.cuh"

constexpr int TERMS = 2 * WIDTH;
constexpr int LANES = 8;  // the threads that share one term, or one row, of P or Q
static_assert(TERMS * LANES <= THREADS && MOST_BLOCKS < THREADS && MOST_BLOCKS % 32 == 0);

struct Parameters {
    Element* a;  // It gets the reflectors as in LAPACK, but with their leading ones.
    Results results;
    Element* terms;       // It gets P and then Q, with A's leading dimension.
    TaggedDouble* slots;  // They were zero before the first column of the whole matrix.
    Element* shares;
    int ld, m, n, columns_done;
    int rows_each, columns_each, stages;

    __device__ Element& at(int row, int column) const { return a[row + (long long)column * ld]; }

    // What a block sends: its shares of each side's dot products, and of A v. In the same places,
    // one more sender has the head's terms, and the column that the left reflector reduces.
    __device__ Element* sent_by(int sender) const { return shares + sender * (2 * TERMS + m); }
    static __device__ int dots_at(int t) { return t % 2 * TERMS; }
    static constexpr int VECTOR_AT = 2 * TERMS;

    // A block's message says that it has sent all that. It holds its share of the line's norm.
    static constexpr int SQUARES = 0, EXPONENTS = MOST_BLOCKS, HEAD = 2 * MOST_BLOCKS;
    __device__ Messages messages_of(int t) const {
        return {slots + t % 2 * (HEAD + 1) * PARTS, HEAD + 1, unsigned(columns_done + t / 2 + 1)};
    }
};

// Sixteen bytes of a column.
struct alignas(16) Chunk {
    static constexpr int SIZE = 16 / sizeof(Element);
    Element elements[SIZE];
};

// The block's share of the rows, or of the columns.
struct Side {
    static constexpr int STRIDE = TERMS + 1;
    int first, count;
    Element* room;

    __device__ Side(int length, int each, Element* room)
        : first(blockIdx.x * each), count(max(min(each, length - first), 0)), room(room) {}

    __device__ Element& term(int at, int t) const { return room[at * STRIDE + t]; }
    __device__ Element& line(int at) const { return term(at, TERMS); }
    __device__ bool has(int index) const { return first <= index && index < first + count; }
};

// Reflection t reduces this column or row, whose head is at that index.
__device__ inline int number_of(int t) { return t / 2; }
__device__ inline int head_of(int t) { return (t + 1) / 2; }

// Takes a number from the scale of one exponent to that of a larger one.
template <typename T>
__device__ T weight_of(int exponent, int larger) {
    return Format<T>::power_of_two(max(exponent - larger, -Format<T>::BIAS));
}

// Sends the block's part of the line, and its shares of the line's norm and dot products with the
// earlier terms. The shares are on the scale of the block's own largest element.
__device__ inline void send_line(const Parameters& params, const Side& side, int t) {
    const int head = head_of(t), own = threadIdx.x;
    int exponent = 1;
#pragma unroll 1
    for (int at = own_lane(); at < side.count; at += 32) {
        exponent = max(exponent, exponent_of(side.line(at)));
    }
    exponent = __reduce_max_sync(0xffffffff, exponent);
    const auto tail = [&](int at) {
        return side.first + at > head ? side.line(at) : Element::of(0);
    };
    const double magnifier = magnifier_for(exponent);

    const int term = own / LANES;
    Wide dot = Wide::of(0);
#pragma unroll 2
    for (int at = own % LANES; at < side.count && term < t; at += LANES) {
        const Wide x = tail(at).as<double>().scaled(magnifier);
        dot = plus_product(dot, x.conjugated(true), side.term(at, term).as<double>());
    }
    dot = sum_across<LANES>(dot);
    Element* const common = params.sent_by(gridDim.x);
    if (own % LANES == 0 && term < t) {
        params.sent_by(blockIdx.x)[params.dots_at(t) + term] = dot.as<Real>();
        if (side.has(head)) common[params.dots_at(t) + term] = side.term(head - side.first, term);
    }
#pragma unroll 1
    for (int at = own; at < side.count && t % 2 == 0; at += THREADS) {
        common[params.VECTOR_AT + side.first + at] = tail(at);
    }
    __syncthreads();

    if (own_warp() < WARPS - 1) return;
    double squares = 0;
#pragma unroll 1
    for (int at = own_lane(); at < side.count; at += 32) {
        squares += square(tail(at).as<double>(), magnifier);
    }
    squares = warp_sum(squares);
    if (own_lane()) return;
    __threadfence();
    const Messages messages = params.messages_of(t);
    messages.post(params.SQUARES + blockIdx.x, Wide::of(squares));
    messages.post(params.EXPONENTS + blockIdx.x, Wide::of(exponent));
    if (side.has(head)) messages.post(params.HEAD, side.line(head - side.first).as<double>());
}

// What a block learns of a reflection, for its share of the other side.
struct Reflection {
    Reflector h;
    Wide* beside_head;  // the updated matrix's elements
    Wide* sums;         // over the line's tail, of its conjugate times the updated matrix
    Wide* partials;

    // Stores one element of the product, and returns that of the other side's next line.
    __device__ Element finish(const Side& other, int t, int at, Wide sum, bool stores) const {
        const bool is_in_use = other.first + at > number_of(t);
        const Wide product = is_in_use ? product_with(h, beside_head[at], sum) : Wide::of(0);
        const Wide x = is_in_use ? beside_head[at].plus(product.scaled(-1)) : Wide::of(0);
        if (stores) other.term(at, t) = product.as<Real>(), other.line(at) = x.as<Real>();
        return x.as<Real>();
    }
};

// Waits for all blocks, and returns the reflector. After a barrier, `weights` take each block's
// shares to its scale.
__device__ inline Reflector receive_norm(const Parameters& params, int t, double* weights) {
    __shared__ Wide head;
    __shared__ double squares[MOST_BLOCKS];
    __shared__ int exponents[MOST_BLOCKS];
    const int own = threadIdx.x;
    if (own <= MOST_BLOCKS) {
        int wanted[] = {own == MOST_BLOCKS ? params.HEAD : NO_SLOT, NO_SLOT};
        if (own < gridDim.x) wanted[0] = params.SQUARES + own, wanted[1] = params.EXPONENTS + own;
        Wide received[2];
        params.messages_of(t).await(wanted, received);
        __threadfence();
        if (own == MOST_BLOCKS) head = received[0];
        else squares[own] = received[0].re(), exponents[own] = received[1].re();
    }
    __syncthreads();
    int largest = 1;
#pragma unroll
    for (int first = 0; first < MOST_BLOCKS; first += 32) {
        largest = max(largest, exponents[first + own_lane()]);
    }
    largest = __reduce_max_sync(0xffffffff, largest);
    double sum = 0;
#pragma unroll
    for (int first = 0; first < MOST_BLOCKS; first += 32) {
        const int block = first + own_lane();
        const double weight = weight_of<double>(exponents[block], largest);
        sum += squares[block] * weight * weight;
        if (block == own) weights[block] = weight;
    }
    return reflector_from(head, warp_sum(sum), magnifier_for(largest));
}

// Adds all blocks' shares of the dot products, and from the right, of this block's rows of A v.
// A warp takes 32 sums, or a part of their shares if there are warps to spare.
__device__ inline void add_shares(const Parameters& params, const Side& other, int t,
                                  const double* weights, Wide* dots, const Reflection& reflection) {
    constexpr int LOADS = sizeof(Element) == 16 ? 8 : 16;
    const int count = t + t % 2 * other.count, groups = max((count + 31) / 32, 1);
    const int parts = max(WARPS / groups, 1), blocks = gridDim.x;
#pragma unroll 1
    for (int task = own_warp(); task < groups * parts; task += WARPS) {
        const int part = task / groups, at = task % groups * 32 + own_lane();
        if (at >= count) continue;
        const int place = at + (at < t ? params.dots_at(t) : params.VECTOR_AT + other.first - t);
        Wide sum = Wide::of(0);
#pragma unroll 1
        for (int first = part; first < blocks; first += LOADS * parts) {
            Element shares[LOADS] = {};
#pragma unroll
            for (int k = 0; k < LOADS; ++k) {
                const int block = first + k * parts;
                if (block < blocks) shares[k] = load_past_l1(params.sent_by(block) + place);
            }
#pragma unroll
            for (int k = 0; k < LOADS; ++k) {
                const int block = first + k * parts;
                if (block < blocks) sum = sum.plus(shares[k].as<double>().scaled(weights[block]));
            }
        }
        reflection.partials[part * count + at] = sum;
    }
    __syncthreads();
#pragma unroll 1
    for (int at = threadIdx.x; at < count; at += THREADS) {
        Wide sum = Wide::of(0);
#pragma unroll 4
        for (int part = 0; part < parts; ++part) {
            sum = sum.plus(reflection.partials[part * count + at]);
        }
        (at < t ? dots[at] : reflection.sums[at - t]) = sum;
    }
}

// Finds reflector t, and all of its product but, from the left, the sums over A itself.
__device__ inline void reflect(const Parameters& params, const Side& side, const Side& other, int t,
                               Reflection& reflection) {
    __shared__ double weights[MOST_BLOCKS];
    __shared__ Wide dots[TERMS], head_terms[TERMS];
    const int own = threadIdx.x, head = head_of(t);
    const bool is_left = t % 2 == 0;
    send_line(params, side, t);
#pragma unroll 1
    for (int at = own; at < other.count; at += THREADS) {
        const int index = max(other.first + at, number_of(t) + 1);  // The others may be changing.
        const Element element = is_left ? params.at(head, index) : params.at(index, head);
        reflection.beside_head[at] = element.as<double>();
        reflection.sums[at] = Wide::of(0);
    }

    const Reflector h = reflection.h = receive_norm(params, t, weights);
    Element head_term = Element::of(0);
    if (own < t) head_term = load_past_l1(params.sent_by(gridDim.x) + params.dots_at(t) + own);
    if (blockIdx.x == 0 && own == THREADS - 1) params.results.record(is_left, number_of(t), h);
#pragma unroll 1
    for (int at = own; at < side.count; at += THREADS) {
        side.term(at, t) = reflected(h, side.line(at).as<double>(), side.first + at, head);
    }
    __syncthreads();
    add_shares(params, other, t, weights, dots, reflection);
    if (own < t) head_terms[own] = head_term.as<double>();
    __syncthreads();

#pragma unroll 1
    for (int start = 0; start < other.count; start += THREADS / LANES) {
        const int at = start + own / LANES;
        Wide beside_head = Wide::of(0), sum = Wide::of(0);
#pragma unroll 4
        for (int term = own % LANES; term < t && at < other.count; term += LANES) {
            const Wide element = other.term(at, term).as<double>();
            beside_head = beside_head.less(head_terms[term], element);
            sum = sum.less(dots[term], element);
        }
        beside_head = sum_across<LANES>(beside_head), sum = sum_across<LANES>(sum);
        if (own % LANES || at >= other.count) continue;
        reflection.beside_head[at] = reflection.beside_head[at].plus(beside_head);
        reflection.sums[at] = reflection.sums[at].plus(sum);
        if (!is_left) reflection.finish(other, t, at, reflection.sums[at], true);
    }
    __syncthreads();
}

// The block's columns pass through a few stages of shared memory. A thread copies and reads only
// its own chunks, so that takes no barrier.
struct Stages {
    Chunk* room;
    int chunks;  // in a column

    template <typename Action>
    __device__ void for_own_chunks(Action action) const {
#pragma unroll
        for (int k = 0; k < CHUNKS; ++k) {
            if (k * THREADS + threadIdx.x >= chunks) break;
            action(k, k * THREADS + threadIdx.x);
        }
    }

    __device__ Chunk* stage(int number) const { return room + number * chunks; }

    __device__ void fetch(int number, const Element* column) const {
        Chunk* const target = stage(number);
        for_own_chunks([&](int, int at) {
            copy_async<16, PAST_L1>(target + at, (const Chunk*)column + at);
        });
    }

    template <int MOST = MOST_STAGES - 1>
    static __device__ void await_all_but(int pending) {
        if (pending >= MOST) await_copy_groups<MOST>();
        else if constexpr (MOST > 1) await_all_but<MOST - 1>(pending);
    }
};

// Sums over the block. Calls take turns at two sets of partial sums, which saves a barrier.
__device__ inline Wide block_sum(Wide x, int turn) {
    __shared__ Wide partials[2][WARPS];
    x = warp_sum(x);
    if (own_lane() == 0) partials[turn % 2][own_warp()] = x;
    __syncthreads();
    return warp_sum(own_lane() < WARPS ? partials[turn % 2][own_lane()] : Wide::of(0));
}

// Ends left reflection t, and sends the block's share of the next one's A v. Steps go forwards and
// backwards in turn, to start with the columns that are still in the stages and in L2.
__device__ inline void sweep(const Parameters& params, const Side& columns, const Stages& stages,
                             int t, const Reflection& reflection) {
    Chunk x[CHUNKS], share[CHUNKS] = {};
    const Real magnifier = reflection.h.magnifier;
    const Chunk* const line = (const Chunk*)(params.sent_by(gridDim.x) + params.VECTOR_AT);
#pragma unroll
    for (int k = 0; k < CHUNKS; ++k) {
        const int at = k * THREADS + threadIdx.x;
        x[k] = at < stages.chunks ? load_past_l1(line + at) : Chunk{};
    }
#pragma unroll
    for (int k = 0; k < CHUNKS; ++k) {
#pragma unroll
        for (Element& each : x[k].elements) each = each.scaled(magnifier).conjugated(true);
    }

    const int direction = number_of(t) % 2 ? -1 : 1;
    int at = direction > 0 ? 0 : columns.count - 1, stage = at % params.stages, exponent = 1;
#pragma unroll 1
    for (; 0 <= at && at < columns.count; at += direction) {
        stages.await_all_but(params.stages - 1);
        const Chunk* const column = stages.stage(stage);
        Element dots[Chunk::SIZE] = {};
        stages.for_own_chunks([&](int k, int place) {
            const Chunk chunk = column[place];
#pragma unroll
            for (int e = 0; e < Chunk::SIZE; ++e) {
                dots[e] = plus_product(dots[e], x[k].elements[e], chunk.elements[e]);
            }
        });
        const Wide dot = block_sum(total<Chunk::SIZE>(dots).as<double>(), at);
        const Element next =
            reflection.finish(columns, t, at, reflection.sums[at].plus(dot), threadIdx.x == 0);

        // The share stays on the scale of the row's largest element so far, as in `send_line`.
        if (exponent_of(next) > exponent) {
            const Real weight = weight_of<Real>(exponent, exponent_of(next));
            exponent = exponent_of(next);
#pragma unroll
            for (Chunk& chunk : share) {
#pragma unroll
                for (Element& each : chunk.elements) each = each.scaled(weight);
            }
        }
        const bool is_in_tail = columns.first + at > head_of(t + 1);
        const Element v = next.scaled(is_in_tail ? magnifier_for(exponent) : 0).conjugated(true);
        stages.for_own_chunks([&](int k, int place) {
            const Chunk chunk = column[place];
#pragma unroll
            for (int e = 0; e < Chunk::SIZE; ++e) {
                share[k].elements[e] = plus_product(share[k].elements[e], v, chunk.elements[e]);
            }
        });

        if (const int ahead = at + direction * params.stages; 0 <= ahead && ahead < columns.count) {
            stages.fetch(stage, &params.at(0, columns.first + ahead));
        }
        close_copy_group();
        stage += direction;
        stage += stage < 0 ? params.stages : stage == params.stages ? -params.stages : 0;
    }
    Chunk* const sent = (Chunk*)(params.sent_by(blockIdx.x) + params.VECTOR_AT);
    stages.for_own_chunks([&](int k, int place) { sent[place] = share[k]; });
    __syncthreads();
}

// Writes the block's rows of P or Q, and puts the reflectors among them into A.
__device__ inline void store_terms(const Parameters& params, const Side& side, bool is_left) {
#pragma unroll 1
    for (int t = own_warp(); t < TERMS; t += WARPS) {
        Element* const column = params.terms + (long long)(is_left ? t : TERMS + t) * params.ld;
#pragma unroll 1
        for (int at = own_lane(); at < side.count; at += 32) {
            const int index = side.first + at, number = number_of(t);
            column[index] = side.term(at, t);
            if (is_left != (t % 2 == 0) || index < head_of(t)) continue;
            (is_left ? params.at(index, number) : params.at(number, index)) = side.term(at, t);
        }
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce_panel(const Parameters params) {
    const Stages stages = {(Chunk*)dynamic_shared, params.m / Chunk::SIZE};
    Wide* const wides = (Wide*)stages.stage(params.stages);
    const int longest = params.rows_each;
    Reflection reflection = {{}, wides, wides + longest, wides + 2 * longest};
    Element* const room = (Element*)(reflection.partials + max(longest + TERMS, THREADS));
    const Side rows(params.m, longest, room);
    const Side columns(params.n, params.columns_each, room + longest * Side::STRIDE);

#pragma unroll 1
    for (int at = 0; at < min(params.stages, columns.count); ++at) {
        stages.fetch(at, &params.at(0, columns.first + at));
    }
    close_copy_group();
#pragma unroll 1
    for (int at = threadIdx.x; at < rows.count; at += THREADS) {
        rows.line(at) = params.at(rows.first + at, 0);
    }
    await_copy_groups<0>();
    __syncthreads();

#pragma unroll 1
    for (int t = 0; t < TERMS; ++t) {
        const Side side = t % 2 ? columns : rows, other = t % 2 ? rows : columns;
        reflect(params, side, other, t, reflection);
        if (t % 2 == 0) sweep(params, columns, stages, t, reflection);
    }
    // Every block has reported on the last step, so none reads the panel's part of A any more.
    store_terms(params, rows, true);
    store_terms(params, columns, false);
}
