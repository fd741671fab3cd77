// The arguments of the reduction's two kernels.
//
// Both leave reflector j in column j, from its leading 1 in row j + 1 down. Their blocks wait for
// each other's messages, so a launch must be cooperative.
//
// Macros: those of sums.cuh.
#pragma once

#include "messages.cuh"
#include "sums.cuh"
#include "wide_reflector.cuh"

struct Parameters {
    Element* a;  // The lower triangle of the m x m matrix that is still to be reduced.
    double *diagonal, *couplings;
    Element *tau, *w;
    TaggedDouble* slots;  // They were zero before the first column of the whole matrix.
    int slots_each, ld, m, columns_done;
    int rows_each;    // the rows that each block owns
    int bands, side;  // A panel's matrix is cut into bands x bands tiles of side x side.
    int strips, strip_height;  // A tile is read in this many strips of rows.

    __device__ Element& at(int row, int column) const { return a[row + column * ld]; }

    __device__ Element hermitian_at(int row, int column) const {
        const Element x = at(max(row, column), min(row, column));
        return row == column ? Element::of(x.re()) : x.conjugated(row < column);
    }

    // Columns take turns at two sets of slots, since a block may be one column ahead of another.
    __device__ Messages messages_of(int column) const {
        const unsigned tag = columns_done + column + 1;
        return {slots + column % 2 * slots_each * PARTS, slots_each, tag};
    }

    __device__ void record(int column, const Reflector& h) const {
        couplings[column] = h.beta;
        tau[column] = h.tau.as<Real>();
    }
};
