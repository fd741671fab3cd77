"""cuSOLVER's solvers that factor in a low precision and then refine the solution (IRS)."""

import ctypes

from gpulinalg._bindings.c_types import CType
from gpulinalg._bindings.prototypes.notation import (
    ALL_TYPES,
    BYTES,
    DOUBLE,
    OUT,
    VOID_OUT,
    Declaration,
    Parameters,
    Types,
    enum,
    function,
    group,
    host,
    opaque,
    pointer,
    receiver,
    routine,
    workspace,
)

# The first letter is the type of the data, and the second the precision of the factors.
_PRECISIONS: Types = {
    main + lowest: ALL_TYPES[main]
    for main, choices in {"S": "SHBX", "D": "DSHBX", "C": "CKEY", "Z": "ZCKEY"}.items()
    for lowest in choices
}
_INT = CType("cusolver_int_t", ctypes.c_int)
_COUNT, _DEVICE_INTS = host("cusolver_int_t"), pointer("cusolver_int_t")
_PARAMS, _INFOS = opaque("cusolverDnIRSParams_t"), opaque("cusolverDnIRSInfos_t")
_PRECISION = enum("cusolverPrecType_t")
_SQUARE, _TALL = group(n=_INT, nrhs=_INT), group(m=_INT, n=_INT, nrhs=_INT)


def _sides(kind: CType) -> Parameters:
    """Declare B, X and the workspace."""
    work = workspace("dWorkspace", VOID_OUT, "lwork_bytes", BYTES)
    return group(dB=kind, lddb=_INT, dX=kind, lddx=_INT, **work)


def _typed_solver(name: str, sizes: Parameters, **pivots: CType) -> Declaration:
    operands = group(dA=OUT, ldda=_INT, **pivots, **_sides(OUT))
    return routine(
        f"cusolverDn?{name}", _PRECISIONS, **sizes, **operands, iter=_COUNT, d_info=_DEVICE_INTS
    ).with_query(omit="iter", unchanged="dA dipiv dB dX dWorkspace")


def _expert_solver(name: str, sizes: Parameters) -> Declaration:
    params, infos = f"{name}_irs_params", f"{name}_irs_infos"
    operands = {params: _PARAMS, infos: _INFOS, **sizes, "dA": VOID_OUT, "ldda": _INT}
    return routine(
        f"cusolverDnIRSX{name}", **operands, **_sides(VOID_OUT), niters=_COUNT, d_info=_DEVICE_INTS
    ).with_query(f"{infos} dA ldda dB lddb dX lddx niters", **{params: "params"})


# fmt: off
DECLARATIONS = [
    _typed_solver("gesv", _SQUARE, dipiv=_DEVICE_INTS),
    _typed_solver("gels", _TALL),
    _expert_solver("gesv", _SQUARE),
    _expert_solver("gels", _TALL),

    function("cusolverDnIRSParamsCreate", params_ptr=receiver(_PARAMS)),
    function("cusolverDnIRSParamsDestroy", params=_PARAMS),
    function(
        "cusolverDnIRSParamsSetRefinementSolver",
        params=_PARAMS, refinement_solver=enum("cusolverIRSRefinement_t"),
    ),
    function(
        "cusolverDnIRSParamsSetSolverMainPrecision",
        params=_PARAMS, solver_main_precision=_PRECISION,
    ),
    function(
        "cusolverDnIRSParamsSetSolverLowestPrecision",
        params=_PARAMS, solver_lowest_precision=_PRECISION,
    ),
    function(
        "cusolverDnIRSParamsSetSolverPrecisions",
        params=_PARAMS, solver_main_precision=_PRECISION, solver_lowest_precision=_PRECISION,
    ),
    function("cusolverDnIRSParamsSetTol", params=_PARAMS, val=DOUBLE),
    function("cusolverDnIRSParamsSetTolInner", params=_PARAMS, val=DOUBLE),
    function("cusolverDnIRSParamsSetMaxIters", params=_PARAMS, maxiters=_INT),
    function("cusolverDnIRSParamsSetMaxItersInner", params=_PARAMS, maxiters_inner=_INT),
    function("cusolverDnIRSParamsGetMaxIters", params=_PARAMS, maxiters=_COUNT),
    function("cusolverDnIRSParamsEnableFallback", params=_PARAMS),
    function("cusolverDnIRSParamsDisableFallback", params=_PARAMS),

    function("cusolverDnIRSInfosCreate", infos_ptr=receiver(_INFOS)),
    function("cusolverDnIRSInfosDestroy", infos=_INFOS),
    function("cusolverDnIRSInfosGetNiters", infos=_INFOS, niters=_COUNT),
    function("cusolverDnIRSInfosGetOuterNiters", infos=_INFOS, outer_niters=_COUNT),
    function("cusolverDnIRSInfosGetMaxIters", infos=_INFOS, maxiters=_COUNT),
    function("cusolverDnIRSInfosRequestResidual", infos=_INFOS),
    function(
        "cusolverDnIRSInfosGetResidualHistory", infos=_INFOS, residual_history=receiver(VOID_OUT)
    ),
]
# fmt: on
