"""The prototypes of the cuBLAS routines that the table in `_routines` declares."""

from gpulinalg._base.dtypes import BLAS_TYPES
from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.prototypes.notation import (
    ALL_TYPES,
    IN,
    INDEX,
    OUT,
    REAL_SCALAR,
    SCALAR,
    STRIDE,
    Declaration,
    Parameters,
    enum,
    matrix,
    pointer,
    routine,
)
from gpulinalg._routines import FAMILIES, blas3
from gpulinalg._routines.family import Blas
from gpulinalg._routines.parameters import Buffer, Flag, Parameter, Scalar

_RETURNED = {"scalar": "{T}", "real": "{R}", "index": "{I}"}


def _c_name(family: Blas, name: str, kind: Parameter) -> str:
    if isinstance(kind, Buffer) and kind.storage in ("full", "band", "packed"):
        return name.upper()
    if name.startswith("stride_"):
        return "stride" + name.removeprefix("stride_").upper()
    if name == "transa" and "transb" not in family.parameters:
        return "trans"
    return "batchCount" if name == "batch_count" else name


def _c_type(name: str, kind: Parameter) -> CType:
    if isinstance(kind, Flag):
        return enum(kind.enum)
    if isinstance(kind, Scalar):
        return REAL_SCALAR if kind.is_real else SCALAR
    if not isinstance(kind, Buffer):
        return STRIDE if name.startswith("stride_") else INDEX
    if kind.storage != "list":
        return IN if kind.intent == "in" else OUT
    # The few numbers that define a rotation follow the pointer mode, as alpha does.
    assert isinstance(kind.rows, int)
    written = pointer("{R}" if kind.element == "real" else "{T}", "result")
    return (SCALAR if kind.intent == "in" else written)._replace(length=kind.rows)


def _parameters(family: Blas) -> Parameters:
    found = {
        _c_name(family, name, kind): _c_type(name, kind) for name, kind in family.parameters.items()
    }
    if family is blas3.TRMM:  # cuBLAS writes the product to a matrix of its own.
        found |= {"B": IN, **matrix("C", OUT)}
    if family.returns:
        found["result"] = pointer(_RETURNED[family.returns], "result")
    return found


def _declaration(family: Blas) -> Declaration:
    # The names differ by more than a letter, so here "?" stands for the whole name.
    types = {
        member.vendor_name.removeprefix("cublas"): ALL_TYPES[BLAS_TYPES[dtype].letter.upper()]
        for dtype, member in family.routines.items()
    }
    # Without _v2, the symbol of a standard routine is the legacy one that takes no handle.
    version = "" if family.is_extension else "_v2"
    wide = "[_64]" if "n" in family.parameters else ""
    return routine(f"cublas?{version}{wide}", types, **_parameters(family))


DECLARATIONS = [_declaration(family) for family in FAMILIES if isinstance(family, Blas)]
