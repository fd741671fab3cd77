// The running totals that the table in seam/totals.py names.
//
// Each takes terms with `add` and other totals with `join`, and gives its `result` for a divisor:
// the number of terms, less ddof. They are templates, so that only the chosen one is compiled.
//
// Macros: WIDE, the type of sums, which is double, Complex<double> or long long.
#pragma once

#include "functions.cuh"

using Wide = WIDE;

template <typename T>
struct Term {
    T a, b;
    long long position;  // among its result's terms, in C order
};

template <typename T>
__device__ Wide widened(T value) {
    return Number<Wide>::convert(value, false);
}

template <typename Real, typename Action>
__device__ void for_each_part(Real value, Action action) {
    action(value);
}

template <typename Real, typename Action>
__device__ void for_each_part(Complex<Real> value, Action action) {
    action(value.re);
    action(value.im);
}

template <typename T>
struct Sum {
    Wide sum = {};

    __device__ void add(Term<T> term) { sum = sum + widened(term.a); }
    __device__ void join(const Sum& other) { sum = sum + other.sum; }
    __device__ Wide result(double) const { return sum; }
};

template <typename T>
struct Dot : Sum<T> {
    __device__ void add(Term<T> term) { this->sum = this->sum + widened(term.a) * widened(term.b); }
};

template <typename T>
struct Mean : Sum<T> {
    __device__ Wide result(double divisor) const { return this->sum / widened(divisor); }
};

template <typename T>
struct AbsoluteSum {
    double sum = 0;

    __device__ void add(Term<T> term) { sum += absolute(term.a); }
    __device__ void join(const AbsoluteSum& other) { sum += other.sum; }
    __device__ double result(double) const { return sum; }
};

template <typename Real>
__device__ Real times_power_of_two(Real value, int exponent) {
    return ldexp(value, exponent);
}

template <typename Real>
__device__ Complex<Real> times_power_of_two(Complex<Real> value, int exponent) {
    return {ldexp(value.re, exponent), ldexp(value.im, exponent)};
}

// A thread's terms lie a stride apart, so their product may leave the range of a double although
// the whole product does not. So its power of two is kept apart.
template <typename T, typename Value = Wide>
struct Product {
    Value fraction = widened(1);
    long long exponent = 0;

    // Moves the power of two of a huge or tiny number into `exponent`.
    __device__ Value tamed(Value value) {
        int biased = 0;
        for_each_part(value, [&](double part) {
            const int own = (__double2hiint(part) >> 20) & 0x7ff;
            if (own > biased) biased = own;
        });
        const int shift = biased - 1023;
        if (-500 < shift && shift < 500) return value;
        exponent += shift;
        return times_power_of_two(value, -shift);
    }

    __device__ void take(Value value) { fraction = tamed(fraction * tamed(value)); }
    __device__ void add(Term<T> term) { take(widened(term.a)); }

    __device__ void join(const Product& other) {
        exponent += other.exponent;
        take(other.fraction);
    }

    __device__ Value result(double) const {
        constexpr int FAR = 4000;  // Any fraction overflows or underflows by then.
        const int shift = exponent > FAR ? FAR : exponent < -FAR ? -FAR : int(exponent);
        return times_power_of_two(fraction, shift);
    }
};

template <typename T>
struct Product<T, long long> {
    long long product = 1;

    __device__ void add(Term<T> term) { product *= term.a; }
    __device__ void join(const Product& other) { product *= other.product; }
    __device__ long long result(double) const { return product; }
};

// The second of two passes: b is the mean.
template <typename T>
struct Variance {
    double squares = 0;

    __device__ void add(Term<T> term) {
        for_each_part(widened(term.a) - widened(term.b), [&](double x) { squares += x * x; });
    }

    __device__ void join(const Variance& other) { squares += other.squares; }
    __device__ double result(double divisor) const { return squares / divisor; }
};

template <typename T>
struct Deviation : Variance<T> {
    __device__ double result(double divisor) const { return sqrt(this->squares / divisor); }
};

// The largest or smallest term, or a NaN. With FINDS, it is the first of equal ones.
template <typename T, bool LARGEST, bool FINDS>
struct Extreme {
    T best = {};
    long long position = -1;  // negative until there is a term

    static __device__ bool beats(T one, T other) {
        return !is_nan(other) && !(LARGEST ? one <= other : other <= one);
    }

    __device__ void take(T value, long long at) {
        if (position < 0 || (FINDS && at < position ? !beats(best, value) : beats(value, best))) {
            best = value;
            position = FINDS ? at : 0;
        }
    }

    __device__ void add(Term<T> term) { take(term.a, term.position); }

    __device__ void join(const Extreme& other) {
        if (other.position >= 0) take(other.best, other.position);
    }

    __device__ auto result(double) const {
        if constexpr (FINDS) return position;
        else return best;
    }
};

template <typename T> using Max = Extreme<T, true, false>;
template <typename T> using Min = Extreme<T, false, false>;
template <typename T> using ArgMax = Extreme<T, true, true>;
template <typename T> using ArgMin = Extreme<T, false, true>;

// As a boolean, the count also tells if any term is not zero.
template <typename T>
struct CountNonzero {
    long long count = 0;

    __device__ void add(Term<T> term) { count += Number<bool>::convert(term.a, false); }
    __device__ void join(const CountNonzero& other) { count += other.count; }
    __device__ long long result(double) const { return count; }
};

template <typename T> using Any = CountNonzero<T>;

template <typename T>
struct All : CountNonzero<T> {
    __device__ bool result(double terms) const { return this->count == terms; }
};

// Blue's method: squares that would overflow or underflow are scaled, and summed apart.
template <typename T>
struct Norm {
    double huge = 0, tiny = 0, usual = 0;

    __device__ void add(Term<T> term) {
        constexpr bool IS_SINGLE = sizeof(absolute(term.a)) == 4;
        for_each_part(term.a, [&](double part) {
            // From 2^-511 to 2^486, or zero.
            const unsigned high = __double2hiint(part) & 0x7fffffff;
            if (IS_SINGLE || high - 0x20000000 < 0x3e500000 || part == 0) {
                usual += part * part;
            } else if (fabs(part) < 1) {
                tiny += (part * 0x1p537) * (part * 0x1p537);
            } else {
                huge += (part * 0x1p-538) * (part * 0x1p-538);
            }
        });
    }

    __device__ void join(const Norm& other) {
        huge += other.huge;
        tiny += other.tiny;
        usual += other.usual;
    }

    __device__ double result(double) const {
        if (huge != 0) return sqrt(huge + usual * 0x1p-538 * 0x1p-538) * 0x1p538;
        if (usual < 0x1p-900) return sqrt(tiny + usual * 0x1p537 * 0x1p537) * 0x1p-537;
        return sqrt(usual);
    }
};

template <typename T>
struct Largest {
    double largest = 0;

    // Unlike fmax, this keeps a NaN.
    __device__ void take(double size) {
        if (size > largest || size != size) largest = size;
    }

    __device__ void add(Term<T> term) {
        for_each_part(term.a, [&](double part) { take(fabs(part)); });
    }

    __device__ void join(const Largest& other) { take(other.largest); }
    __device__ double result(double) const { return largest; }
};

template <typename T>
struct NanIfNonfinite : Largest<T> {
    __device__ double result(double) const { return this->largest - this->largest; }
};
