"""polar: A = U P or P U, from the SVD."""

from gpulinalg._backends.seam.view import View
from gpulinalg._ops.arrays import matrices, placement
from gpulinalg._ops.arrays.elementwise import apply
from gpulinalg._ops.checks import arguments, shapes
from gpulinalg._ops.checks.operands import Operand, common_backend
from gpulinalg._ops.linalg import gram, svd
from gpulinalg._ops.linalg.products import product


def polar(a: Operand, side: object) -> tuple[Operand, Operand]:
    is_right = arguments.choice("polar", "side", side, ("right", "left")) == "right"
    dtype = shapes.common_type("polar", a.dtype, None)
    shapes.require_matrix("polar", "a", a.shape)
    source = placement.place(common_backend("polar", a=a), a, dtype)

    def finish(w: View, s: View, vh: View) -> tuple[View, View]:
        # As a Gram matrix, P is exactly Hermitian.
        roots = matrices.with_axis(apply("sqrt", s), -1)
        return product(w, vh), gram.of_view(
            apply("multiply", vh if is_right else w.adjoint(), roots)
        )

    u, p = svd.with_factors("polar", source, finish)
    return matrices.deliver(u, None, a), matrices.deliver(p, None, a)
