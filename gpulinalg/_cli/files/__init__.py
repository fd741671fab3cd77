"""Reads a matrix as people save it. The format is detected from the contents, not the name."""

import gzip
import io
import json
import re
import zipfile
import zlib
from typing import IO, NamedTuple

from gpulinalg._base.dtypes import HostArray
from gpulinalg._cli.files import market, numpy_files, text
from gpulinalg._cli.files.reading import MAX_ELEMENTS, MAX_LINES, MAX_TEXT_BYTES, Hints, Reading

__all__ = ["MAX_ELEMENTS", "Hints", "Matrix", "read"]

_SAVE_AGAIN = "Save it as .npy, .npz, Matrix Market or text"
_PICKLE = "a pickle, which is never loaded because it can run code"
_OTHER_FORMATS = {
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), _PICKLE),
    b"\x89HDF": "an HDF5 file",
    b"MATLAB 5.0 MAT": "a MATLAB file",
    b"MATLAB 7.3 MAT": "a MATLAB file",
    b"\xd0\xcf\x11\xe0": "a spreadsheet or another Office document",
}


class Matrix(NamedTuple):
    path: str
    values: HostArray  # with two axes, and not empty
    notes: list[str]


def read(path: str, hints: Hints) -> Matrix:
    reading = Reading(path, hints)
    if hints.order and not hints.shape:
        raise reading.refusal("--order says how a list of values fills --shape", "Add --shape")
    if hints.shape:
        reading.check_size(
            hints.shape[0] * hints.shape[1], "--shape is {} x {}".format(*hints.shape)
        )
    try:
        with open(path, "rb") as file:
            seekable = file if file.seekable() else io.BytesIO(_read_within_limit(reading, file))
            values = _read(reading, seekable)
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        raise reading.refusal(
            f"the file is damaged or cut short ({error})", "Copy it again"
        ) from None
    except OSError as error:
        problem = f"it cannot be read ({error.strerror or error})"
        raise reading.refusal(problem, "Check the path") from None
    if values.ndim == 1:
        values = reading.from_list(values) if hints.shape else values[:, None]
    elif hints.shape:
        if hints.shape != values.shape:
            problem = "the file says that it is {} x {}".format(*values.shape)
            raise reading.refusal(problem, "Leave --shape out, or use --shape-a or --shape-b")
        reading.notes.append("It records its own layout, so --shape and --order were not used.")
    return Matrix(path, values, reading.notes)


def _read_within_limit(reading: Reading, file: IO[bytes] | gzip.GzipFile) -> bytes:
    data = file.read(MAX_TEXT_BYTES + 1)
    _check_bytes(reading, len(data))
    return data


def _check_bytes(reading: Reading, count: int) -> None:
    if count > MAX_TEXT_BYTES:
        problem = f"it is past the limit of {MAX_TEXT_BYTES >> 20} MiB for text, pipes and gzip"
        raise reading.refusal(problem, "Save it as a plain .npy file")


def _read(reading: Reading, file: IO[bytes]) -> HostArray:
    if file.read(2) == b"\x1f\x8b":
        file.seek(0)
        file = io.BytesIO(_read_within_limit(reading, gzip.GzipFile(fileobj=file)))
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    head = file.read(16)
    file.seek(0)
    if head.startswith(b"\x93NUMPY"):
        return numpy_files.read_npy(reading, file, size)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return numpy_files.read_npz(reading, file)
    for start, what in _OTHER_FORMATS.items():
        if head.startswith(start):
            raise reading.refusal(f"it is {what}", _SAVE_AGAIN)
    _check_bytes(reading, size)
    data = _read_within_limit(reading, file)
    content = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in content:
        raise reading.refusal("it is binary, and in no format that says its shape", _SAVE_AGAIN)
    content = content.replace("\r\n", "\n").replace("\r", "\n")
    if content.count("\n") > MAX_LINES:
        raise reading.refusal(f"it is past the limit of {MAX_LINES:,} lines", "Save it as .npy")
    banner = re.search(r"%(?:%\s?MatrixMarket|\s?MatrixMarket matrix).*", content, re.IGNORECASE)
    return market.read(reading, content, banner) if banner else text.read(reading, content)
