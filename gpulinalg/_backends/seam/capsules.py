"""Reads and sets DLPack's "is copied" flag, which neither NumPy nor cuda.core handles for us."""

import ctypes
from typing import Any

_VERSIONED = b"dltensor_versioned"
_IS_COPIED = 1 << 1

# Use our own prototypes, because other libraries change the types of those in `ctypes.pythonapi`.
_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


def is_copied(capsule: Any) -> bool:
    if not _is_valid(capsule, _VERSIONED):
        return False
    return bool(_Header.from_address(_pointer(capsule, _VERSIONED)).flags & _IS_COPIED)


def mark_as_copied(capsule: Any) -> Any:
    """Set the flag and return the capsule. A legacy capsule has no flags, and is left unchanged."""
    if _is_valid(capsule, _VERSIONED):
        _Header.from_address(_pointer(capsule, _VERSIONED)).flags |= _IS_COPIED
    return capsule
