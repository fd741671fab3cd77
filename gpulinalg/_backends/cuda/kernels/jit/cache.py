"""The cache that keeps cubins and their verdicts on disk.

A cache that cannot be read or written costs a compilation and a proof, and is never an error.
Each entry is a file. cuda.core has such a cache too, but importing it would delay a first call.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from gpulinalg._base.cache_folder import private_folder

_CACHE_BYTES = 256 << 20
# The user chooses the folder, and may have files of their own in it. Only ours are ever deleted.
_SUFFIX = ".gpulinalg"
_DIGEST_BYTES = hashlib.sha256().digest_size


def key_of(*inputs: object) -> bytes:
    return hashlib.sha256(repr(inputs).encode()).digest()


def _path_of(key: bytes) -> Path:
    return private_folder("kernels") / (key.hex() + _SUFFIX)


def fetch(key: bytes) -> bytes | None:
    """Return the entry, or None if it is missing or fails its checksum."""
    with contextlib.suppress(OSError):
        entry = _path_of(key).read_bytes()
        digest, contents = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(key + contents).digest() == digest:
            return contents
    return None


def store(key: bytes, contents: bytes) -> None:
    with contextlib.suppress(OSError):
        path = _path_of(key)
        # Other processes see an entry whole, or not at all.
        descriptor, temporary = tempfile.mkstemp(_SUFFIX, dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(hashlib.sha256(key + contents).digest() + contents)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
        _drop_oldest(path.parent)


def _drop_oldest(folder: Path) -> None:
    """Delete the files that were used longest ago, until the rest fit."""
    with os.scandir(folder) as entries:
        files = [(entry.stat(), entry.path) for entry in entries if entry.name.endswith(_SUFFIX)]
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_atime):
        total += status.st_size
        if total > _CACHE_BYTES:
            os.remove(path)
