// Instructions that spare a serial chain the branches of CUDA's own functions.
#pragma once

// 1 / sqrt(x) of a normal number, to about 22 bits.
__device__ inline float estimate_rsqrt(float x) {
    float estimate;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
    return estimate;
}

__device__ inline double estimate_rsqrt(double x) {
    double estimate;
    asm("rsqrt.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
    return estimate;
}

// 1 / x of a normal number, to the last bit but one in single precision, and else to about 20 bits.
__device__ inline float estimate_reciprocal(float x) {
    float estimate;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(estimate) : "f"(x));
    return estimate;
}

__device__ inline double estimate_reciprocal(double x) {
    double estimate;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
    return estimate;
}
