"""The notation in which one declaration gives a family's prototypes in all its types.

In a name, "?" stands for the type's letter, and a final "[_64]" adds the forms with 64-bit
integers. "a/b" names the real routines a and the complex ones b. In a C type, {T} stands for the
element type, {R} for its real type, and {I} for int or int64_t.
"""

import ctypes
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._bindings.c_types import CType, Role

Parameters: TypeAlias = dict[str, CType]
# For each letter that can stand for "?", the C types that stand for {T} and the like.
Types: TypeAlias = Mapping[str, Mapping[str, str]]

ALL_TYPES: Types = {
    kind.letter.upper(): {"T": kind.c_name, "R": BLAS_TYPES[kind.real].c_name}
    for kind in BLAS_TYPES.values()
}
HALF: Types = {"H": {"T": "__half"}}
_BY_VALUE: dict[str, Any] = {
    "int": ctypes.c_int,
    "int64_t": ctypes.c_int64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


def only(letters: str) -> Types:
    return {letter: ALL_TYPES[letter] for letter in letters}


def enum(name: str) -> CType:
    return CType(name, ctypes.c_int)


def pointer(target: str, role: Role = "device") -> CType:
    return CType(f"{target}*", ctypes.c_void_p, role)


def host(target: str) -> CType:
    return pointer(target, "host")


def opaque(name: str) -> CType:
    return CType(name, ctypes.c_void_p, "opaque")


def receiver(kind: CType) -> CType:
    """Declare the place where a function returns a handle or another pointer."""
    return pointer(kind.spelling, "receiver")


def callback(name: str, *arguments: Any) -> CType:
    return CType(name, ctypes.c_void_p, "callback", signature=ctypes.CFUNCTYPE(None, *arguments))


def const(kind: CType) -> CType:
    return kind if kind.is_const else kind._replace(spelling=f"const {kind.spelling}")


def group(**parameters: CType) -> Parameters:
    """Declare a run of parameters that several prototypes share."""
    return parameters


def workspace(name: str, kind: CType, size_name: str, size: CType) -> Parameters:
    """Declare a workspace and its size, which counts bytes only if `kind` is a void pointer."""
    return {name: kind._replace(sized_by=size_name), size_name: size}


INT, INT64 = CType("int", ctypes.c_int), CType("int64_t", ctypes.c_int64)
INDEX = CType("{I}", None)  # int, or int64_t in a _64 form
STRIDE = CType("long long int", ctypes.c_longlong)
BYTES = CType("size_t", ctypes.c_size_t)
LETTER = CType("signed char", ctypes.c_byte)
DOUBLE, REAL = CType("double", ctypes.c_double), CType("{R}", None)
STRING = CType("const char*", ctypes.c_char_p, "string")
STREAM = opaque("cudaStream_t")
CUBLAS_HANDLE, CUSOLVER_HANDLE = opaque("cublasHandle_t"), opaque("cusolverDnHandle_t")

OPERATION, FILL = enum("cublasOperation_t"), enum("cublasFillMode_t")
SIDE, DIAG = enum("cublasSideMode_t"), enum("cublasDiagType_t")
DATA_TYPE, JOB = enum("cudaDataType"), enum("cusolverEigMode_t")

# Device memory. A routine may read an OUT parameter as well as write it.
IN, OUT, REALS = pointer("const {T}"), pointer("{T}"), pointer("{R}")
VOID_IN, VOID_OUT = pointer("const void"), pointer("void")
INTS_IN, INTS_OUT = pointer("const int"), pointer("int")
SCALAR, REAL_SCALAR = pointer("const {T}", "scalar"), pointer("const {R}", "scalar")
WORK = workspace("work", OUT, "lwork", INT)


def matrix(name: str, kind: CType, size: CType = INDEX) -> Parameters:
    """Declare a matrix such as A, d_A or Aarray, and its leading dimension lda."""
    return {name: kind, f"ld{name.removeprefix('d_').removesuffix('array').lower()}": size}


def vector(name: str, kind: CType) -> Parameters:
    """Declare a vector such as x or xarray, and its increment incx."""
    return {name: kind, f"inc{name[0]}": INDEX}


class Query(NamedTuple):
    """How the parameters of a routine's _bufferSize function differ from the routine's own.

    As a rule, the query returns the size in place of each workspace, has no info, and takes the
    other device pointers as const.
    """

    omitted: list[str]
    unchanged: list[str]
    renamed: Mapping[str, str]

    def parameters(self, of_routine: Parameters) -> Parameters:
        sizes = {kind.sized_by for kind in of_routine.values()}
        left_out = {"info", "devInfo", "d_info", *sizes, *self.omitted}
        found = {}
        for name, kind in of_routine.items():
            if name in self.unchanged:
                found[name] = kind._replace(sized_by="")
            elif name not in left_out and not kind.sized_by:
                found[name] = const(kind) if kind.role == "device" else kind
            if kind.sized_by:
                found[kind.sized_by] = host(of_routine.get(kind.sized_by, INT).spelling)
        return {self.renamed.get(name, name): kind for name, kind in found.items()}


class Declaration(NamedTuple):
    """The prototypes of one function, or of a family."""

    pattern: str
    parameters: Parameters
    types: Types = ALL_TYPES
    queues_work: bool = False
    returns: CType | None = None  # if it does not return a status
    first_version: tuple[int, ...] = ()  # of its library, if some supported version lacks it
    query: Query | None = None
    is_users: bool = False  # It comes from gl.raw.declare.

    def since(self, *version: int) -> "Declaration":
        return self._replace(first_version=version)

    def returning(self, kind: CType) -> "Declaration":
        return self._replace(returns=kind)

    def with_query(self, omit: str = "", unchanged: str = "", **renamed: str) -> "Declaration":
        """Add a _bufferSize function. The arguments name its exceptions to the rule of `Query`."""
        return self._replace(query=Query(omit.split(), unchanged.split(), renamed))

    def _forms(self) -> Iterator[tuple[str, Mapping[str, str], str]]:
        """Yield each symbol, with its element types and its integer type."""
        stem = self.pattern.removesuffix("[_64]")
        real, _, complex_name = stem.partition("/")
        for letter, types in self.types.items() if "?" in stem else [("", {})]:
            name = real
            if complex_name and letter in "CZ":
                name = f"{real.partition('?')[0]}?{complex_name}"
            symbol = name.replace("?", letter)
            yield symbol, types, "int"
            if stem != self.pattern:
                yield f"{symbol}_64", types, "int64_t"

    def symbols(self) -> list[str]:
        suffixes = ("", "_bufferSize") if self.query else ("",)
        return [symbol + suffix for symbol, _, _ in self._forms() for suffix in suffixes]

    def parameters_of(self, symbol: str) -> Parameters:
        own = symbol.removesuffix("_bufferSize") if self.query else symbol
        types = next({**types, "I": index} for name, types, index in self._forms() if name == own)
        found = {}
        for name, kind in self.parameters.items():
            spelling = kind.spelling.format_map(types)
            found[name] = kind._replace(spelling=spelling, ctype=kind.ctype or _BY_VALUE[spelling])
        return self.query.parameters(found) if self.query and own != symbol else found


def function(name: str, /, **parameters: CType) -> Declaration:
    """Declare a function that queues no work on the GPU."""
    return Declaration(name, parameters)


def _handle_of(name: str) -> CType:
    return CUBLAS_HANDLE if name.startswith("cublas") else CUSOLVER_HANDLE


def routine(pattern: str, types: Types = ALL_TYPES, /, **parameters: CType) -> Declaration:
    """Declare a family that computes. Its first parameter, the handle, is implied."""
    return Declaration(pattern, {"handle": _handle_of(pattern), **parameters}, types, True)


def setting(pattern: str, since: tuple[int, ...] = (), /, **value: CType) -> list[Declaration]:
    """Declare the two functions that set and get a mode of a handle. "?" stands for Set or Get."""
    ((name, kind),) = value.items()
    place = host(kind.spelling) if kind.role == "value" else receiver(kind)
    handle = _handle_of(pattern)
    return [
        function(pattern.replace("?", verb), handle=handle, **{name: passed}).since(*since)
        for verb, passed in (("Set", kind), ("Get", place))
    ]
