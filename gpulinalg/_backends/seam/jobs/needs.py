"""The reasons for which a job needs the host, and so cannot be captured."""

from gpulinalg._backends.seam.declarations import NeedsHost

FINDS_ZERO = NeedsHost(
    "must tell the host if a matrix is singular",
    "Invert the matrix beforehand, and multiply by the inverse",
)
FINDS_BAD_PIVOT = NeedsHost(
    "must tell the host if a matrix is not positive definite", "Factor it beforehand"
)
FINDS_NAN = NeedsHost("must tell the host if a matrix holds NaN or Inf")
MAY_LOSE_RANK = NeedsHost("may have to tell the host that a matrix has lost rank")
MAY_BE_REFUSED = NeedsHost("must tell the host if its launch was refused")
