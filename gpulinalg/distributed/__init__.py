"""Tall matrices whose row blocks stay on the devices of a dask.distributed cluster's workers."""

try:
    import distributed as _dask_distributed  # noqa: F401
except ImportError as _error:
    raise ImportError(
        f"gpulinalg.distributed needs Dask ({_error}). Run pip install 'gpulinalg[dask]'."
    ) from _error

from gpulinalg.distributed._blocks import RowBlocks
from gpulinalg.distributed._factorisations import qr, svd
from gpulinalg.distributed._scattering import scatter

__all__ = ["RowBlocks", "qr", "scatter", "svd"]
