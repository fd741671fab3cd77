// The steps before and after a blocked Householder QR, ours or the vendor's. They keep the host
// from waiting for the device. One warp takes each column of a stack.
//
// Macros: THREADS, and those of matrices.cuh.

#include "scaling.cuh"

struct Parameters {
    Element *a, *r;  // A's matrices are packed by columns, and R's by rows.
    Real *scales, *signs;
    bool* lost_rank;  // for each element of R's diagonals
    int* flag;
    long long count, m, n;
};

// Calls work(matrix, column, lane) in each lane of a warp, for each column of the stack.
template <typename Work>
__device__ void for_each_column(const Parameters& params, Work work) {
    const long long first = (long long)blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    for (long long at = first; at < params.count * params.n;
         at += (long long)gridDim.x * (THREADS / 32)) {
        work(at / params.n, at % params.n, int(threadIdx.x % 32));
    }
}

// The largest real or imaginary magnitude of some elements, or Inf if one is NaN.
__device__ inline Real largest_part(const Element* column, long long length, int lane) {
    const Real infinity = __int_as_float(0x7f800000);
    Real largest = 0;
#pragma unroll 8
    for (long long row = lane; row < length; row += 32) {
        const Real re = fabs(column[row].re()), im = fabs(column[row].im());
        largest = re != re || im != im ? infinity : fmax(largest, fmax(re, im));
    }
    for (int distance = 16; distance; distance /= 2) {
        largest = fmax(largest, __shfl_xor_sync(0xffffffff, largest, distance));
    }
    return largest;
}

// Divides each column by a power of two if its squares would not be safe, or by NaN if it is not
// finite.
extern "C" __global__ void __launch_bounds__(THREADS) balance(const Parameters params) {
    for_each_column(params, [&](long long matrix, long long index, int lane) {
        Element* const column = params.a + (matrix * params.n + index) * params.m;
        const Real largest = largest_part(column, params.m, lane);
        const int exponent = Limits::biased_exponent(largest) - Limits::BIAS;
        Real scale = 1;
        if (exponent > Limits::BIAS) {
            scale = not_a_number().re();
        } else if (exponent > Limits::TOP) {
            scale = Limits::power_of_two(exponent - Limits::TOP);
        } else if (exponent < -Limits::TOP && largest > 0) {
            scale = Limits::power_of_two(max(exponent, 1 - Limits::BIAS));
        }
        if (lane == 0) params.scales[matrix * params.n + index] = scale;
        if (scale == 1) return;
        for (long long row = lane; row < params.m; row += 32)
            column[row] = column[row].scaled(1 / scale);
    });
}

// The first of `count` columns that was not finite, or else `count`.
__device__ inline long long first_not_finite(const Real* scales, long long count, int lane) {
    long long first = lane;
    while (first < count && scales[first] == scales[first]) first += 32;
    for (int distance = 16; distance; distance /= 2) {
        first = min(first, __shfl_xor_sync(0xffffffff, first, distance));
    }
    return min(first, count);
}

// Copies R out of A, with the scales put back and with signs that make its diagonal not negative.
// From a column that was not finite, the signs are NaN.
extern "C" __global__ void __launch_bounds__(THREADS) extract(const Parameters params) {
    for_each_column(params, [&](long long matrix, long long index, int lane) {
        const long long m = params.m, n = params.n, k = min(m, n);
        const Element *const a = params.a + matrix * m * n, *const column = a + index * m;
        const long long finite = first_not_finite(params.scales + matrix * n, k, lane);
        const auto sign = [&](long long row) {
            if (row >= finite) return not_a_number().re();
            return a[row * m + row].re() < 0 ? Real(-1) : Real(1);
        };
        const Real scale = params.scales[matrix * n + index];
        for (long long row = lane; row < k; row += 32) {
            const Element element =
                row > index ? Element::of(0) : column[row].scaled(sign(row) * scale);
            params.r[(matrix * k + row) * n + index] = element;
        }
        if (index >= k) return;
        const Real noise = sqrt(2 * Limits::ROUNDING) * largest_part(column, index + 1, lane);
        if (lane > 0) return;
        const bool has_lost_rank = fabs(column[index].re()) < noise;
        params.signs[matrix * k + index] = sign(index);
        params.lost_rank[matrix * k + index] = has_lost_rank;
        if (has_lost_rank) *params.flag = 1;
    });
}
