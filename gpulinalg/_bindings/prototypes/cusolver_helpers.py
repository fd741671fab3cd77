"""cuSOLVER's helpers: handles and their modes, versions, and the options of routines."""

from gpulinalg._bindings.prototypes.notation import (
    CUSOLVER_HANDLE,
    DOUBLE,
    INT,
    STREAM,
    Declaration,
    enum,
    function,
    group,
    host,
    opaque,
    receiver,
    setting,
)

PARAMS = opaque("cusolverDnParams_t")
_FP32_EMULATION_SINCE, _FP64_EMULATION_SINCE = (12, 0, 3), (12, 1, 0)


def _jacobi_options(method: str, sort: str) -> list[Declaration]:
    """Declare the functions of syevjInfo_t or gesvdjInfo_t."""
    info, prefix = opaque(f"{method}Info_t"), f"cusolverDnX{method}"
    owners = group(handle=CUSOLVER_HANDLE, info=info)
    return [
        function(f"cusolverDnCreate{method.capitalize()}Info", info=receiver(info)),
        function(f"cusolverDnDestroy{method.capitalize()}Info", info=info),
        function(f"{prefix}SetTolerance", info=info, tolerance=DOUBLE),
        function(f"{prefix}SetMaxSweeps", info=info, max_sweeps=INT),
        function(f"{prefix}SetSortEig", info=info, **{sort: INT}),
        function(f"{prefix}GetResidual", **owners, residual=host("double")),
        function(f"{prefix}GetSweeps", **owners, executed_sweeps=host("int")),
    ]


# fmt: off
DECLARATIONS = [
    function("cusolverDnCreate", handle=receiver(CUSOLVER_HANDLE)),
    function("cusolverDnDestroy", handle=CUSOLVER_HANDLE),
    *setting("cusolverDn?Stream", streamId=STREAM),
    *setting("cusolverDn?DeterministicMode", (11, 5, 0), mode=enum("cusolverDeterministicMode_t")),

    *setting("cusolverDn?MathMode", _FP32_EMULATION_SINCE, mode=enum("cusolverMathMode_t")),
    *setting(
        "cusolverDn?EmulationStrategy", _FP32_EMULATION_SINCE,
        strategy=enum("cudaEmulationStrategy_t"),
    ),
    *setting(
        "cusolverDn?EmulationSpecialValuesSupport", _FP64_EMULATION_SINCE,
        mask=enum("cudaEmulationSpecialValuesSupport_t"),
    ),
    *setting(
        "cusolverDn?FixedPointEmulationMantissaControl", _FP64_EMULATION_SINCE,
        control=enum("cudaEmulationMantissaControl_t"),
    ),
    *setting(
        "cusolverDn?FixedPointEmulationMaxMantissaBitCount", _FP64_EMULATION_SINCE,
        mantissaBitCount=INT,
    ),
    *setting(
        "cusolverDn?FixedPointEmulationMantissaBitOffset", _FP64_EMULATION_SINCE,
        mantissaBitOffset=INT,
    ),

    function("cusolverGetProperty", type=enum("libraryPropertyType"), value=host("int")),
    function("cusolverGetVersion", version=host("int")),

    function("cusolverDnCreateParams", params=receiver(PARAMS)),
    function("cusolverDnDestroyParams", params=PARAMS),
    function(
        "cusolverDnSetAdvOptions",
        params=PARAMS, function=enum("cusolverDnFunction_t"), algo=enum("cusolverAlgMode_t"),
    ),
    *_jacobi_options("syevj", "sort_eig"),
    *_jacobi_options("gesvdj", "sort_svd"),
]
# fmt: on
