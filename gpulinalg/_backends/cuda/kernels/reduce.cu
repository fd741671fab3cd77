// Reductions over any axes of arrays of any strides, in double precision and in a fixed order.
//
// `sharers` threads of a block work on each result. If there are too few results to fill the GPU,
// `splits` blocks do, and `finish` joins their totals. Walks have the arrays a, b and the target.
//
// Macros: TOTAL (one of the structs below), THREADS, PER_THREAD, and those of stack.cuh and
// walk.cuh.

#include "stack.cuh"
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
            const bool huge = sizeof(Real) == 8 && fabs(part) > 0x1p486;
            const bool tiny = sizeof(Real) == 8 && fabs(part) < 0x1p-511;
            const double scaled = part * (huge ? 0x1p-538 : tiny ? 0x1p537 : 1);
            if (huge) values[0] += scaled * scaled;
            if (tiny) values[1] += scaled * scaled;
            if (!huge && !tiny) values[2] += scaled * scaled;
        }
    }

    __device__ Real result() const {
        const auto [huge, tiny, usual] = values;
        if (huge > 0) return sqrt(huge + usual * 0x1p-538 * 0x1p-538) * 0x1p538;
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

struct Taint : Largest {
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

struct Job {
    char *a, *b, *target;
    Total* partials;  // [result][split]
    int conjugate_a, conjugate_b;
    int splits, sharers;
    long long results_adjacent;  // neighbouring threads take neighbouring results, and not terms
    Walk results, terms;
};

__device__ void store(const Job& job, long long result, const Total& total) {
    element<decltype(total.result())>(job.target, job.results.at(result).in[2]) = total.result();
}

__device__ Total own_terms(const Job& job, long long result, long long first) {
    const Offsets start = job.results.at(result);
    const long long stride = (long long)job.splits * job.sharers;
    Total total;
    for (long long term = first; term < job.terms.size; term += PER_THREAD * stride) {
        // Through registers, so that the loads are in flight together. Zeros change no total.
        Element a[PER_THREAD] = {}, b[PER_THREAD] = {};
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            if (term + step * stride >= job.terms.size) break;
            const Offsets at = job.terms.at(term + step * stride);
            a[step] = element<Element>(job.a, start.in[0] + at.in[0]);
            if (Total::READS_B) b[step] = element<Element>(job.b, start.in[1] + at.in[1]);
        }
#pragma unroll
        for (int step = 0; step < PER_THREAD; ++step) {
            total.add(a[step].as<double>().conjugated(job.conjugate_a),
                      b[step].as<double>().conjugated(job.conjugate_b));
        }
    }
    return total;
}

// Joins the totals of `sharers` threads that lie `apart`. The first of them gets the result.
__device__ Total joined(Total total, int sharer, int sharers, int apart) {
    Total* const totals = reinterpret_cast<Total*>(dynamic_shared);
    for (int half = sharers / 2; half; half /= 2) {
        if (sharer >= half && sharer < 2 * half) totals[threadIdx.x] = total;
        __syncthreads();
        if (sharer < half) total.join(totals[threadIdx.x + half * apart]);
    }
    return total;
}

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Job job) {
    const int results = THREADS / job.sharers, split = blockIdx.x % job.splits;
    const int sharer = job.results_adjacent ? threadIdx.x / results : threadIdx.x % job.sharers;
    const int own = job.results_adjacent ? threadIdx.x % results : threadIdx.x / job.sharers;
    const long long result = (long long)(blockIdx.x / job.splits) * results + own;

    Total total;
    if (result < job.results.size) total = own_terms(job, result, split * job.sharers + sharer);
    total = joined(total, sharer, job.sharers, job.results_adjacent ? results : 1);
    if (sharer || result >= job.results.size) return;
    if (job.splits == 1) {
        store(job, result, total);
    } else {
        job.partials[result * job.splits + split] = total;
    }
}

// A block for each result.
extern "C" __global__ void __launch_bounds__(THREADS) finish(const Job job) {
    Total total;
#pragma unroll 4
    for (int split = threadIdx.x; split < job.splits; split += THREADS) {
        total.join(job.partials[(long long)blockIdx.x * job.splits + split]);
    }
    total = joined(total, threadIdx.x, THREADS, 1);
    if (threadIdx.x == 0) store(job, blockIdx.x, total);
}
