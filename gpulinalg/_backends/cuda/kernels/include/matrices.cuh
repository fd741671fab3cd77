// Real or complex numbers, and stacks of matrices of them.
//
// Macros: REAL, and PARTS (1, or 2 for complex).
#pragma once

#include "hardware.cuh"

using Real = REAL;

template <typename T>
struct alignas(PARTS * sizeof(T)) Number {
    T parts[PARTS];

    __device__ T re() const { return parts[0]; }
    __device__ T im() const { return PARTS == 2 ? parts[PARTS - 1] : 0; }

    static __device__ Number of(T re, T im = 0) {
        Number number;
        number.parts[PARTS - 1] = im;
        number.parts[0] = re;
        return number;
    }

    template <typename U>
    __device__ Number<U> as() const {
        return Number<U>::of(re(), im());
    }

    __device__ Number conjugated(bool wanted) const { return of(re(), wanted ? -im() : im()); }
    __device__ Number scaled(T factor) const { return of(re() * factor, im() * factor); }

    __device__ Number plus(Number b) const { return of(re() + b.re(), im() + b.im()); }
    __device__ T squared_size() const {
        return PARTS == 1 ? re() * re() : re() * re() + im() * im();
    }
    __device__ bool is_zero() const { return re() == 0 && im() == 0; }

    __device__ Number times(Number b) const {
        if (PARTS == 1) return of(re() * b.re());
        return of(re() * b.re() - im() * b.im(), re() * b.im() + im() * b.re());
    }

    // Returns this number minus a * b.
    __device__ Number less(Number a, Number b) const {
        if (PARTS == 1) return of(re() - a.re() * b.re());
        return of(re() - a.re() * b.re() + a.im() * b.im(),
                  im() - a.re() * b.im() - a.im() * b.re());
    }

    // Smith's formula, which squares nothing and so does not overflow needlessly.
    __device__ Number reciprocal() const {
        if (PARTS == 1) return of(1 / re());
        const bool mostly_real = fabs(re()) >= fabs(im());
        const T large = mostly_real ? re() : im(), small = mostly_real ? im() : re();
        const T ratio = small / large, scale = 1 / (large + small * ratio);
        return mostly_real ? of(scale, -ratio * scale) : of(ratio * scale, -scale);
    }
};

using Element = Number<Real>;
using Wide = Number<double>;

// A batch of matrices of one shape. The strides lead to the next matrix, the next row and the next
// column. They count elements, and may have any sign.
template <typename T>
struct Strided {
    T* data;
    long long next, down, across;

    __device__ T& at(long long matrix, long long row, long long column) const {
        return data[matrix * next + row * down + column * across];
    }

    // Whether neighbouring threads should take neighbouring columns, and not rows.
    __device__ bool by_rows() const { return llabs(across) <= llabs(down); }

    // The stack that starts at an element of this one.
    __device__ Strided from(long long matrix, long long row, long long column) const {
        return {&at(matrix, row, column), next, down, across};
    }

    // The threads of a team visit a square matrix, with coalesced accesses. This visits N elements
    // of thread `own`, from its `first`, and calls action(index, row, column, element) for each.
    template <int N, typename Action>
    __device__ void visit_square(long long matrix, int own, Action action, int first = 0) const {
        const bool rows = by_rows();
        T* element = &at(matrix, rows ? first : own, rows ? own : first);
#pragma unroll
        for (int index = 0; index < N; ++index, element += rows ? down : across) {
            action(index, rows ? first + index : own, rows ? own : first + index, element);
        }
    }
};

using StridedBatch = Strided<Element>;
