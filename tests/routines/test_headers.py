"""Every hand-written prototype and enum against NVIDIA's own headers and libraries."""

import ctypes
import re
from collections import Counter
from functools import cache

import pytest
from wheels import header_folder, require

import gpulinalg as gl
from gpulinalg._bindings import cublas, cusolver
from gpulinalg._bindings.library import CFunction
from gpulinalg._bindings.toolkits import NEWEST_PASSED

LIBRARIES = [cublas.LIBRARY, cusolver.LIBRARY]
ENUMS = list(dict.fromkeys(kind for library in LIBRARIES for kind in library.enums))
HEADERS = {
    "cublas": ["cublas_api.h", "cublas_v2.h"],
    "cusolver": ["cusolverDn.h", "cusolver_common.h"],
    "cudart": ["library_types.h"],
}
# The functions of the headers that are not bound, with the reasons.
NOT_EXPORTED = [
    f"cusolverDnLogger{name}"
    for name in ("SetCallback", "SetFile", "OpenFile", "SetLevel", "SetMask", "ForceDisable")
]
EXCLUDED = {
    **dict.fromkeys(NOT_EXPORTED, "the header declares it, but the library does not export it"),
    "cublasUint8gemmBias": "deprecated",
    **{
        f"cusolverDn{name}{suffix}": f"deprecated for cusolverDnX{name.lower()}, gone in CUDA 13"
        for name in ("Potrf", "Potrs", "Geqrf", "Getrf", "Getrs", "Syevd", "Syevdx", "Gesvd")
        for suffix in ("", "_bufferSize")[: 1 if name.endswith("trs") else 2]
    },
}
# How the C types that are passed by value are laid out on every 64-bit platform.
VALUES = {
    "signed char": ctypes.c_int8,
    "int": ctypes.c_int32,
    "cusolver_int_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "long long int": ctypes.c_int64,
    "size_t": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
    "const char*": ctypes.c_char_p,
    "void": None,
}
each_library = pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)


@cache
def header_text(package):
    text = "\n".join((header_folder(package) / name).read_text() for name in HEADERS[package])
    return re.sub(r"/\*.*?\*/|//[^\n]*", " ", text, flags=re.DOTALL)


def header_version(library):
    text, prefix = header_text(library.name), f"{library.name.upper()}_VER_"
    parts = ("MAJOR", "MINOR", "PATCH")
    return tuple(int(re.search(rf"define\s+{prefix}{part}\s+(\d+)", text)[1]) for part in parts)


def spelled(text):
    return " ".join(text.split()).replace(" *", "*")


def parsed(listed):
    """Return the type and the name of each parameter in a list."""
    listed = re.sub(r"(\w+)\s*\[\]", r"* \1", listed)
    texts = [] if listed.strip() in ("", "void") else listed.split(",")
    found = (re.fullmatch(r"(.*?)(\w+)", text.strip(), re.DOTALL) for text in texts)
    return [(spelled(parameter[1]), parameter[2]) for parameter in found]


@cache
def header_functions(package):
    """Return the result and the parameters of each exported function. Inline ones have no API."""
    text = re.sub(r"(?m)^\s*#(.*\\\n)*.*", "", header_text(package))
    pattern = r"((?:const\s+)?\w+\*?)\s+(?:CUBLASWINAPI|CUSOLVERAPI)\s+(\w+)\s*\(([^)]*)\)\s*;"
    found = re.findall(pattern, text)
    assert len(found) == len(re.findall("CUBLASWINAPI|CUSOLVERAPI", text))
    return {symbol: (spelled(result), parsed(listed)) for result, symbol, listed in found}


def routines_of(library, version):
    return [routine for routine in library.routines.values() if routine.since <= version]


def layout_of(spelling):
    """Return the ctypes type for a C type, by the typedefs of the headers."""
    if spelling in VALUES:
        return VALUES[spelling]
    text = "".join(map(header_text, ("cublas", "cusolver")))
    is_pointer = re.search(rf"typedef[^;{{]*\*\s*{re.escape(spelling)}\b", text)
    if is_pointer or spelling.endswith("*") or spelling == "cudaStream_t":
        return ctypes.c_void_p
    assert any(spelling in (kind.__name__, f"{kind.__name__}_t") for kind in ENUMS)
    return ctypes.c_int32


@each_library
def test_prototypes(library):
    ours = {}
    for routine in routines_of(library, header_version(library)):
        returns = routine.declaration.returns
        parameters = [(kind.spelling, name) for name, kind in routine.parameters.items()]
        ours[routine.symbol] = (
            returns.spelling if returns else library.statuses.__name__,
            parameters,
        )
    theirs = header_functions(library.name)
    assert ours == {symbol: theirs.get(symbol) for symbol in ours}


@each_library
def test_every_function_of_the_headers_is_bound_or_excluded(library):
    """A function whose first version is declared too late also fails here."""
    bound = {routine.symbol for routine in routines_of(library, header_version(library))}
    assert sorted(header_functions(library.name).keys() - bound - EXCLUDED.keys()) == []
    assert bound.isdisjoint(EXCLUDED)


@each_library
def test_each_c_type_has_the_right_ctypes_type(library):
    routines = library.routines.values()
    kinds = {kind for routine in routines for kind in routine.parameters.values()}
    kinds |= {routine.declaration.returns for routine in routines} - {None}
    for kind in kinds:
        assert kind.ctype is layout_of(kind.spelling), kind
        assert (kind.role == "value") == (kind.ctype not in (ctypes.c_void_p, ctypes.c_char_p))


def test_names_stand_for_the_symbols_that_the_header_gives_them():
    theirs = dict(re.findall(r"#define\s+(cublas\w+)\s+(cublas\w+)", header_text("cublas")))
    for name, routine in cublas.LIBRARY.routines.items():
        assert routine.symbol == theirs.get(name, name)


@each_library
def test_no_function_is_declared_twice(library):
    declarations = {id(x.declaration): x.declaration for x in library.routines.values()}.values()
    counts = Counter(symbol for declaration in declarations for symbol in declaration.symbols())
    assert [symbol for symbol, count in counts.items() if count > 1] == []


@cache
def header_enums(package):
    found = {}
    for body, name in re.findall(
        r"typedef\s+enum\s*\w*\s*\{([^}]*)\}\s*(\w+)", header_text(package)
    ):
        members, value = {}, -1
        for member, given in re.findall(r"(\w+)\s*(?:=\s*(-?\w+))?[^,]*", body):
            value = members[given] if given in members else int(given, 0) if given else value + 1
            members[member] = value
        found[name] = members
    return found


@pytest.mark.parametrize("package", HEADERS)
def test_enums(package):
    ours = {
        kind.__name__: {name: member.value for name, member in kind.__members__.items()}
        for kind in ENUMS
        if package == next((name for name in HEADERS if kind.__name__.startswith(name)), "cudart")
    }
    theirs = header_enums(package)
    if header_version(cublas.LIBRARY) < max(x["cuBLAS"] for x in NEWEST_PASSED.values()):
        # An older toolkit lacks some enums and members.
        ours = {name: {x: ours[name].get(x) for x in members} for name, members in theirs.items()}
    assert ours == theirs


@each_library
def test_every_symbol_resolves(library):
    require(lambda: library.dll, library.title)
    assert not any(hasattr(library.dll, symbol) for symbol in NOT_EXPORTED)
    for routine in library.routines.values():
        if routine.since <= library.version:
            assert routine.function.__name__ == routine.symbol
        else:
            version = ".".join(map(str, routine.since))
            with pytest.raises(gl.DeviceError, match=f"needs {library.title} {version} or newer"):
                routine()


def test_a_missing_function_names_the_version_that_has_it():
    library = cusolver.LIBRARY
    require(lambda: library.dll, library.title)
    declaration = library.routines["cusolverDnXpolar"].declaration
    with pytest.raises(gl.DeviceError, match=r"no cusolverDnXnew: .* needs cuSOLVER 12\.2\.0 or"):
        CFunction(library, "cusolverDnXnew", {}, declaration)()
