// Running sums along one axis of an array of any strides, in 64 bits and in a fixed order.
//
// `sharers` threads of a block work on each line, one tile after another. If there are too few
// lines to fill the GPU, each is cut into `splits` chunks: `chunk_sums` adds each one up, and
// `scan` starts each from the sum of those before it. The walk's arrays are a and the target.
//
// Macros: the types SOURCE, WIDE (of the sums) and TARGET, and those of elementwise.cuh.

#include "complex.cuh"

using Wide = WIDE;

struct Parameters {
    char *a, *target;
    Wide* chunk_sums;  // [line][split]
    int conjugate;
    int splits, sharers;
    int lines_adjacent;  // neighbouring threads take neighbouring lines, and not terms
    long long chunk;     // the terms in a chunk: a whole number of tiles
    Axis along;
    Walk lines;
};

// A thread's share of the work.
struct Share {
    int sharer, apart;            // its rank among the line's threads, and their distance
    int split;                    // the block's chunk
    long long line, start, stop;  // Past the last line, `stop` is 0.
    Offsets first;

    __device__ Share(const Parameters& params) {
        const int lines = THREADS / params.sharers;
        apart = params.lines_adjacent ? lines : 1;
        sharer = params.lines_adjacent ? threadIdx.x / lines : threadIdx.x % params.sharers;
        const int own = params.lines_adjacent ? threadIdx.x % lines : threadIdx.x / params.sharers;
        split = blockIdx.x % params.splits;
        line = (long long)(blockIdx.x / params.splits) * lines + own;
        start = split * params.chunk;
        stop = line < params.lines.size ? min(start + params.chunk, params.along.length) : 0;
        first = params.lines.at(stop ? line : 0);
    }
};

// Loads a thread's terms of the tile that starts at `tile`. Those past the chunk are zero.
__device__ void load(const Parameters& params, const Share& share, long long tile,
                     Wide (&terms)[PER_THREAD]) {
    SOURCE stored[PER_THREAD] = {};
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        const long long term = tile + step * params.sharers + share.sharer;
        if (term >= share.stop) break;
        stored[step] =
            element<SOURCE>(params.a, share.first.in[0] + term * params.along.strides[0]);
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        terms[step] = Number<Wide>::convert(stored[step], params.conjugate);
    }
}

struct Prefix {
    Wide before, all;
};

// Returns the sum of the values of a line's earlier threads, and of all its threads.
__device__ Prefix prefix_of(Wide value, const Share& share, int sharers) {
    __shared__ Wide sums[THREADS];
    for (int reach = 1;; reach *= 2) {
        __syncthreads();
        sums[threadIdx.x] = value;
        __syncthreads();
        if (reach >= sharers) break;
        if (share.sharer >= reach) value = sums[threadIdx.x - reach * share.apart] + value;
    }
    return {share.sharer ? sums[threadIdx.x - share.apart] : Wide{},
            sums[threadIdx.x + (sharers - 1 - share.sharer) * share.apart]};
}

extern "C" __global__ void __launch_bounds__(THREADS) chunk_sums(const Parameters params) {
    const Share share(params);
    Wide sum = {}, terms[PER_THREAD];
    for (long long tile = share.start; tile < share.stop; tile += params.sharers * PER_THREAD) {
        load(params, share, tile, terms);
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) sum = sum + terms[step];
    }
    sum = prefix_of(sum, share, params.sharers).all;
    if (share.stop && !share.sharer) {
        params.chunk_sums[share.line * params.splits + share.split] = sum;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) scan(const Parameters params) {
    // A thread moves terms that are `sharers` apart, which coalesces, but sums neighbouring ones.
    // The padding spreads the threads over the banks.
    __shared__ Wide staged[THREADS][PER_THREAD + 1];
    const Share share(params);
    const auto moved = [&](int step) -> Wide& {
        const int term = step * params.sharers + share.sharer;
        const int thread = threadIdx.x + (term / PER_THREAD - share.sharer) * share.apart;
        return staged[thread][term % PER_THREAD];
    };
    Wide* const summed = staged[threadIdx.x];

    Wide carried = {}, terms[PER_THREAD];
    load(params, share, share.start, terms);
    if (share.split) {
        for (int split = share.sharer; share.stop && split < share.split; split += params.sharers) {
            carried = carried + params.chunk_sums[share.line * params.splits + split];
        }
        carried = prefix_of(carried, share, params.sharers).all;
    }
    const int tile_size = params.sharers * PER_THREAD;
    const long long end = min(share.start + params.chunk, params.along.length);
    for (long long tile = share.start; tile < end; tile += tile_size) {
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) moved(step) = terms[step];
        load(params, share, tile + tile_size, terms);  // They arrive while this tile is summed.
        __syncthreads();
        Wide sum = {};
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) sum = sum + summed[step];
        const Prefix prefix = prefix_of(sum, share, params.sharers);
        sum = carried + prefix.before;
        carried = carried + prefix.all;
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) summed[step] = sum = sum + summed[step];
        __syncthreads();
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            const long long term = tile + step * params.sharers + share.sharer;
            if (term >= share.stop) break;
            element<TARGET>(params.target, share.first.in[1] + term * params.along.strides[1]) =
                Number<TARGET>::convert(moved(step), false);
        }
    }
}
