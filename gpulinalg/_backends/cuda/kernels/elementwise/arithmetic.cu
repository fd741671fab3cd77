// target = EXPRESSION of a, b and c, element by element, for arrays of any strides.
//
// Each thread takes PER_THREAD elements. They follow the target's order, unless an operand lies in
// another: a block then takes a tile, and a warp a patch of it that is short both ways, so that
// every sector of memory that is fetched is used in full. The walk's four arrays are the target and
// the operands.
//
// Macros: EXPRESSION, of a row of seam/functions.py; OPERANDS, their number; the stored types TARGET,
// A, B and C; the types to compute in, WORK_A, WORK_B, WORK_C and RESULT; and those of
// elementwise.cuh.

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
    long long across_bits;  // a tile has 2^across_bits elements across; 0 for no tiles
};

// One element of each operand, and the place of its result.
struct Loaded {
    A a;
    B b;
    C c;
    char* target = nullptr;  // null if the element lies outside the array
};

template <int ARRAY, typename T>
__device__ T read(const Parameters& params, const Operand<T>& operand, Offsets at) {
    if (ARRAY > OPERANDS) return {};
    if (OPERANDS > 1 && params.is_number[ARRAY]) return operand.number;
    return element<T>(operand.array, at.in[ARRAY]);
}

__device__ Loaded load(const Parameters& params, Offsets at) {
    return {read<1>(params, params.a, at), read<2>(params, params.b, at),
            read<3>(params, params.c, at), params.target + at.in[0]};
}

__device__ void load_in_order(const Parameters& params, Loaded (&loaded)[PER_THREAD]) {
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (element_index(step) >= params.walk.size) break;
        loaded[step] = load(params, params.walk.at(element_index(step)));
    }
}

__device__ void load_tile(const Parameters& params, Loaded (&loaded)[PER_THREAD]) {
    constexpr int RUN = 8;  // the neighbouring threads that go along
    const int bits = params.across_bits, width = 1 << bits, height = THREADS * PER_THREAD >> bits;
    const unsigned columns = (params.across.length + width - 1) >> bits;
    const unsigned rows = (params.along.length + height - 1) / height;
    const long long column = (long long)(blockIdx.x % columns) * width + (threadIdx.x / RUN & width - 1);
    long long row = (long long)(blockIdx.x / columns % rows) * height;
    row += (threadIdx.x / RUN >> bits) * RUN + threadIdx.x % RUN;
    if (column >= params.across.length) return;
    const Offsets outer = params.walk.at(blockIdx.x / columns / rows);
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step, row += THREADS >> bits) {
        if (row >= params.along.length) break;
        Offsets at = outer;
#pragma unroll
        for (int array = 0; array < ARRAYS; ++array) {
            at.in[array] += row * params.along.strides[array] + column * params.across.strides[array];
        }
        loaded[step] = load(params, at);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) apply(const Parameters params) {
    // All loads are issued before the first store, so that they are in flight together.
    Loaded loaded[PER_THREAD];
    if (params.across_bits) {
        load_tile(params, loaded);
    } else {
        load_in_order(params, loaded);
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (!loaded[step].target) break;
        const WORK_A a = Number<WORK_A>::convert(loaded[step].a, params.conjugate[1]);
        [[maybe_unused]] const WORK_B b = Number<WORK_B>::convert(loaded[step].b, params.conjugate[2]);
        [[maybe_unused]] const WORK_C c = Number<WORK_C>::convert(loaded[step].c, params.conjugate[3]);
        const RESULT result = EXPRESSION;
        element<TARGET>(loaded[step].target, 0) = Number<TARGET>::convert(result, params.conjugate[0]);
    }
}
