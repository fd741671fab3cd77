"""Every hand-written prototype and enum against NVIDIA's own headers and libraries."""

import ctypes
import re
from functools import cache

import pytest
from wheels import header_folder, require

from gpulinalg._bindings import cublas, cusolver

LIBRARIES = [cublas.LIBRARY, cusolver.LIBRARY]
ROUTINES = [routine for library in LIBRARIES for routine in library.routines.values()]
ENUMS = list(dict.fromkeys(kind for library in LIBRARIES for kind in library.enums))
HEADERS = {
    "cublas": ["cublas_api.h", "cublas_v2.h"],
    "cusolver": ["cusolverDn.h", "cusolver_common.h"],
    "cudart": ["library_types.h"],
}
# The width and sign that each C type has on every 64-bit platform.
INTEGERS = {
    "signed char": (1, True),
    "int": (4, True),
    "int64_t": (8, True),
    "long long int": (8, True),
    "size_t": (8, False),
}


@cache
def header_text(package):
    text = "\n".join((header_folder(package) / name).read_text() for name in HEADERS[package])
    return re.sub(r"/\*.*?\*/|//[^\n]*", " ", text, flags=re.DOTALL)


def declared_parameters(routine):
    status = routine.library.statuses.__name__
    pattern = rf"{status}\s+\w+API\s+{routine.symbol}\s*\(([^)]*)\)"
    (listed,) = re.findall(pattern, header_text(routine.library.name))
    listed = re.sub(r"(\w+)\s*\[\]", r"* \1", listed)
    parameters = (
        re.fullmatch(r"(.*?)(\w+)", text.strip(), re.DOTALL) for text in listed.split(",")
    )
    return [(" ".join(p[1].split()).replace(" *", "*"), p[2]) for p in parameters]


@pytest.mark.parametrize("routine", ROUTINES, ids=lambda routine: routine.name)
def test_prototype(routine):
    ours = [(kind.spelling, name) for name, kind in routine.parameters.items()]
    assert ours == declared_parameters(routine)
    for kind in routine.parameters.values():
        if kind.spelling.endswith(("*", "Handle_t", "Stream_t", "Params_t")):
            assert kind.ctype is ctypes.c_void_p
        else:
            layout = ctypes.sizeof(kind.ctype), kind.ctype(-1).value < 0
            assert layout == INTEGERS.get(kind.spelling, INTEGERS["int"])
    if routine.name != routine.symbol:
        renamed = rf"#define\s+{routine.name}\s+{routine.symbol}\s"
        assert re.search(renamed, header_text(routine.library.name))


@pytest.mark.parametrize("kind", ENUMS, ids=lambda kind: kind.__name__)
def test_enum(kind):
    package = next((name for name in HEADERS if kind.__name__.startswith(name)), "cudart")
    pattern = rf"typedef\s+enum\s*\w*\s*\{{([^}}]*)\}}\s*{kind.__name__}\s*;"
    (body,) = re.findall(pattern, header_text(package))
    declared, value = {}, -1
    for name, given in re.findall(r"(\w+)\s*(?:=\s*(\w+))?[^,]*", body):
        value = value + 1 if not given else int(given) if given.isdigit() else None
        declared[name] = value
    ours = {member.name: member.value for member in kind}
    if kind is cublas.cublasMath_t and cublas.LIBRARY.version < cublas.FP64_EMULATION_SINCE:
        del ours["CUBLAS_FP64_EMULATED_FIXEDPOINT_MATH"]
    assert ours.items() <= declared.items()


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.name)
def test_every_symbol_resolves(library):
    require(lambda: library.dll, library.title)
    for routine in library.routines.values():
        assert routine.function.__name__ == routine.symbol
    assert library.version >= (11,)
