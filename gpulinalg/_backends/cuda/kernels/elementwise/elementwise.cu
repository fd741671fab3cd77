// Copy, conversion, transpose, gather, scatter, fill, scaling and triangle operations, for arrays
// of any strides.
//
// Each thread takes PER_THREAD elements, THREADS apart. The walk's three arrays are the target, the
// source, and either the indices or the distance from the diagonal.
//
// Macros: TARGET and SOURCE (element types), CONVERTS (they differ), and those of elementwise.cuh.

#include "elementwise.cuh"

using Target = TARGET;
using Source = SOURCE;

struct Parameters {
    alignas(16) Target value;  // fill and scale
    alignas(16) char* target;
    char *source, *indices;
    long long index_stride;  // gather and scatter
    int conjugate;           // copies
    int unit;                // keep_triangle
    Walk walk;
    Axis along, across;      // transpose: the target's fastest axis, and the source's
    long long across_bits;   // transpose: a tile has 2^across_bits elements across
};

__device__ Source load(const Parameters& params, long long offset) {
    return element<Source>(params.source, offset);
}

__device__ void store(const Parameters& params, Source value, long long offset) {
    element<Target>(params.target, offset) = Number<Target>::convert(value, params.conjugate);
}

extern "C" __global__ void __launch_bounds__(THREADS) copy(const Parameters params) {
    load_then_store(
        params.walk, [&](Offsets at) { return load(params, at.in[1]); },
        [&](Source value, long long offset) { store(params, value, offset); });
}

// A copy between memory orders. Each block transposes one tile in shared memory, so that both the
// reads and the writes are coalesced.
extern "C" __global__ void __launch_bounds__(THREADS) transpose(const Parameters params) {
    constexpr int TILE = THREADS * PER_THREAD;
    __shared__ Source tile[TILE + 32];
    const int width = 1 << params.across_bits, height = TILE >> params.across_bits;
    const unsigned columns = (params.across.length + width - 1) / width;
    const unsigned rows = (params.along.length + height - 1) / height;
    const long long left = (long long)(blockIdx.x % columns) * width;
    const long long top = (long long)(blockIdx.x / columns % rows) * height;
    const Offsets outer = params.walk.at(blockIdx.x / columns / rows);
    const auto inside = [&](int row, int column) {
        return top + row < params.along.length && left + column < params.across.length;
    };
    const auto offset = [&](int array, int row, int column) {
        return outer.in[array] + (top + row) * params.along.strides[array] +
               (left + column) * params.across.strides[array];
    };

    Source values[PER_THREAD] = {};
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const int index = step * THREADS + threadIdx.x;
        const int row = index >> params.across_bits, column = index & (width - 1);
        if (inside(row, column)) values[step] = load(params, offset(1, row, column));
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const int index = step * THREADS + threadIdx.x;
        tile[(index & (width - 1)) * (height + 1) + (index >> params.across_bits)] = values[step];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const int index = step * THREADS + threadIdx.x;
        const int row = index & (height - 1), column = (index << params.across_bits) / TILE;
        if (inside(row, column)) store(params, tile[index + column], offset(0, row, column));
    }
}

#if !CONVERTS

// The third array holds the indices. The array that they index has stride 0 on their axis.
__device__ long long chosen(const Parameters& params, Offsets at) {
    return element<long long>(params.indices, at.in[2]) * params.index_stride;
}

extern "C" __global__ void __launch_bounds__(THREADS) gather(const Parameters params) {
    load_then_store(
        params.walk, [&](Offsets at) { return load(params, at.in[1] + chosen(params, at)); },
        [&](Source value, long long offset) { store(params, value, offset); });
}

// Its walk has the source first, since the target's strides say nothing of the indexed axis.
extern "C" __global__ void __launch_bounds__(THREADS) scatter(const Parameters params) {
    struct Move {
        Source value;
        long long offset;
    };
    load_then_store(
        params.walk,
        [&](Offsets at) { return Move{load(params, at.in[0]), at.in[1] + chosen(params, at)}; },
        [&](Move move, long long) { store(params, move.value, move.offset); });
}

template <typename Action>
__device__ void for_each_element(const Parameters& params, Action action) {
#pragma unroll 1
    for (int step = 0; step < PER_THREAD && element_index(step) < params.walk.size; ++step) {
        const Offsets at = params.walk.at(element_index(step));
        action(element<Target>(params.target, at.in[0]), at);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) fill(const Parameters params) {
    for_each_element(params, [&](Target& value, Offsets) { value = params.value; });
}

extern "C" __global__ void __launch_bounds__(THREADS) scale(const Parameters params) {
    load_then_store(
        params.walk, [&](Offsets at) { return element<Target>(params.target, at.in[0]); },
        [&](Target value, long long offset) { store(params, value * params.value, offset); });
}

// In these two, the third offset is the element's distance from the diagonal, positive in the
// triangle to overwrite.
extern "C" __global__ void __launch_bounds__(THREADS) keep_triangle(const Parameters params) {
    for_each_element(params, [&](Target& value, Offsets at) {
        if (at.in[2] > 0) value = Number<Target>::convert(0, false);
        if (at.in[2] == 0 && params.unit) value = Number<Target>::convert(1, false);
    });
}

// The source is the target's transpose.
extern "C" __global__ void __launch_bounds__(THREADS) mirror(const Parameters params) {
    for_each_element(params, [&](Target& value, Offsets at) {
        if (at.in[2] > 0) value = Number<Target>::convert(load(params, at.in[1]), true);
        if (at.in[2] == 0) value = Number<Target>::real_part(value);
    });
}

#endif
