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
_DIGEST_BYTES = hashlib.sha256().digest_size


def key_of(*inputs: object) -> bytes:
    return hashlib.sha256(repr(inputs).encode()).digest()


def fetch(key: bytes) -> bytes | None:
    """Return the entry, or None if it is missing or fails its checksum."""
    with contextlib.suppress(OSError):
        entry = (private_folder("kernels") / key.hex()).read_bytes()
        digest, contents = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(key + contents).digest() == digest:
            return contents
    return None


def store(key: bytes, contents: bytes) -> None:
    with contextlib.suppress(OSError):
        folder = private_folder("kernels")
        # Other processes see an entry whole, or not at all.
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(key + contents).digest() + contents)
        os.replace(file.name, folder / key.hex())
        _drop_oldest(folder)


def _drop_oldest(folder: Path) -> None:
    """Delete the files that were used longest ago, until the rest fit."""
    with os.scandir(folder) as entries:
        files = [(entry.stat(), entry.path) for entry in entries if entry.is_file()]
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_atime):
        total += status.st_size
        if total > _CACHE_BYTES:
            os.remove(path)
