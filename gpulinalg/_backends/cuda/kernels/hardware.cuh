// The few instructions that need inline PTX. The kernels that use them need sm_80.
#pragma once

extern __shared__ __align__(128) unsigned char dynamic_shared[];

// Starts a copy from global to shared memory that passes through no register.
template <int BYTES, bool THROUGH_L1>
__device__ void copy_async(void* shared, const void* global) {
    const unsigned target = __cvta_generic_to_shared(shared);
    if constexpr (BYTES == 16 && !THROUGH_L1) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target), "l"(global)
                     : "memory");
    } else {
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(global),
                     "n"(BYTES)
                     : "memory");
    }
}

// Hides a value from the optimiser, so that what is computed from it stays inside its loop.
__device__ inline long long opaque(long long value) {
    asm volatile("" : "+l"(value));
    return value;
}

__device__ inline void close_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until at most PENDING of this thread's groups are unfinished.
template <int PENDING>
__device__ void await_copy_groups() {
    asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// On Hopper, a kernel from `launch_early` is scheduled once the one before it has called this.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Such a kernel must call this before it touches memory.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A warp's D (8 x 8) += A (8 x 4) B (4 x 8) on the FP64 tensor cores. With g = lane / 4 and
// t = lane % 4, a lane holds A[g][t], B[t][g], D[g][2t] and D[g][2t + 1].
// Volatile, or NVRTC 13.0 copies it into both sides of a divergent branch, which hangs the warp.
__device__ inline void mma(double (&d)[2], double a, double b) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d[0]), "+d"(d[1])
                 : "d"(a), "d"(b));
}

// Two such products with one B. Hopper has one instruction for this, at twice the rate.
__device__ inline void mma_pair(double (&d0)[2], double (&d1)[2], double a0, double a1, double b) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
        "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(d0[0]), "+d"(d0[1]), "+d"(d1[0]), "+d"(d1[1])
        : "d"(a0), "d"(a1), "d"(b));
#else
    mma(d0, a0, b);
    mma(d1, a1, b);
#endif
}
