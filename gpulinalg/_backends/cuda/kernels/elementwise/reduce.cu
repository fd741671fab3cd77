// Reductions over any axes of arrays of any strides. Sums are kept in 64 bits, and are joined by a
// tree in a fixed order.
//
// `sharers` threads of a block work on each result. If there are too few results to fill the GPU,
// each is also split over `splits` blocks, and `finish` joins their totals. The three arrays of
// each walk are a, b, and either the target or the position among the terms.
//
// Macros: TOTAL (a struct of totals.cuh), READS_B, the types SOURCE and TARGET, and those of
// totals.cuh and elementwise.cuh.

#include "hardware.cuh"
#include "totals.cuh"

using Source = SOURCE;
using Total = TOTAL<Source>;

struct Parameters {
    char *a, *b, *target;
    Total* partials;  // [result][split]
    int conjugate_a, conjugate_b;
    int splits, sharers;
    long long results_adjacent;  // neighbouring threads take neighbouring results, and not terms
    double divisor;
    Walk results, terms;
};

__device__ void store(const Parameters& params, long long result, const Total& total) {
    element<TARGET>(params.target, params.results.at(result).in[2]) =
        Number<TARGET>::convert(total.result(params.divisor), false);
}

// PER_THREAD terms, held in registers so that their loads are in flight together.
struct Group {
    Term<Source> terms[PER_THREAD] = {};

    __device__ void load(const Parameters& params, int step, long long at_a, long long at_b,
                         long long position) {
        terms[step].a = element<Source>(params.a, at_a);
        if (READS_B) terms[step].b = element<Source>(params.b, at_b);
        terms[step].position = position;
    }

    __device__ void add_to(Total& total, const Parameters& params, int count) const {
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            if (step >= count) break;
            total.add({Number<Source>::convert(terms[step].a, params.conjugate_a),
                       Number<Source>::convert(terms[step].b, params.conjugate_b),
                       terms[step].position});
        }
    }
};

__device__ Total own_terms(const Parameters& params, long long result, long long term) {
    const Offsets start = params.results.at(result);
    const long long stride = (long long)params.splits * params.sharers;
    Total total;
    if (params.terms.axis_count == 1) {  // An address is then one addition.
        const auto& strides = params.terms.axes[0].strides;
        long long at_a = start.in[0] + term * strides[0], at_b = start.in[1] + term * strides[1];
        for (; term + (PER_THREAD - 1) * stride < params.terms.size; term += PER_THREAD * stride) {
            Group group;
#pragma unroll
            for (int step = 0; step < PER_THREAD; ++step) {
                group.load(params, step, at_a, at_b, term + step * stride);
                at_a += stride * strides[0];
                at_b += stride * strides[1];
            }
            group.add_to(total, params, PER_THREAD);
        }
    }
    for (; term < params.terms.size; term += PER_THREAD * stride) {
        Group group;
        int count = 0;
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            if (term + step * stride >= params.terms.size) break;
            const Offsets at = params.terms.at(term + step * stride);
            group.load(params, step, start.in[0] + at.in[0], start.in[1] + at.in[1], at.in[2]);
            count = step + 1;
        }
        group.add_to(total, params, count);
    }
    return total;
}

// Joins the totals of `sharers` threads, `apart` threads from each other, into the first of them.
__device__ Total joined(Total total, int sharer, int sharers, int apart) {
    Total* const totals = reinterpret_cast<Total*>(dynamic_shared);
    for (int half = sharers / 2; half; half /= 2) {
        if (sharer >= half && sharer < 2 * half) totals[threadIdx.x] = total;
        __syncthreads();
        if (sharer < half) total.join(totals[threadIdx.x + half * apart]);
    }
    return total;
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Parameters params) {
    const int results = THREADS / params.sharers, split = blockIdx.x % params.splits;
    const int sharer =
        params.results_adjacent ? threadIdx.x / results : threadIdx.x % params.sharers;
    const int own = params.results_adjacent ? threadIdx.x % results : threadIdx.x / params.sharers;
    const long long result = (long long)(blockIdx.x / params.splits) * results + own;

    Total total;
    if (result < params.results.size) {
        total = own_terms(params, result, split * params.sharers + sharer);
    }
    total = joined(total, sharer, params.sharers, params.results_adjacent ? results : 1);
    if (sharer || result >= params.results.size) return;
    if (params.splits == 1) {
        store(params, result, total);
    } else {
        params.partials[result * params.splits + split] = total;
    }
}

// Joins the totals of the splits, with one block for each result.
extern "C" __global__ void __launch_bounds__(THREADS) finish(const Parameters params) {
    Total total;
#pragma unroll 4
    for (int split = threadIdx.x; split < params.splits; split += THREADS) {
        total.join(params.partials[(long long)blockIdx.x * params.splits + split]);
    }
    total = joined(total, threadIdx.x, THREADS, 1);
    if (threadIdx.x == 0) store(params, blockIdx.x, total);
}
