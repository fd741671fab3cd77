// Messages between the shared memories of a thread block cluster. They need sm_90.
//
// The hardware runs all blocks of a cluster at once, so they can wait for each other safely.
#pragma once

// What one thread sends at a time.
struct alignas(16) Piece {
    unsigned words[4];
};

// Counts the bytes that arrive in a block. Each use has the other parity than the last.
struct Arrivals {
    unsigned long long barrier;

    // One thread calls this, before `open_cluster`.
    __device__ void set_up() {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address()) : "memory");
        asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }

    // One thread calls this for each use. The bytes may already have come.
    __device__ void expect(int bytes) {
#if !PLAIN
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                     ::"r"(address()), "r"(bytes) : "memory");
#endif
    }

    // Writes to the place that `target` has in another block, and counts it there.
    __device__ void send(int block, Piece* target, Piece piece) {
#if PLAIN
        asm volatile("st.shared::cluster.v4.b32 [%0], {%1, %2, %3, %4};"
            ::"r"(within(block, target)), "r"(piece.words[0]), "r"(piece.words[1]),
              "r"(piece.words[2]), "r"(piece.words[3]) : "memory");
#else
        asm volatile(
            "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
            "[%0], {%1, %2, %3, %4}, [%5];"
            ::"r"(within(block, target)), "r"(piece.words[0]), "r"(piece.words[1]),
              "r"(piece.words[2]), "r"(piece.words[3]), "r"(within(block, this)) : "memory");
#endif
    }

    __device__ void await(int parity) {
#if PLAIN
        __syncwarp();
        asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
#else
        int tries = 0;  // TRIAL
        for (unsigned has_come = 0; !has_come;) {
            asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                         "selp.u32 %0, 1, 0, p; }"
                         : "=r"(has_come) : "r"(address()), "r"(parity) : "memory");
            if (!has_come && ++tries > 200000) __trap();  // TRIAL
        }
#endif
    }

  private:
    __device__ unsigned address() { return __cvta_generic_to_shared(this); }

    static __device__ unsigned within(int block, void* own) {
        unsigned other;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(other) : "r"(unsigned(__cvta_generic_to_shared(own))), "r"(block));
        return other;
    }
};

// The two halves of a barrier for the cluster. No message may be sent before the second.
__device__ inline void open_cluster() {
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void await_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
