"""Imports cuda.core's utilities on demand, as that is slow.

DLPack uses them.
"""

from typing import Any

from gpulinalg._bindings.library import REINSTALL_CURE
from gpulinalg.errors import DeviceError


def core_utils() -> Any:
    """Import `cuda.core.utils`, which fails if another package has pinned an old cuda-bindings."""
    try:
        from cuda.core import utils
    except ImportError as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DeviceError(
            f"cuda.core, which DLPack needs, did not import ({reason}).",
            REINSTALL_CURE,
        ) from error
    return utils
