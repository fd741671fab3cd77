// Cuppen's divide and conquer (stedc) by one block, from 1 x 1 parts upwards.
//
// Joining two diagonalised halves is the eigenproblem of diag(poles) + rho z z^T. Its eigenvectors
// are never stored: each element is computed where it multiplies a column of the basis. Of the
// tridiagonal matrix's own eigenvectors, only the first and last elements are kept, which give z.
#pragma once

#include "block_secular.cuh"

// A root gets a lane for this many poles, while there are threads to spare.
constexpr int POLES_EACH = 4;

// The rows of two halves. It is empty if there is nothing to join.
struct Merge {
    int start, middle, stop;
};

// Where a row lies. Its segment is the rows between two negligible couplings, and is solved apart,
// on its own scale.
struct Place {
    short start, stop;  // of the segment
    int leaf;  // The rows are spread evenly over the leaves of a binary tree.

    // The merge of two parts with `half` leaves each, in a tree of this many levels.
    __device__ Merge merge(int half, int n, int levels) const {
        const int first = leaf & -(2 * half), rounding = (1 << levels) - 1;
        const auto row_of = [&](int leaf) { return (leaf * n + rounding) >> levels; };
        const Merge found = {max(row_of(first), int(start)), row_of(first + half),
                             min(row_of(first + 2 * half), int(stop))};
        return found.start < found.middle && found.middle < found.stop ? found : Merge{};
    }
};

// What the first group's threads know of their eigenpairs.
struct Pair {
    Real value, first, last;
};

// One column of a half, as the merge's eigenvectors need it.
struct alignas(16) Source {
    Real exact_z, first, last;
};

struct Merges {
    int n, levels;
    Real* couplings;
    Root* roots;
    Source* sources;
    Pole* poles;
    Real* z;
    Place* places;

    // Sets pole j and z_j, and pads the half's eigenvector with zeros to the length of the merge.
    __device__ void pose(Merge merge, int j, Pair pair) const {
        const bool is_upper = j < merge.middle;
        const Real inner = is_upper ? pair.last : pair.first;
        const bool is_negated = !is_upper && couplings[merge.middle - 1] < 0;
        z[j] = copysign(fmax(fabs(inner), MIN_Z), is_negated ? -inner : inner);
        poles[j] = {Real(rint(pair.value * (1 / QUANTUM))) * QUANTUM, j * NUDGE};
        sources[j] = {0, is_upper ? pair.first : 0, is_upper ? 0 : pair.last};
    }

    // Finds the roots and the exact z of every merge of a level. It ends with a barrier.
    __device__ void solve(int half, int* flag) const {
        const int bits = min(bits_to_hold(2 * half / POLES_EACH), bits_of(GROUPS));
        const Lanes lanes = {int(threadIdx.x) & ((1 << bits) - 1), bits};
        const int given = threadIdx.x >> bits, k = min(given, n - 1);
        const Merge merge = given < n ? places[k].merge(half, n, levels) : Merge{};
        const Real rho = merge.stop ? fabs(couplings[merge.middle - 1]) : 1;
        const Secular secular = {lanes, merge.start, merge.stop, rho, poles, z};
        const bool is_busy = __any_sync(WHOLE_WARP, merge.stop > 0);
        const bool writes = merge.stop && lanes.own == 0;
        if (is_busy) {
            const Root root = secular.root_above(k, flag);
            if (writes) roots[k] = root;
        }
        __syncthreads();
        if (is_busy) {
            const Real exact_z = secular.exact_z(k, roots);
            if (writes) sources[k].exact_z = exact_z;
        }
        __syncthreads();
    }

    // Multiplies the basis by the merges' eigenvectors. A thread takes a tile of its own column at
    // a time, so the rows are replaced in place. A complex column counts as a real one.
    __device__ void rotate(Merge merge, Matrix basis, bool wants_vectors, Pair& pair) const {
        constexpr int TILE = lesser(SIZE * PARTS / GROUPS / Pack::REALS, HELD_BYTES / sizeof(Pack));
        Pack* const packs = reinterpret_cast<Pack*>(basis.data);
        const int across = basis.across * PARTS / Pack::REALS, k = own_place();
        const int height = wants_vectors ? packs_of(n) : 1;
#pragma unroll 1
        for (int done = 0; done < height; done += GROUPS * TILE) {
            const int top = done + own_group() * TILE;
            const bool is_busy = merge.stop && top < height;
            Pack tile[TILE] = {};
            Real unit = 0;
            if (is_busy) {
                const Root root = roots[k];
                Real squares = 0, first = 0, last = 0;
#pragma unroll 2
                for (int j = merge.start; j < merge.stop; ++j) {
                    const Source source = sources[j];
                    const Real element =
                        source.exact_z * (root.offset * reciprocal(root.distance_to(poles[j])));
                    squares += element * element;
                    first += element * source.first;
                    last += element * source.last;
                    if (!wants_vectors) continue;
                    // A tile may reach past the column. That part of it is not stored.
#pragma unroll
                    for (int at = 0; at < TILE; ++at) {
                        const Pack pack = packs[j * across + top + at];
#pragma unroll
                        for (int r = 0; r < Pack::REALS; ++r)
                            tile[at].reals[r] += element * pack.reals[r];
                    }
                }
                unit = inverse_root(squares);
                pair = {root.origin.rounded + root.offset, first * unit, last * unit};
            }
            __syncthreads();
#pragma unroll
            for (int at = 0; at < TILE; ++at) {
                for (Real& x : tile[at].reals) x *= unit;
                if (is_busy && wants_vectors && top + at < height)
                    packs[k * across + top + at] = tile[at];
            }
            __syncthreads();
        }
    }
};

// Finds the segment of row j, and the exponent of its largest element. The whole block calls this.
__device__ inline int find_segment(Tridiagonal t, int n, int j, Place& place) {
    if (j < n - 1) {
        const Real mean = sqrt(fabs(t.diagonal[j])) * sqrt(fabs(t.diagonal[j + 1]));
        if (fabs(t.couplings[j]) <= Limits::ROUNDING * mean) t.couplings[j] = 0;
    }
    __syncthreads();
    int start = 0, stop = n, exponent = 1;
    if (j < n) {
#pragma unroll 4
        for (int k = 0; k < n; ++k) {
            const Real coupling = t.couplings[k], size = fmax(fabs(coupling), fabs(t.diagonal[k]));
            if (k < stop) exponent = max(exponent, Limits::biased_exponent(size));
            if (coupling == 0 && k >= j) stop = min(stop, k + 1);
            if (coupling == 0 && k < j) start = k + 1, exponent = 1;
        }
    }
    __syncthreads();
    place.start = start;
    place.stop = stop;
    return exponent - Limits::BIAS;
}

// Leaves the eigenvalues, in no order, on the diagonal of `t`, and multiplies the basis by the
// eigenvectors if asked. It ends with a barrier.
__device__ inline void divide_and_conquer(Team team, Tridiagonal t, Matrix basis,
                                          bool wants_vectors, int* flag) {
    const int n = basis.rows, levels = bits_to_hold(n), j = team.own;
    const Merges merges = {n, levels, t.couplings, team.take<Root>(n), team.take<Source>(n),
                           team.take<Pole>(n), team.take<Real>(SIZE), team.take<Place>(n)};
    Place place = {0, 0, (j << levels) / n};
    const int exponent = find_segment(t, n, j, place);
    const Real scale = Limits::power_of_two(-exponent);
    if (j < n) {
        merges.places[j] = place;
        const Real coupling = t.couplings[j] * scale;
        if (j + 1 < place.stop) t.couplings[j] = copysign(fmax(fabs(coupling), QUANTUM), coupling);
    }
    __syncthreads();
    // Take out of the diagonal what each merge will put back.
    Pair pair = {0, 1, 1};
    if (j < n) {
        const Real before = j ? fabs(t.couplings[j - 1]) : 0;
        pair.value = t.diagonal[j] * scale - (before + fabs(t.couplings[j]));
    }

#pragma unroll 1
    for (int half = 1; half < n; half *= 2) {
        const int k = own_place();
        const Merge merge = k < n ? merges.places[k].merge(half, n, levels) : Merge{};
        if (j < n && merge.stop) merges.pose(merge, j, pair);
        __syncthreads();
        merges.solve(half, flag);
        merges.rotate(merge, basis, wants_vectors, pair);
    }
    if (j < n) t.diagonal[j] = pair.value * Limits::power_of_two(exponent);
    __syncthreads();
}
