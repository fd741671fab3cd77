"""Reads .npy and .npz files. Each header is checked before NumPy allocates what it asks for."""

import zipfile
from math import prod
from typing import IO

from numpy.lib import format as npy

from gpulinalg._base.dtypes import HostArray
from gpulinalg._cli.files.reading import Reading

_SPARSE_MEMBERS = {"format", "shape", "data"}


def read_npy(reading: Reading, file: IO[bytes], size: int) -> HostArray:
    try:
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    except Exception as error:  # NumPy's header parser raises many kinds of error.
        raise reading.refusal("its .npy header is damaged", "Save it again") from error
    if dtype.hasobject:
        problem = (
            "it holds pickled Python objects, which are never loaded because they can run code"
        )
        raise reading.refusal(problem, "Save an array of numbers")
    if dtype.kind not in "biufc":
        raise reading.refusal(f"it holds {dtype}", "Save a plain array of numbers")
    if len(shape) not in (1, 2) or min(shape) < 1:
        raise reading.refusal(f"its array has shape {shape}", "Save one matrix that is not empty")
    reading.check_size(prod(shape), f"its header claims the shape {shape}")
    if (missing := file.tell() + prod(shape) * dtype.itemsize - size) > 0:
        problem = f"it is cut short: the shape {shape} needs {missing:,} more bytes"
        raise reading.refusal(problem, "Copy it again")
    file.seek(0)
    try:
        values: HostArray = npy.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise reading.refusal(f"it is damaged ({error})", "Save it again") from error
    return values


def read_npz(reading: Reading, file: IO[bytes]) -> HostArray:
    with zipfile.ZipFile(file) as archive:
        members = {x.filename[:-4]: x for x in archive.infolist() if x.filename.endswith(".npy")}
        key = reading.hints.key
        if not members:
            problem = "it is a zip archive with no NumPy array, such as a spreadsheet or a .pt file"
            raise reading.refusal(problem, "Save the matrix as .npy or as text")
        if key is None and members.keys() >= _SPARSE_MEMBERS:
            raise reading.refusal("it holds a SciPy sparse matrix", "Save its .toarray()")
        if key is None and len(members) == 1:
            (key,) = members
        if key not in members:
            names = ", ".join(repr(name[:40]) for name in list(members)[:20])
            problem = "it holds several arrays" if key is None else f"it has no array {key!r}"
            raise reading.refusal(problem, f"Choose one with --key: {names}")
        try:
            member = archive.open(members[key])
        except (RuntimeError, NotImplementedError) as error:
            raise reading.refusal(f"it cannot be unpacked ({error})", "Save it again") from error
        with member:
            return read_npy(reading, member, members[key].file_size)
