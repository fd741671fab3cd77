"""Views of ordinary PyTorch tensors and CuPy arrays, made from their own attributes.

DLPack and the CUDA array interface take many times the host time of a small product. This covers
only arrays whose library is on our current stream, so that there is nothing to order. Anything
unusual is left to foreign.py.
"""

import sys
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np

from gpulinalg._backends import selection
from gpulinalg._backends.seam.view import View
from gpulinalg._base.dtypes import BLAS_TYPES, DType
from gpulinalg._base.layout import MAX_AXES, Shape, Strides

_Importer: TypeAlias = Callable[[Any], View | None]


@cache
def _gpu(ordinal: int) -> Any:
    return selection.named(f"cuda:{ordinal}")


def _from_torch(
    strided: object, dtypes: dict[Any, DType], current_stream: Callable[[int], int], tensor: Any
) -> View | None:
    dtype = dtypes.get(tensor.dtype)
    if dtype is None or not tensor.is_cuda or tensor.requires_grad or tensor.layout is not strided:
        return None
    if tensor.is_neg() or tensor.is_nested:
        return None
    try:
        # The storage is the owner, because a tensor can be given another.
        ptr, storage = tensor.data_ptr(), tensor.untyped_storage()
    except RuntimeError:  # A tensor inside torch.func's transforms has none.
        return None
    ordinal, itemsize = tensor.get_device(), dtype.itemsize
    strides = tuple([stride * itemsize for stride in tensor.stride()])
    layout = ptr, tuple(tensor.shape), strides, dtype
    view = _view(ordinal, current_stream(ordinal), storage, storage.nbytes(), *layout)
    return view.conjugated() if view and tensor.is_conj() else view


def _from_cupy(current_stream: Callable[[int], Any], array: Any) -> View | None:
    data, dtype = array.data, array.dtype
    ordinal = data.device_id
    if dtype not in BLAS_TYPES or ordinal < 0:
        return None
    layout = data.ptr, array.shape, array.strides, dtype
    return _view(ordinal, current_stream(ordinal).ptr, array, data.mem.size, *layout)


def _view(
    ordinal: int,
    stream: int,
    owner: object,
    owned_bytes: int,
    ptr: int,
    shape: Shape,
    strides: Strides,
    dtype: DType,
) -> View | None:
    if not ptr or not owned_bytes or len(shape) > MAX_AXES or 0 in strides:
        return None
    backend = _gpu(ordinal)
    if stream != backend.thread.queue.handle:
        return None
    return View(backend.borrow(ptr, owned_bytes, owner), ptr, shape, strides, dtype)


@lru_cache(maxsize=64)
def _importer_for(kind: type) -> _Importer | None:
    """Return the importer for exactly this class. A subclass may mean something else."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if cupy and kind is getattr(cupy, "ndarray", None):
        return partial(_from_cupy, cupy.cuda.get_current_stream)
    if torch and kind is getattr(torch, "Tensor", None) and torch.version.cuda:
        dtypes = {getattr(torch, dtype.name): np.dtype(dtype) for dtype in BLAS_TYPES}
        # The public torch.cuda.current_stream takes as long as all the rest.
        if current_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None):
            return partial(_from_torch, torch.strided, dtypes, current_stream)
    return None


def quick_view(value: object) -> View | None:
    """Return a view of the value, or None if it is not such an array."""
    kind: type = type(value)
    importer = _importer_for(kind)
    return importer(value) if importer else None
