// Numbers that pass between the running blocks of a launch.
//
// Each half of a double travels with the tag of its round, in one atomic access. So a reader needs
// no fence, which would be slow and would empty L1, and the same memory serves round after round.
#pragma once

#include "matrices.cuh"

struct alignas(16) TaggedDouble {
    unsigned words[4];

    static __device__ TaggedDouble of(double value, unsigned tag) {
        return {{unsigned(__double2loint(value)), tag, unsigned(__double2hiint(value)), tag}};
    }
    __device__ bool lacks(unsigned tag) const { return (words[1] ^ tag) | (words[3] ^ tag); }
    __device__ double value() const { return __hiloint2double(words[2], words[0]); }
};

constexpr int NO_SLOT = -1;

// The messages of one column, with a number in each slot. No slot may hold this tag beforehand.
struct Messages {
    TaggedDouble* slots;
    int count;  // Imaginary parts lie this far from the real ones, so that loads are coalesced.
    unsigned tag;

    __device__ void post(int slot, Wide number) const {
#pragma unroll
        for (int part = 0; part < PARTS; ++part) {
            const TaggedDouble tagged = TaggedDouble::of(number.parts[part], tag);
            store_pairs(slots + (slot + part * count), tagged.words);
        }
    }

    // Waits for several slots at once, so that their latencies overlap. NO_SLOT gives zero.
    template <int N>
    __device__ void await(const int (&wanted)[N], Wide (&numbers)[N]) const {
        TaggedDouble seen[N * PARTS];
#pragma unroll
        for (int at = 0; at < N * PARTS; ++at) {
            seen[at] = TaggedDouble::of(0, wanted[at / PARTS] == NO_SLOT ? tag : 0);
        }
        bool missing;
        do {
#pragma unroll
            for (int at = 0; at < N * PARTS; ++at) {
                const int slot = wanted[at / PARTS] + at % PARTS * count;
                if (seen[at].lacks(tag)) poll_pairs(slots + slot, seen[at].words);
            }
            missing = false;
#pragma unroll
            for (int at = 0; at < N * PARTS; ++at) missing |= seen[at].lacks(tag);
        } while (missing);
#pragma unroll
        for (int at = 0; at < N * PARTS; ++at) {
            numbers[at / PARTS].parts[at % PARTS] = seen[at].value();
        }
    }
};
