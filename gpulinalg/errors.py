"""Every error that gpulinalg raises. All derive from `Error`, and all pickle."""

from numpy.linalg import LinAlgError as _NumPyLinAlgError

__all__ = [
    "ArgumentError",
    "ConvergenceError",
    "DTypeError",
    "DeviceError",
    "Error",
    "LibraryError",
    "LinAlgError",
    "NotPositiveDefiniteError",
    "OutOfMemoryError",
    "SingularMatrixError",
    "StaleDataError",
]

# Details are optional keywords because pickle rebuilds an exception from its message alone.


class Error(Exception):
    """The base of all gpulinalg errors."""


class ArgumentError(Error, ValueError):
    """A call was refused, and has written nothing.

    `argument` is the parameter's name, `value` the offending value (for an array, the offending
    property, such as its shape), and `expected` says what would fit.
    """

    def __init__(
        self, message: str, *, argument: str = "", value: object = None, expected: str = ""
    ) -> None:
        super().__init__(message)
        self.argument = argument
        self.value = value if _is_plain(value) else f"<{type(value).__name__}>"
        self.expected = expected


def _is_plain(value: object) -> bool:
    """Tell if an error may keep `value`: it pickles, and holds no device memory."""
    if type(value) is tuple:
        return all(map(_is_plain, value))
    return value is None or type(value) in (bool, int, float, complex, str)


class DTypeError(Error, TypeError):
    """An array or a scalar has a type that the call cannot take."""


class LinAlgError(Error, _NumPyLinAlgError):
    """A numerical failure at row `index` (from 0) of the matrix `a[batch_index]`.

    `batch_index` is a tuple, or None for a single matrix.
    """

    def __init__(
        self, message: str, *, index: int | None = None, batch_index: tuple[int, ...] | None = None
    ) -> None:
        super().__init__(message)
        self.index = index
        self.batch_index = batch_index


class SingularMatrixError(LinAlgError):
    """A pivot or a diagonal entry is exactly zero."""


class NotPositiveDefiniteError(LinAlgError):
    """A leading minor is not positive definite."""


class ConvergenceError(LinAlgError):
    """An iteration did not converge."""


class LibraryError(Error, RuntimeError):
    """An NVIDIA library returned a non-zero status. A status is never LAPACK's `info`."""

    def __init__(
        self,
        message: str,
        *,
        library: str = "",
        routine: str = "",
        status: int = 0,
        status_name: str = "",
    ) -> None:
        super().__init__(message)
        self.library = library
        self.routine = routine
        self.status = status
        self.status_name = status_name


class DeviceError(Error, RuntimeError):
    """A device, its driver or a library cannot be used. Carries the `cause` and the `cure`."""

    def __init__(self, cause: str, cure: str = "") -> None:
        super().__init__(f"{cause} {cure}".strip())
        self.cause = cause
        self.cure = cure


# MemoryError is first, or tblib, which Dask pickles errors with, cannot rebuild it.
class OutOfMemoryError(MemoryError, Error):
    """An allocation of `requested` bytes failed, with `used` bytes in use and `free` left."""

    def __init__(self, message: str, *, requested: int = 0, used: int = 0, free: int = 0) -> None:
        super().__init__(message)
        self.requested = requested
        self.used = used
        self.free = free


class StaleDataError(Error, RuntimeError):
    """A host array and its device copy differ. `index` is its place in `gl.resident(...)`."""

    def __init__(self, *arguments: object, index: int | None = None) -> None:
        super().__init__(*arguments)
        self.index = index
