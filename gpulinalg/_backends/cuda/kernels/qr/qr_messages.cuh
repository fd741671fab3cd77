// How a block passes its reflectors to the others, through global memory.
//
// All bits of that memory are set before the launch. No word that is sent looks so. Each word thus
// shows by itself that it has arrived, and no flag or fence is needed.
//
// Macros: those of qr_tile.cuh.
#pragma once

#include "qr_tile.cuh"
#include "scaling.cuh"

// A reflector's first 32 words have room for tau and beta. Its v follows, padded to whole warps.
constexpr int HEADER_WORDS = 32, BETA_WORD = 2;

__device__ inline bool is_unsent(float word) { return __float_as_int(word) == -1; }
__device__ inline bool is_unsent(double word) { return __double2hiint(word) == -1; }

// A thread's share of a reflector. Its v is finite, and zero above its 1. Only tau can be NaN.
struct Message {
    Element tau, v[ROWS];

    // Calls action(part, word), with each part's place among the reflector's words.
    template <typename Action>
    __device__ void for_each_part(Action action) {
        const int first = HEADER_WORDS + threadIdx.x / 32 * 32 * ROWS * PARTS + threadIdx.x % 32;
#pragma unroll
        for (int part = 0; part < PARTS; ++part) action(tau.parts[part], part);
#pragma unroll
        for (int at = 0; at < ROWS * PARTS; ++at)
            action(v[at / PARTS].parts[at % PARTS], first + 32 * at);
    }

    __device__ bool is_whole() {
        bool is_missing = false;
        for_each_part([&](Real part, int) { is_missing |= is_unsent(part); });
        return !is_missing;
    }
};

// The reflectors of one matrix. Only a reader in the launch that sends them needs WAITS.
struct Reflectors {
    Real* words;

    static __device__ int words_each() { return HEADER_WORDS + blockDim.x * ROWS * PARTS; }
    __device__ volatile Real* words_of(int k) const { return words + (long long)k * words_each(); }

    __device__ void send(int k, Message& message, Real beta) const {
        volatile Real* const target = words_of(k);
        const auto sendable = [](Real x) { return is_unsent(x) ? not_a_number().re() : x; };
        message.for_each_part([&](Real part, int word) {
            if (word >= PARTS) target[word] = part;
        });
        if (threadIdx.x > 0) return;
#pragma unroll
        for (int part = 0; part < PARTS; ++part) target[part] = sendable(message.tau.parts[part]);
        target[BETA_WORD] = sendable(beta);
    }

    // Reads what has arrived so far.
    __device__ Message peek(int k) const {
        const volatile Real* const source = words_of(k);
        Message message;
        message.for_each_part([&](Real& part, int word) { part = source[word]; });
        return message;
    }

    // Reads the beta of each of this thread's rows that is among the first `count`.
    template <bool WAITS>
    __device__ void read_betas(int count, Real (&betas)[ROWS]) const {
#pragma unroll
        for (int at = 0; at < ROWS; ++at) {
            do betas[at] = row_at(at) < count ? words_of(row_at(at))[BETA_WORD] : 0;
            while (WAITS && is_unsent(betas[at]));
        }
    }

    // Calls action(k, message) for `count` reflectors, from `first` in steps of `step`. Each is
    // fetched while the one before it is in use.
    template <bool WAITS, typename Action>
    __device__ void for_each(int first, int count, int step, Action action) const {
        if (!count) return;
        Message next = peek(first);
#pragma unroll 1
        for (int k = first; count--; k += step) {
            while (WAITS && __any_sync(WHOLE_WARP, !next.is_whole())) next = peek(k);
            const Message message = next;
            if (count) next = peek(k + step);
            action(k, message);
        }
    }
};
