// Takes the place of cluster_messages.cuh, on top of emulator.hpp.
//
// A cluster runs as one emulated block, in which each real block has its own indices and shared
// memory. So a block's barrier holds the whole cluster, and messages have come by the next one.
#pragma once

namespace clusters {

struct Index {
    unsigned x;
};

static int first_block, threads, shared_bytes;

static int rank() { return threadIdx.x / threads; }
static Index thread() { return {threadIdx.x % threads}; }
static Index block() { return {unsigned(first_block + rank())}; }
static Index size() { return {unsigned(threads)}; }
static unsigned char* shared() { return dynamic_shared + rank() * shared_bytes; }

template <typename T>
T* within(int block, T* own) {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(own) + (block - rank()) * shared_bytes);
}

}  // namespace clusters

extern "C" void place_cluster(int first_block, int threads, int shared_bytes) {
    clusters::first_block = first_block;
    clusters::threads = threads;
    clusters::shared_bytes = shared_bytes;
}

#define threadIdx clusters::thread()
#define blockIdx clusters::block()
#define blockDim clusters::size()
#define dynamic_shared clusters::shared()

struct alignas(16) Piece {
    unsigned words[4];
};

struct Arrivals {
    long long missing;

    void set_up() { missing = 0; }
    void expect(int bytes) { missing += bytes; }

    void send(int block, Piece* target, Piece piece) {
        *clusters::within(block, target) = piece;
        clusters::within(block, this)->missing -= sizeof(Piece);
    }

    void await(int) {
        __syncthreads();
        if (missing) emulator::pause(emulator::FINISHED);  // A GPU would hang.
    }
};

static void open_cluster() {}
static void await_cluster() { __syncthreads(); }

template <typename T>
T* pinned(T* shared) { return shared; }
