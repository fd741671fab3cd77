// Element-wise jobs on arrays of any strides.
//
// Macros: TARGET and SOURCE (element types), THREADS, PER_THREAD, MAX_AXES.

template <typename Real>
struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;
};

template <typename T>
struct Number {
    template <typename From>
    static __device__ T convert(From value, bool) { return static_cast<T>(value); }

    static __device__ T times(T value, double re, double) { return value * static_cast<T>(re); }
};

template <typename Real>
struct Number<Complex<Real>> {
    template <typename From>
    static __device__ Complex<Real> convert(From value, bool) { return {Real(value), Real(0)}; }

    template <typename From>
    static __device__ Complex<Real> convert(Complex<From> value, bool conjugate) {
        return {Real(value.re), Real(conjugate ? -value.im : value.im)};
    }

    static __device__ Complex<Real> times(Complex<Real> value, double re, double im) {
        return {value.re * Real(re) - value.im * Real(im),
                value.re * Real(im) + value.im * Real(re)};
    }
};

using Target = TARGET;
using Source = SOURCE;

struct Axis {
    long long length, target_stride, source_stride;  // strides in bytes
};

struct Job {
    union {
        Target value;      // fill
        double factor[2];  // scale
    };
    char* target;
    const char* source;
    long long size;
    int conjugate;  // copy
    int unit;       // keep_triangle
    long long axis_count;
    Axis axes[MAX_AXES];  // innermost first
};

struct Offsets {
    long long target, source;
};

template <typename Index>
__device__ Offsets offsets_by(const Job& job, Index index) {
    Offsets at = {0, 0};
#pragma unroll
    for (int axis = 0; axis < MAX_AXES; ++axis) {
        const bool outermost = axis + 1 >= job.axis_count;
        const Index outer = outermost ? 0 : index / Index(job.axes[axis].length);
        const long long position = index - outer * Index(job.axes[axis].length);
        at.target += position * job.axes[axis].target_stride;
        at.source += position * job.axes[axis].source_stride;
        if (outermost) break;
        index = outer;
    }
    return at;
}

__device__ Offsets offsets(const Job& job, long long index) {
    // 64-bit division costs several times as much, so it is kept for arrays that need it.
    if (job.size <= 0xffffffffLL) return offsets_by<unsigned>(job, index);
    return offsets_by<unsigned long long>(job, index);
}

__device__ long long element_index(int step) {
    return (blockIdx.x * (long long)PER_THREAD + step) * THREADS + threadIdx.x;
}

template <typename Action>
__device__ void for_each_element(const Job& job, Action action) {
#pragma unroll 1
    for (int step = 0; step < PER_THREAD && element_index(step) < job.size; ++step) {
        const Offsets at = offsets(job, element_index(step));
        action(*reinterpret_cast<Target*>(job.target + at.target), at.source);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) copy(const Job job) {
    // All loads are issued before the first store, so that they are in flight together.
    Source values[PER_THREAD];
    long long targets[PER_THREAD];
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (element_index(step) >= job.size) break;
        const Offsets at = offsets(job, element_index(step));
        values[step] = *reinterpret_cast<const Source*>(job.source + at.source);
        targets[step] = at.target;
    }
#pragma unroll
    for (int step = 0; step < PER_THREAD; ++step) {
        if (element_index(step) >= job.size) break;
        *reinterpret_cast<Target*>(job.target + targets[step]) =
            Number<Target>::convert(values[step], job.conjugate);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) fill(const Job job) {
    for_each_element(job, [&](Target& element, long long) { element = job.value; });
}

extern "C" __global__ void __launch_bounds__(THREADS) scale(const Job job) {
    for_each_element(job, [&](Target& element, long long) {
        element = Number<Target>::times(element, job.factor[0], job.factor[1]);
    });
}

// There is no source. Its strides are set so that its offset is the element's distance from the
// diagonal, positive in the triangle to clear.
extern "C" __global__ void __launch_bounds__(THREADS) keep_triangle(const Job job) {
    for_each_element(job, [&](Target& element, long long distance) {
        if (distance > 0) element = Number<Target>::convert(0, false);
        if (distance == 0 && job.unit) element = Number<Target>::convert(1, false);
    });
}
