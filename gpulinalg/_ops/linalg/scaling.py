"""Scaling by powers of two, which is exact, so that no square overflows or underflows."""

from functools import cache

import numpy as np

from gpulinalg._backends.seam.protocol import backend_of
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import DType, HostArray
from gpulinalg._ops.arrays import device_copy, elementwise, matrices, placement, reductions
from gpulinalg.errors import ConvergenceError


@cache
def safe_range(dtype: DType) -> tuple[float, float]:
    """Return the range in which a number's square, and that of its rounding error, are normal."""
    limits = np.finfo(dtype)
    least = float(limits.tiny) ** 0.5 / float(limits.eps)
    return least, 1 / least


def largest(view: View, kept_axes: int) -> HostArray:
    """Download the largest real or imaginary magnitude over all but the first `kept_axes`."""
    return placement.to_host(reductions.reduce("largest", kept_axes, view))


def scales_for(sizes: HostArray) -> HostArray | None:
    """Return a power of two to divide each size by, or None if all are safe as they are.

    A size that is not finite gets NaN.
    """
    least, most = safe_range(sizes.dtype)
    if sizes.size == 1 and least < sizes.item() < most:
        return None
    safe = (sizes == 0) | ((least < sizes) & (sizes < most))
    if safe.all():
        return None
    reach = np.finfo(sizes.dtype).maxexp - 4  # so that the reciprocal is normal too
    # A large size comes down no further than it must, or small elements would underflow.
    target_exponents = (np.frexp(most)[1] - 1) * (sizes > 1)
    exponents = np.frexp(sizes)[1] - target_exponents
    exponents = np.where(safe, 0, exponents.clip(-reach, reach))
    return np.where(np.isfinite(sizes), np.ldexp(1.0, exponents), np.nan).astype(sizes.dtype)


def multiply(view: View, factors: HostArray) -> None:
    """Multiply `view` by `factors` in place, with broadcasting."""
    elementwise.apply("*", view, factors, out=view)


def balance(routine: str, work: View, subject: str = "holds NaN or Inf") -> HostArray | None:
    """Scale each matrix into the safe range, and return the divisors, or None if none is needed.

    An iteration on NaN or Inf could hang, or end on a plausible wrong answer, so those are refused.
    """
    scales = scales_for(largest(work, len(work.shape) - 2))
    if scales is None:
        return None
    if np.isnan(scales).any():
        batch = tuple(np.argwhere(np.isnan(scales))[0].tolist())
        raise ConvergenceError(
            f"{routine}: {matrices.named('a', batch)} {subject}, so no iteration can converge.",
            batch_index=batch or None,
        )
    multiply(work, 1 / scales[..., None, None])
    return scales


def load(routine: str, work: View, source: View, lower: bool | None = None) -> HostArray | None:
    """Copy plain matrices to `work`, then `balance` them and return the divisors.

    Unless `lower` is None, they are made Hermitian from that triangle.
    """
    if len(work.shape) == 2:
        if backend_of(work).load(work, source, lower, safe_range(work.dtype)):
            return None
    elif lower is None:
        device_copy.copy(work, source)
    else:
        matrices.load_hermitian(work, source, lower)
    return balance(routine, work)
