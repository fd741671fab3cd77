// target = EXPRESSION of a, b and c, element by element, for arrays of any strides.
//
// Each thread takes PER_THREAD elements, in the way that LAYOUT names.
//   - PACKED: the arrays lie in one order and are aligned, and move in vectors of 16 bytes.
//   - TILED: an operand lies in another order than the target, so a block takes a tile. A warp
//     takes a patch that is short both ways, so that every sector that is fetched is used in full.
//   - STRIDED: the elements follow the target's order.
// Each is a variant of its own, so that none pays for another's registers.
// The walk's four arrays are the target and the operands.
//
// Macros: EXPRESSION, from a row of seam/functions.py; OPERANDS, their number; LAYOUT; the stored
// types TARGET, A, B and C; the types to compute in, WORK_A, WORK_B, WORK_C and RESULT; and those
// of elementwise.cuh.

#define PACKED 1
#define TILED 2
#define STRIDED 3

#define ARRAYS 4
#include "functions.cuh"

template <typename T>
union alignas(16) Operand {
    char* array;
    T number;
};

struct Parameters {
    Operand<A> a;
    Operand<B> b;
    Operand<C> c;
    char* target;
    int conjugate[ARRAYS], is_number[ARRAYS];
    Walk walk;              // with tiles, the axes that they leave
    Axis along, across;     // tiles: the target's fastest axis, and an operand's
    long long across_bits;  // tiles: each has 2^across_bits elements across
};

__device__ TARGET evaluate(const Parameters& params, A stored_a, B stored_b, C stored_c) {
    const WORK_A a = Number<WORK_A>::convert(stored_a, params.conjugate[1]);
    [[maybe_unused]] const WORK_B b = Number<WORK_B>::convert(stored_b, params.conjugate[2]);
    [[maybe_unused]] const WORK_C c = Number<WORK_C>::convert(stored_c, params.conjugate[3]);
    const RESULT result = EXPRESSION;
    return Number<TARGET>::convert(result, params.conjugate[0]);
}

#if LAYOUT == PACKED

// A thread takes two vectors of each array. Those of the widest type have 16 bytes.
constexpr int VECTORS = 2, LANES = PER_THREAD / VECTORS;

template <typename T>
struct alignas(LANES * sizeof(T)) Vector {
    T lanes[LANES];
};

// Reads the vector that starts at element `first`, or as much of it as the array has.
template <int ARRAY, typename T>
__device__ Vector<T> read(const Parameters& params, const Operand<T>& operand, long long first) {
    Vector<T> vector = {};
    if (ARRAY > OPERANDS || first >= params.walk.size) return vector;
    const long long stride = params.walk.axes[0].strides[ARRAY];  // 0 for one repeated value
    if (stride && first + LANES <= params.walk.size) {
        return element<Vector<T>>(operand.array, first * sizeof(T));
    }
#pragma unroll
    for (int lane = 0; lane < LANES; ++lane) {
        if (params.is_number[ARRAY]) {
            vector.lanes[lane] = operand.number;
        } else if (first + lane < params.walk.size) {
            vector.lanes[lane] = element<T>(operand.array, (first + lane) * stride);
        }
    }
    return vector;
}

__device__ void apply_to_share(const Parameters& params) {
    const auto first_of = [](int step) {
        return ((blockIdx.x * (long long)VECTORS + step) * THREADS + threadIdx.x) * LANES;
    };
    Vector<A> a[VECTORS];
    Vector<B> b[VECTORS];
    Vector<C> c[VECTORS];
#pragma unroll
    for (int step = 0; step < VECTORS; ++step) {
        a[step] = read<1>(params, params.a, first_of(step));
        b[step] = read<2>(params, params.b, first_of(step));
        c[step] = read<3>(params, params.c, first_of(step));
    }
#pragma unroll
    for (int step = 0; step < VECTORS; ++step) {
        const long long first = first_of(step), left = params.walk.size - first;
        if (left <= 0) break;
        Vector<TARGET> results;
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            results.lanes[lane] =
                evaluate(params, a[step].lanes[lane], b[step].lanes[lane], c[step].lanes[lane]);
        }
        TARGET* const target = reinterpret_cast<TARGET*>(params.target) + first;
        if (left >= LANES) {
            *reinterpret_cast<Vector<TARGET>*>(target) = results;
            continue;
        }
#pragma unroll
        for (int lane = 0; lane < LANES; ++lane) {
            if (lane < left) target[lane] = results.lanes[lane];
        }
    }
}

#else

struct Loaded {
    A a;
    B b;
    C c;
};

template <int ARRAY, typename T>
__device__ T read(const Parameters& params, const Operand<T>& operand, Offsets at) {
    if (ARRAY > OPERANDS) return {};
    if (OPERANDS > 1 && params.is_number[ARRAY]) return operand.number;
    return element<T>(operand.array, at.in[ARRAY]);
}

__device__ Loaded load(const Parameters& params, Offsets at) {
    return {read<1>(params, params.a, at), read<2>(params, params.b, at),
            read<3>(params, params.c, at)};
}

__device__ void store(const Parameters& params, Loaded loaded, long long offset) {
    element<TARGET>(params.target, offset) = evaluate(params, loaded.a, loaded.b, loaded.c);
}

#endif
#if LAYOUT == STRIDED

__device__ void apply_to_share(const Parameters& params) {
    load_then_store(
        params.walk, [&](Offsets at) { return load(params, at); },
        [&](Loaded loaded, long long offset) { store(params, loaded, offset); });
}

#elif LAYOUT == TILED

__device__ void apply_to_share(const Parameters& params) {
    constexpr int RUN = 8;  // the neighbouring threads that go along
    const int bits = params.across_bits;
    const int width = 1 << bits, height = (THREADS * PER_THREAD) >> bits;
    const unsigned columns = (params.across.length + width - 1) >> bits;
    const unsigned rows = (params.along.length + height - 1) / height;
    const unsigned run = threadIdx.x / RUN;
    const long long column = (long long)(blockIdx.x % columns) * width + (run & (width - 1));
    long long row = (long long)(blockIdx.x / columns % rows) * height;
    row += (run >> bits) * RUN + threadIdx.x % RUN;
    if (column >= params.across.length) return;
    const Offsets outer = params.walk.at(blockIdx.x / columns / rows);
    const auto row_of = [&](int step) { return row + step * (THREADS >> bits); };
    const auto offsets_of = [&](int step) {
        Offsets at = outer;
#pragma unroll
        for (int array = 0; array < ARRAYS; ++array) {
            at.in[array] += row_of(step) * params.along.strides[array];
            at.in[array] += column * params.across.strides[array];
        }
        return at;
    };

    Loaded loaded[PER_THREAD];
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (row_of(step) >= params.along.length) break;
        loaded[step] = load(params, offsets_of(step));
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (row_of(step) >= params.along.length) break;
        store(params, loaded[step], offsets_of(step).in[0]);
    }
}

#endif

// A thread issues all its loads before its first store, so that they are in flight together.
extern "C" __global__ void __launch_bounds__(THREADS) apply(const Parameters params) {
    apply_to_share(params);
}
