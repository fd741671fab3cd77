// Norms, maxima, sums and dot products over any axes of arrays of any strides. They are computed in
// double precision, by a tree reduction in a fixed order.
//
// `sharers` threads of a block work on each result. If there are too few results to fill the GPU,
// each is also split over `splits` blocks, and `finish` joins their totals. The three arrays of
// each walk are a, b and the target.
//
// Macros: TOTAL (one of the structs below), THREADS, PER_THREAD, and those of matrices.cuh and
// walk.cuh.

#include "matrices.cuh"
#include "walk.cuh"

template <int COUNT>
struct Sums {
    double values[COUNT] = {};

    __device__ void join(const Sums& other) {
#pragma unroll
        for (int index = 0; index < COUNT; ++index) values[index] += other.values[index];
    }
};

// Blue's method: squares that would overflow or underflow are scaled, and summed apart.
struct Norm : Sums<3> {
    static constexpr bool READS_B = false;

    __device__ void add(Wide a, Wide) {
#pragma unroll
        for (const double part : a.parts) {
            // From 2^-511 to 2^486, or zero.
            const unsigned high = __double2hiint(part) & 0x7fffffff;
            if (sizeof(Real) == 4 || high - 0x20000000 < 0x3e500000 || part == 0) {
                values[2] += part * part;
            } else if (fabs(part) < 1) {
                values[1] += (part * 0x1p537) * (part * 0x1p537);
            } else {
                values[0] += (part * 0x1p-538) * (part * 0x1p-538);
            }
        }
    }

    __device__ Real result() const {
        const auto [huge, tiny, usual] = values;
        if (huge != 0) return sqrt(huge + usual * 0x1p-538 * 0x1p-538) * 0x1p538;
        if (usual < 0x1p-900) return sqrt(tiny + usual * 0x1p537 * 0x1p537) * 0x1p-537;
        return sqrt(usual);
    }
};

struct Largest {
    static constexpr bool READS_B = false;
    double values[1] = {};

    // Unlike fmax, this keeps a NaN.
    __device__ void take(double size) {
        if (size > values[0] || size != size) values[0] = size;
    }

    __device__ void add(Wide a, Wide) {
#pragma unroll
        for (const double part : a.parts) take(fabs(part));
    }

    __device__ void join(const Largest& other) { take(other.values[0]); }
    __device__ Real result() const { return values[0]; }
};

struct NanIfNonfinite : Largest {
    __device__ Real result() const { return values[0] - values[0]; }
};

struct Sum : Sums<PARTS> {
    static constexpr bool READS_B = false;

    __device__ void add(Wide a, Wide) {
#pragma unroll
        for (int part = 0; part < PARTS; ++part) values[part] += a.parts[part];
    }

    __device__ Element result() const { return Element::of(values[0], values[PARTS - 1]); }
};

struct Dot : Sum {
    static constexpr bool READS_B = true;

    __device__ void add(Wide a, Wide b) { Sum::add(a.times(b), b); }
};

using Total = TOTAL;

struct Parameters {
    char *a, *b, *target;
    Total* partials;  // [result][split]
    int conjugate_a, conjugate_b;
    int splits, sharers;
    long long results_adjacent;  // neighbouring threads take neighbouring results, and not terms
    Walk results, terms;
};

__device__ void store(const Parameters& params, long long result, const Total& total) {
    element<decltype(total.result())>(params.target, params.results.at(result).in[2]) =
        total.result();
}

// PER_THREAD terms, held in registers so that their loads are in flight together.
struct Group {
    Element a[PER_THREAD] = {}, b[PER_THREAD] = {};  // Zeros change no total.

    __device__ void load(const Parameters& params, int step, long long at_a, long long at_b) {
        a[step] = element<Element>(params.a, at_a);
        if (Total::READS_B) b[step] = element<Element>(params.b, at_b);
    }

    __device__ void add_to(Total& total, const Parameters& params) const {
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            total.add(a[step].as<double>().conjugated(params.conjugate_a),
                      b[step].as<double>().conjugated(params.conjugate_b));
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
                group.load(params, step, at_a, at_b);
                at_a += stride * strides[0];
                at_b += stride * strides[1];
            }
            group.add_to(total, params);
        }
    }
    for (; term < params.terms.size; term += PER_THREAD * stride) {
        Group group;
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            if (term + step * stride >= params.terms.size) break;
            const Offsets at = params.terms.at(term + step * stride);
            group.load(params, step, start.in[0] + at.in[0], start.in[1] + at.in[1]);
        }
        group.add_to(total, params);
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
