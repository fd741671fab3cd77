// target = left OPERATOR right, element by element, for arrays of any strides.
//
// Each thread takes PER_THREAD elements, THREADS apart. The walk's three arrays are the target,
// the left operand and the right operand.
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

// An array, or the single number `value` if `array` is null.
template <typename T>
struct Operand {
    alignas(16) T value;
    alignas(16) char* array;
    long long conjugate;

    __device__ T at(long long offset) const { return array ? element<T>(array, offset) : value; }
};

struct Parameters {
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

extern "C" __global__ void __launch_bounds__(THREADS) combine(const Parameters params) {
    load_then_store(
        params.walk,
        [&](Offsets at) { return Pair{params.left.at(at.in[1]), params.right.at(at.in[2])}; },
        [&](Pair pair, long long offset) {
            const Work result = Number<Work>::convert(pair.left, params.left.conjugate)
                OPERATOR Number<Work>::convert(pair.right, params.right.conjugate);
            element<TARGET>(params.target, offset) =
                Number<TARGET>::convert(result, params.conjugate);
        });
}
