"""cuda.core's utilities, which serve DLPack and the kernel cache. They are slow to import."""

from typing import Any

from gpulinalg._bindings.library import REINSTALL_CURE
from gpulinalg.errors import DeviceError


def core_utils() -> Any:
    """Import `cuda.core.utils`. It refuses a cuda-bindings as old as other packages may pin."""
    try:
        from cuda.core import utils
    except ImportError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DeviceError(
            f"cuda.core, which DLPack and the kernel cache need, did not import ({reason}).",
            REINSTALL_CURE,
        ) from error
    return utils
