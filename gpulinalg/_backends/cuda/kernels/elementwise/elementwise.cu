// Copies and fills of arrays of any strides. A walk has the target, the source and a third array.
//
// Macros: TARGET and SOURCE (element types), CONVERTS (they differ), and those of elementwise.cuh.

#include "elementwise.cuh"

using Target = TARGET;
using Source = SOURCE;

struct Job {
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

__device__ Source load(const Job& job, long long offset) {
    return element<Source>(job.source, offset);
}

__device__ void store(const Job& job, Source value, long long offset) {
    element<Target>(job.target, offset) = Number<Target>::convert(value, job.conjugate);
}

extern "C" __global__ void __launch_bounds__(THREADS) copy(const Job job) {
    load_then_store(
        job.walk, [&](Offsets at) { return load(job, at.in[1]); },
        [&](Source value, long long offset) { store(job, value, offset); });
}

// A copy between memory orders. A block turns one tile round, so that both sides are coalesced.
extern "C" __global__ void __launch_bounds__(THREADS) transpose(const Job job) {
    constexpr int TILE = THREADS * PER_THREAD;
    __shared__ Source tile[TILE + 32];
    const int width = 1 << job.across_bits, height = TILE >> job.across_bits;
    const unsigned columns = (job.across.length + width - 1) / width;
    const unsigned rows = (job.along.length + height - 1) / height;
    const long long left = (long long)(blockIdx.x % columns) * width;
    const long long top = (long long)(blockIdx.x / columns % rows) * height;
    const Offsets outer = job.walk.at(blockIdx.x / columns / rows);
    const auto inside = [&](int row, int column) {
        return top + row < job.along.length && left + column < job.across.length;
    };
    const auto offset = [&](int array, int row, int column) {
        return outer.in[array] + (top + row) * job.along.strides[array] +
               (left + column) * job.across.strides[array];
    };

    Source values[PER_THREAD] = {};
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const int index = step * THREADS + threadIdx.x;
        const int row = index >> job.across_bits, column = index & (width - 1);
        if (inside(row, column)) values[step] = load(job, offset(1, row, column));
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const int index = step * THREADS + threadIdx.x;
        tile[(index & (width - 1)) * (height + 1) + (index >> job.across_bits)] = values[step];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const int index = step * THREADS + threadIdx.x;
        const int row = index & (height - 1), column = (index << job.across_bits) / TILE;
        if (inside(row, column)) store(job, tile[index + column], offset(0, row, column));
    }
}

#if !CONVERTS

// The third array holds the indices. The array that they index has stride 0 on their axis.
__device__ long long chosen(const Job& job, Offsets at) {
    return element<long long>(job.indices, at.in[2]) * job.index_stride;
}

extern "C" __global__ void __launch_bounds__(THREADS) gather(const Job job) {
    load_then_store(
        job.walk, [&](Offsets at) { return load(job, at.in[1] + chosen(job, at)); },
        [&](Source value, long long offset) { store(job, value, offset); });
}

// Its walk has the source first, since the target's strides say nothing of the indexed axis.
extern "C" __global__ void __launch_bounds__(THREADS) scatter(const Job job) {
    struct Move {
        Source value;
        long long offset;
    };
    load_then_store(
        job.walk, [&](Offsets at) { return Move{load(job, at.in[0]), at.in[1] + chosen(job, at)}; },
        [&](Move move, long long) { store(job, move.value, move.offset); });
}

template <typename Action>
__device__ void for_each_element(const Job& job, Action action) {
#pragma unroll 1
    for (int step = 0; step < PER_THREAD && element_index(step) < job.walk.size; ++step) {
        const Offsets at = job.walk.at(element_index(step));
        action(element<Target>(job.target, at.in[0]), at);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) fill(const Job job) {
    for_each_element(job, [&](Target& value, Offsets) { value = job.value; });
}

extern "C" __global__ void __launch_bounds__(THREADS) scale(const Job job) {
    load_then_store(
        job.walk, [&](Offsets at) { return element<Target>(job.target, at.in[0]); },
        [&](Target value, long long offset) { store(job, value * job.value, offset); });
}

// In these two, the third offset is the element's distance from the diagonal, positive in the
// triangle to overwrite.
extern "C" __global__ void __launch_bounds__(THREADS) keep_triangle(const Job job) {
    for_each_element(job, [&](Target& value, Offsets at) {
        if (at.in[2] > 0) value = Number<Target>::convert(0, false);
        if (at.in[2] == 0 && job.unit) value = Number<Target>::convert(1, false);
    });
}

// The source is the target's transpose.
extern "C" __global__ void __launch_bounds__(THREADS) mirror(const Job job) {
    for_each_element(job, [&](Target& value, Offsets at) {
        if (at.in[2] > 0) value = Number<Target>::convert(load(job, at.in[1]), true);
        if (at.in[2] == 0) value = Number<Target>::real_part(value);
    });
}

#endif
