// The few instructions that need inline PTX. The kernels that use them need sm_80.
#pragma once

extern __shared__ __align__(128) unsigned char dynamic_shared[];

enum Fetch {
    PAST_L1,      // needs 16 bytes
    THROUGH_L1,   // merges copies that share a sector
    WHOLE_LINES,  // also brings the rest of each 128-byte line into L2
};

// Starts a copy from global to shared memory that passes through no register.
template <int BYTES, Fetch FETCH>
__device__ void copy_async(void* shared, const void* global) {
    const unsigned target = __cvta_generic_to_shared(shared);
#define COPY_ASYNC(form) \
    asm volatile("cp.async." form " [%0], [%1], %2;" \
                 ::"r"(target), "l"(global), "n"(BYTES) : "memory")
    if constexpr (FETCH == PAST_L1) COPY_ASYNC("cg.shared.global");
    if constexpr (FETCH == THROUGH_L1) COPY_ASYNC("ca.shared.global");
    if constexpr (FETCH == WHOLE_LINES) COPY_ASYNC("ca.shared.global.L2::128B");
#undef COPY_ASYNC
}

// Brings BYTES into L2, from the start of the 128-byte line that holds `global`.
template <int BYTES>
__device__ void prefetch_lines(const void* global) {
#if __CUDA_ARCH__ >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                 ::"l"((size_t)global & ~size_t(127)), "n"(BYTES));
#endif
}

// Stores with the streaming hint, so that L2 writes the data back early.
template <typename T>
__device__ void store_streaming(T* global, const T* value) {
    if constexpr (sizeof(T) == 16) __stcs((double2*)global, *(const double2*)value);
    if constexpr (sizeof(T) == 8) __stcs((double*)global, *(const double*)value);
    if constexpr (sizeof(T) == 4) __stcs((float*)global, *(const float*)value);
}

// Loads what another block of the same launch has written, of which L1 may hold an older copy.
template <typename T>
__device__ T load_past_l1(const T* global) {
    T value;
    if constexpr (sizeof(T) == 16) *(double2*)&value = __ldcg((const double2*)global);
    if constexpr (sizeof(T) == 8) *(double*)&value = __ldcg((const double*)global);
    if constexpr (sizeof(T) == 4) *(float*)&value = __ldcg((const float*)global);
    return value;
}

// These two pass a word between running blocks. The access is atomic, but orders no other access.
__device__ inline void store_for_other_blocks(double* global, double value) {
    asm volatile("st.relaxed.gpu.global.f64 [%0], %1;" ::"l"(global), "d"(value) : "memory");
}

__device__ inline double load_from_other_block(const double* global) {
    double value;
    asm volatile("ld.relaxed.gpu.global.f64 %0, [%1];" : "=d"(value) : "l"(global) : "memory");
    return value;
}

// The same for 16 aligned bytes. Each pair of words is atomic, but the whole is not.
__device__ inline void store_pairs(void* global, const unsigned (&words)[4]) {
    asm volatile("{ .reg .b64 a, b; mov.b64 a, {%1, %2}; mov.b64 b, {%3, %4};"
                 "  st.relaxed.gpu.global.v2.b64 [%0], {a, b}; }"
                 ::"l"(global), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
}

__device__ inline void poll_pairs(const void* global, unsigned (&words)[4]) {
    asm volatile("{ .reg .b64 a, b; ld.relaxed.gpu.global.v2.b64 {a, b}, [%4];"
                 "  mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(global) : "memory");
}

// Hides a global address from the optimiser, so that constant offsets from it cost no arithmetic.
template <typename T>
__device__ T* opaque_address(T* global) {
    asm volatile("" : "+l"(global));
    __builtin_assume(__isGlobal(global));
    return global;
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

// Programmatic dependent launch, on Hopper and newer: a kernel that is launched "early" is
// scheduled as soon as the kernel before it has called this.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// A kernel that is launched early must call this before it touches global memory.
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
