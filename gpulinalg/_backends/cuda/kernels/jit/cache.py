"""The cache that keeps cubins and their verdicts on disk.

A cache that cannot be read or written costs a compilation and a proof, and is never an error.
"""

import contextlib
import hashlib
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from gpulinalg._backends.cuda.runtime.core_utils import core_utils
from gpulinalg._base.tracing import users_line
from gpulinalg.errors import DeviceError

_CACHE_BYTES = 256 << 20
_DIGEST_BYTES = hashlib.sha256().digest_size


def key_of(*inputs: object) -> bytes:
    return hashlib.sha256(repr(inputs).encode()).digest()


def fetch(key: bytes) -> bytes | None:
    """Return the entry, or None if it is missing or fails its checksum."""
    with contextlib.suppress(OSError, KeyError):
        entry: bytes = _entries()[key]
        digest, contents = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(key + contents).digest() == digest:
            return contents
    return None


def store(key: bytes, contents: bytes) -> None:
    with contextlib.suppress(OSError):
        _entries()[key] = hashlib.sha256(key + contents).digest() + contents


def _folder() -> Path:
    chosen = os.environ.get("GPULINALG_CACHE_DIR")
    if chosen:
        return Path(chosen, "kernels")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not os.path.isabs(home):
        raise FileNotFoundError("There is no home folder.")
    return Path(home, "gpulinalg", "kernels")


def _entries() -> Any:
    folder = _folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    # The cache holds code that we run, so nobody else may be able to write to it.
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} is not private.")
    if status.st_mode & 0o077:
        with contextlib.suppress(OSError):  # A read-only cache still serves.
            folder.chmod(0o700)
    return _opened(folder)


@cache
def _opened(folder: Path) -> Any:
    try:
        return core_utils().FileStreamProgramCache(folder, max_size_bytes=_CACHE_BYTES)
    except DeviceError as error:
        message = f"gpulinalg will compile its kernels again in every process. {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=users_line()[0])
        return {}
