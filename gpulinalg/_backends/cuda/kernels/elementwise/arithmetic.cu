// target = left OPERATOR right, for arrays of any strides, which a walk has in that order.
//
// Macros: OPERATOR, the element types TARGET, LEFT and RIGHT, WORK (the type to compute in), and
// those of elementwise.cuh.

#include "elementwise.cuh"

using Work = WORK;

template <typename Real>
__device__ Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
    return {a.re + b.re, a.im + b.im};
}

template <typename Real>
__device__ Complex<Real> operator-(Complex<Real> a, Complex<Real> b) {
    return {a.re - b.re, a.im - b.im};
}

// Smith's formula, which squares nothing. A zero divides each part, as in NumPy.
template <typename Real>
__device__ Complex<Real> operator/(Complex<Real> a, Complex<Real> b) {
    if (b.im == 0) return {a.re / (b.re + Real(0)), a.im / (b.re + Real(0))};
    if (fabs(b.re) < fabs(b.im)) {
        a = {a.im, -a.re};
        b = {b.im, -b.re};
    }
    const Real ratio = b.im / b.re, divisor = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / divisor, (a.im - a.re * ratio) / divisor};
}

// An array, or with no address the one number `value`.
template <typename T>
struct Operand {
    alignas(16) T value;
    alignas(16) char* array;
    long long conjugate;

    __device__ T at(long long offset) const { return array ? element<T>(array, offset) : value; }
};

struct Job {
    Operand<LEFT> left;
    Operand<RIGHT> right;
    char* target;
    long long conjugate;
    Walk walk;
};

struct Pair {
    LEFT left;
    RIGHT right;
};

extern "C" __global__ void __launch_bounds__(THREADS) combine(const Job job) {
    load_then_store(
        job.walk, [&](Offsets at) { return Pair{job.left.at(at.in[1]), job.right.at(at.in[2])}; },
        [&](Pair pair, long long offset) {
            const Work result = Number<Work>::convert(pair.left, job.left.conjugate)
                OPERATOR Number<Work>::convert(pair.right, job.right.conjugate);
            element<TARGET>(job.target, offset) = Number<TARGET>::convert(result, job.conjugate);
        });
}
