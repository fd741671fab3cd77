// The implicit QR iteration on a real tridiagonal (steqr) or bidiagonal (bdsqr) matrix: what both
// share.
//
// The leader of a team finds the rotations of one sweep, which is serial work. Then the whole team
// applies them to the vectors, with one thread for each row.
#pragma once

#include "scaling.cuh"
#include "team.cuh"

// Takes (x, y) to (c x + s y, c y - s x).
struct Rotation {
    Real c, s;
};

struct Givens {
    Rotation rotation;
    Real length;
};

__device__ inline Givens unscaled_givens(Real x, Real y) {
    const Real squares = x * x + y * y, inverse = inverse_root(squares);
    return {{x * inverse, y * inverse}, squares * inverse};
}

// The rotation that takes (x, y) to (length, 0), as in lartg.
__device__ inline Givens givens(Real x, Real y) {
    // The usual case goes first, so that a sweep's chain of rotations never waits for the test.
    Givens found = unscaled_givens(x, y);
    if (__builtin_expect(x * x + y * y < Limits::TINY_SQUARES, 0)) {
        if (x == 0 && y == 0) return {{1, 0}, 0};
        found = unscaled_givens(x * Limits::MAGNIFIER, y * Limits::MAGNIFIER);
        found.length *= 1 / Limits::MAGNIFIER;
    }
    return found;
}

// The rows first, first + step, ... that `length` couplings join. The step is 1 or -1. A sweep
// starts at the first row, and makes the last coupling converge.
struct Block {
    int first, step, length;

    __device__ int row(int k) const { return first + k * step; }
    __device__ int lowest_row() const { return min(first, row(length)); }
};

// The diagonal and the couplings beside it. Coupling k joins rows k and k + 1.
struct Band {
    Real *diagonals, *couplings;
    int step;

    __device__ Real& diagonal(int k) const { return diagonals[k * step]; }
    __device__ Real& coupling(int k) const { return couplings[k * step]; }

    __device__ Band part(Block block) const {
        return {diagonals + block.first, couplings + block.first - (block.step < 0), block.step};
    }
};

// Chooses the block of each sweep. `Method` tells if a coupling is negligible, and if a block
// needs looking at after every sweep.
template <typename Method>
struct Deflation {
    static constexpr int SWEEPS_BETWEEN_SCANS = 3;

    Band band;
    int last_row;  // Those after it have converged.
    Block block = {0, 1, 0};
    int idle_sweeps = 0;  // since a coupling converged or the band was scanned
    bool is_graded = false;

    // Moves on to the next sweep's block, which is empty once all has converged.
    __device__ void advance() {
        // A scan is slow, so mostly only the end that is converging is looked at.
        const Band own = band.part(block);
        ++idle_sweeps;
        for (; block.length && drop_if_negligible(own, block.length - 1); --block.length)
            idle_sweeps = 0;
        if (!block.length || is_graded || idle_sweeps >= SWEEPS_BETWEEN_SCANS) {
            while (!scan()) {}
        }
    }

  private:
    static __device__ bool drop_if_negligible(Band band, int k) {
        const bool is_negligible = Method::is_negligible(
            fabs(band.coupling(k)), fabs(band.diagonal(k)), fabs(band.diagonal(k + 1)));
        if (is_negligible) band.coupling(k) = 0;
        return is_negligible;
    }

    // Finds the last block with no negligible coupling. Returns false if it must look again.
    __device__ bool scan() {
        while (last_row && drop_if_negligible(band, last_row - 1)) --last_row;
        int top = last_row;
        Real largest = fabs(band.diagonal(top)), least_diagonal = largest, least_coupling = 0;
        for (; top && !drop_if_negligible(band, top - 1); --top) {
            const Real diagonal = fabs(band.diagonal(top - 1)),
                       coupling = fabs(band.coupling(top - 1));
            largest = fmax(largest, fmax(diagonal, coupling));
            least_diagonal = fmin(least_diagonal, diagonal);
            least_coupling = top == last_row ? coupling : fmin(least_coupling, coupling);
        }
        // The bulge is about the product of two couplings over the largest element. If it
        // underflowed, a sweep would end halfway.
        const Real root_of_tiny = sqrt(Limits::TINY), weak = least_coupling / root_of_tiny;
        if (top < last_row && weak * weak <= largest) {
            for (int k = top; k < last_row; ++k) {
                if (fabs(band.coupling(k)) == least_coupling) band.coupling(k) = 0;
            }
            return false;
        }
        // Sweep from the large end to the small one, but do not turn round in the middle of a
        // block.
        const bool is_new = !block.length || last_row <= block.lowest_row();
        const bool downwards = is_new ? fabs(band.diagonal(top)) >= fabs(band.diagonal(last_row))
                                      : block.step > 0;
        block = {downwards ? top : last_row, downwards ? 1 : -1, last_row - top};
        is_graded = Method::is_graded(least_diagonal, largest, block.length);
        idle_sweeps = 0;
        return true;
    }
};

// Applies a sweep's rotations to the block's elements of one row of the vectors, as in lasr.
__device__ inline void rotate(Slice row, Block block, const Rotation* rotations) {
    const Slice targets = {&row[block.first], row.stride * block.step, block.length};
    Element carried = targets[0];
    const auto rotate_one = [&](Rotation rotation, Element next) {
        const Element finished = carried.scaled(rotation.c).plus(next.scaled(rotation.s));
        carried = next.scaled(rotation.c).plus(carried.scaled(-rotation.s));
        return finished;
    };
    targets.update([&](int k, Element) { return rotate_one(rotations[k], targets[k + 1]); });
    targets[block.length] = carried;
}

// Iterates until the band of n rows is diagonal, and sets the flag if that takes too long.
//
// The leader calls sweep(block, is_graded, turn), and apply(block, row, turn) then rotates each of
// `rows` rows. Turns are 0 and 1, and each has its own room for rotations. So the last threads of a
// large team apply one sweep while the leader is finding the next.
template <typename Method, typename Sweep, typename Apply>
__device__ void iterate(Team& team, Band band, int n, int rows, int* flag, Sweep sweep,
                        Apply apply) {
    Block* const blocks = team.take<Block>(2);
    Deflation<Method> deflation = {band, n - 1};
    Block swept = deflation.block;
    for (int sweeps = 0; sweeps < 30 * n + 30; ++sweeps) {
        const int turn = sweeps % 2;
        if (team.is_leader()) {
            deflation.advance();
            blocks[turn] = deflation.block;
            if (deflation.block.length) sweep(deflation.block, deflation.is_graded, turn);
        }
        __syncwarp();
#pragma unroll 1
        for (int row = team.size() - 1 - team.own; row < rows && swept.length; row += team.size()) {
            apply(swept, row, 1 - turn);
        }
        if (!team.sync_any(deflation.block.length > 0)) return;
        swept = blocks[turn];
    }
    *flag = 1;
}
