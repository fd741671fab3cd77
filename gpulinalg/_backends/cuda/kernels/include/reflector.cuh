// The scalars of a Householder reflector H = I - tau v v^H, as LAPACK's larfg finds them.
#pragma once

#include "scaling.cuh"

// H^H takes the column that H was made from to (beta, 0, 0, ...).
struct Reflector {
    Element tau;
    Real beta;
    Element factor;  // v is 1 and then the column's tail times this.
};

// Takes the column's first element, and the sum of the squares of the others. H must not be I, and
// the whole column's squares must not be tiny.
__device__ inline Reflector reflector_of(Element head, Real squares) {
    squares += head.squared_size();
    const Real inverse = inverse_root(squares), rough = squares * inverse;
    const Real beta = -copysign(rough + (squares - rough * rough) * (inverse / 2), head.re());
    const Element shifted = Element::of(head.re() - beta, head.im());
    const Element factor = PARTS == 1 ? Element::of(1 / shifted.re())
                                      : shifted.conjugated(true).scaled(1 / shifted.squared_size());
    const Element tau =
        Element::of(1 + fabs(head.re()) * inverse, head.im() * copysign(inverse, head.re()));
    return {tau, beta, factor};
}
