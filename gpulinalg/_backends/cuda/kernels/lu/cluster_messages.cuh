// Messages between the shared memories of a thread block cluster.
//
// The hardware runs all blocks of a cluster at once, so they can wait for each other safely.
#pragma once

// Older GPUs launch no clusters, and so never come to these instructions.
#if __CUDA_ARCH__ >= 900
#define CLUSTER_ASM(...) asm volatile(__VA_ARGS__)
#else
#define CLUSTER_ASM(...) __trap()
#endif

// What one thread sends at a time.
struct alignas(16) Piece {
    unsigned words[4];
};

// Counts the bytes that arrive in a block. Each use has the other parity than the last.
struct Arrivals {
    unsigned long long barrier;

    // One thread calls this, before `open_cluster`.
    __device__ void set_up() {
        CLUSTER_ASM("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address()) : "memory");
        CLUSTER_ASM("fence.mbarrier_init.release.cluster;" ::: "memory");
    }

    // One thread calls this for each use. The bytes may already have come.
    __device__ void expect(int bytes) {
        CLUSTER_ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                    ::"r"(address()), "r"(bytes) : "memory");
    }

    // Writes to the place that `target` has in another block, and counts it there.
    __device__ void send(int block, Piece* target, Piece piece) {
        CLUSTER_ASM(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
            "[%0], {%1, %2, %3, %4}, [%5];"
            ::"r"(within(block, target)), "r"(piece.words[0]), "r"(piece.words[1]),
              "r"(piece.words[2]), "r"(piece.words[3]), "r"(within(block, this)) : "memory");
    }

    __device__ void await(int parity) {
        for (unsigned has_come = 0; !has_come;) {
            CLUSTER_ASM("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                        "selp.u32 %0, 1, 0, p; }"
                        : "=r"(has_come) : "r"(address()), "r"(parity) : "memory");
        }
    }

  private:
    __device__ unsigned address() { return __cvta_generic_to_shared(this); }

    static __device__ unsigned within(int block, void* own) {
        unsigned other = 0;
        CLUSTER_ASM("mapa.shared::cluster.u32 %0, %1, %2;"
                    : "=r"(other) : "r"(unsigned(__cvta_generic_to_shared(own))), "r"(block));
        return other;
    }
};

// The two halves of a barrier for the cluster. No message may be sent before the second.
__device__ inline void open_cluster() {
    CLUSTER_ASM("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void await_cluster() { CLUSTER_ASM("barrier.cluster.wait;" ::: "memory"); }

// Keeps an address in shared memory in a register. In a cluster it is slow to work out again.
template <typename T>
__device__ T* pinned(T* shared) {
    const unsigned address = __cvta_generic_to_shared(shared);
    return static_cast<T*>(__cvta_shared_to_generic(__shfl_sync(0xffffffff, address, 0)));
}
