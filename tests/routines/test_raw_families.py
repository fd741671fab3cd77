"""Every raw family that queues work, called once on a GPU with a checked result."""

import ctypes
import re
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from numpy import tril, triu
from numpy.linalg import eigvalsh, inv, svdvals
from scipy.linalg import lapack

import gpulinalg as gl
from gpulinalg._bindings.cublas import LIBRARY as CUBLAS
from gpulinalg._bindings.cusolver import LIBRARY as CUSOLVER
from gpulinalg._routines import FAMILIES
from gpulinalg._routines.family import Blas
from gpulinalg._routines.parameters import Buffer, Flag
from gpulinalg.raw import cublas, cusolver

ROUTINES = {**CUBLAS.routines, **CUSOLVER.routines}
N, BATCH, ALPHA, BETA = 8, 2, 2, 3
EYE = np.eye(N)
ELEMENTS = {
    "__half": "f2",
    "float": "f4",
    "double": "f8",
    "cuComplex": "c8",
    "cuDoubleComplex": "c16",
    "int": "i4",
    "cusolver_int_t": "i4",
    "int64_t": "i8",
    "size_t": "u8",
}
DATA_TYPES = {"f4": "CUDA_R_32F", "f8": "CUDA_R_64F", "c8": "CUDA_C_32F", "c16": "CUDA_C_64F"}
# The arguments that a case does not give, by the parameter's name or else by its C type.
DEFAULTS = {
    **dict.fromkeys(["m", "n", "k", "M", "N", "rows", "cols", "rank"], N),
    **dict.fromkeys(["batchCount", "batchSize", "group_count"], BATCH),
    **dict.fromkeys(["nrhs", "incx", "incy", "group_size", "il", "iu"], 1),
    "alpha": ALPHA,
    "beta": BETA,
    "elemSize": 8,
    "econ": 0,
    "vl": 0,
    "stream": None,
    "signed char": "A",
    "cublasOperation_t": cublas.CUBLAS_OP_N,
    "cublasFillMode_t": cublas.CUBLAS_FILL_MODE_LOWER,
    "cublasSideMode_t": cublas.CUBLAS_SIDE_LEFT,
    "cublasDiagType_t": cublas.CUBLAS_DIAG_NON_UNIT,
    "cublasComputeType_t": cublas.CUBLAS_COMPUTE_64F,
    "cublasGemmAlgo_t": cublas.CUBLAS_GEMM_DEFAULT,
    "cusolverEigMode_t": cusolver.CUSOLVER_EIG_MODE_VECTOR,
    "cusolverEigType_t": cusolver.CUSOLVER_EIG_TYPE_1,
    "cusolverEigRange_t": cusolver.CUSOLVER_EIG_RANGE_V,
    "cusolverEigComp_t": cusolver.CUSOLVER_EIG_COMP_I,
    "cusolverDirectMode_t": cusolver.CUBLAS_DIRECT_FORWARD,
    "cusolverStorevMode_t": cusolver.CUBLAS_STOREV_COLUMNWISE,
}
# The functions that create and destroy each opaque type, with {} for the verb.
OPAQUE = {
    "cusolverDnParams_t": "cusolverDn{}Params",
    "syevjInfo_t": "cusolverDn{}SyevjInfo",
    "gesvdjInfo_t": "cusolverDn{}GesvdjInfo",
    "cusolverDnIRSParams_t": "cusolverDnIRSParams{}",
    "cusolverDnIRSInfos_t": "cusolverDnIRSInfos{}",
}


def adjoint(x):
    return x.conj().mT


def hermitian(x):
    return tril(x) + adjoint(tril(x, -1))


def function_of(name):
    """Return the raw function and a handle for it, or skip if the library is too old."""
    library = ROUTINES[name].library
    if library.version < ROUTINES[name].since:
        pytest.skip(f"{library.title} {library.version} has no {name}")
    return getattr(getattr(gl.raw, library.name), name), getattr(gl.raw, f"{library.name}_handle")()


def new_opaque(spelling, cleanup):
    value = ctypes.c_void_p()
    getattr(cusolver, OPAQUE[spelling].format("Create"))(value)
    cleanup.callback(getattr(cusolver, OPAQUE[spelling].format("Destroy")), value)
    if spelling == "cusolverDnIRSParams_t":
        precisions = cusolver.CUSOLVER_R_64F, cusolver.CUSOLVER_R_32F
        cusolver.cusolverDnIRSParamsSetSolverPrecisions(value, *precisions)
        method = cusolver.CUSOLVER_IRS_REFINE_CLASSICAL
        cusolver.cusolverDnIRSParamsSetRefinementSolver(value, method)
    return value


def new_data(rng, routine, name, dtype):
    """Make a vector, or a matrix so dominated by its diagonal that it needs no pivoting."""
    names = list(routine.parameters)
    batch = (BATCH,) * ("Batched" in routine.name and routine.parameters[name].role != "host")
    if dtype.kind in "iu":
        is_pivots = routine.parameters[name].is_const
        return np.zeros((*batch, N), dtype) + is_pivots * np.arange(1, N + 1, dtype=dtype)
    following = "".join(names[names.index(name) + 1 :][:1])
    is_matrix = following.startswith("ld") or name.removesuffix("array") in ("A", "B", "C")
    real, imaginary = rng.uniform(-1, 1, (2, *batch, *[N] * (1 + is_matrix)))
    data = real + 1j * imaginary * (1 - is_matrix * EYE if is_matrix else 1)
    data = data if dtype.kind == "c" else real
    if is_matrix:
        data = data + 2 * N * EYE
        data = hermitian(data) if routine.library is CUSOLVER and "uplo" in names else data
    return data.astype(dtype)


class DeviceCopy:
    """A host array on the device, with each matrix column-major and halves as bytes."""

    def __init__(self, host, is_batch):
        self.dtype, self.has_columns = host.dtype, host.ndim - is_batch == 2
        stored = np.ascontiguousarray(host.mT if self.has_columns else host)
        self.array = gl.asarray(stored.view("u1") if host.dtype == "f2" else stored)

    def get(self):
        stored = self.array.get().view(self.dtype)
        return stored.mT if self.has_columns else stored


def call(rng, name, dtype="f8", **given):
    """Call a routine, and return its arguments before and after, with d_A, dA and Aarray as A."""
    routine, (function, handle) = ROUTINES[name], function_of(name)
    passed, before, copies, sizes = {"handle": handle}, {}, {}, {}
    with ExitStack() as cleanup:
        for parameter, kind in routine.parameters.items():
            key = re.sub("^d_|^d(?=[ABX]$)|_?array$", "", parameter)
            c_name = re.sub(r"const|\*", "", kind.spelling).strip()
            element = np.dtype(ELEMENTS.get(c_name, dtype))
            known = DEFAULTS | {"cudaDataType": getattr(cublas, DATA_TYPES[dtype])} | given
            value = known.get(key, known.get(c_name, known.get(c_name.removesuffix("_t"))))
            if kind.sized_by:
                sizes[kind.sized_by] = parameter, kind, "u1" if c_name == "void" else element
            if kind.sized_by or parameter in sizes or parameter in passed:
                continue
            if c_name in OPAQUE:
                value = new_opaque(c_name, cleanup)
            elif parameter.endswith(("_array", "group_size")):
                value = [N if key.startswith("ld") else value] * BATCH
            elif key.startswith("ld"):
                value = N
            elif key.startswith("stride"):
                value = list(before.values())[-1][0].size
            elif kind.role in ("device", "table", "host", "result"):
                value = new_data(rng, routine, parameter, element) if value is None else value
                value = np.array(value, element, order="F")
                before[key] = value.copy()
                if kind.role in ("device", "table"):
                    copies[key] = DeviceCopy(value, "Batched" in name)
                    value = copies[key].array
                    value = list(value) if kind.role == "table" and element == "f2" else value
            passed[parameter] = value
        if sizes:
            allocate_workspaces(routine, passed, sizes)
        gl.synchronize()
        function(*(passed[parameter] for parameter in routine.parameters))
        gl.synchronize()
    after = passed | {key: copy.get() for key, copy in copies.items()}
    for key in before:
        assert "info" not in key.lower() or not after[key].any(), f"{key} is {after[key]}"
    return SimpleNamespace(**passed | before), SimpleNamespace(**after)


def allocate_workspaces(routine, passed, sizes):
    query, renamed = f"{routine.name}_bufferSize", routine.declaration.query.renamed
    places = {x: ctypes.c_size_t() if "ytes" in x else ctypes.c_int() for x in sizes}
    known = {renamed.get(name, name): value for name, value in (passed | places).items()}
    getattr(cusolver, query)(*(known.get(name) for name in ROUTINES[query].parameters))
    for size, (name, kind, element) in sizes.items():
        passed[size] = places[size].value
        passed[name] = (np if kind.role == "host" else gl).zeros(max(passed[size], 1), element)


def assert_close(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    tolerance = {"float16": 1e-2, "float32": 1e-4}.get(found.real.dtype.name, 1e-9)
    np.testing.assert_allclose(found, expected, 0, tolerance * np.abs(expected).max())


# A judge takes the arguments before (i) and after (o), and returns what it found and expected.


def flat(*arrays):
    return np.concatenate([np.ravel(x) for x in arrays])


def unit_lower(a):
    return tril(a, -1) + EYE


def from_lu(a):
    return unit_lower(a) @ triu(a)


def from_cholesky(a):
    return tril(a) @ adjoint(tril(a))


def from_ldl(a):
    return unit_lower(a) @ (a * EYE) @ adjoint(unit_lower(a))


def tridiagonal(d, e):
    return np.diag(d) + np.diag(e[: N - 1], 1) + np.diag(e[: N - 1], -1)


def gemm(i, o):
    return o.C, ALPHA * i.A @ i.B + BETA * i.C


def gemv(i, o):
    return o.y, ALPHA * (i.A @ i.x[..., None])[..., 0] + BETA * i.y


def updates(output, term, beta=BETA):
    """Judge an update of a lower triangle."""
    return lambda i, o: (tril(vars(o)[output]), tril(ALPHA * term(i) + beta * vars(i)[output]))


def factors(product):
    return lambda i, o: (product(o.A), i.A)


def solves(product, x="B", b="B"):
    return lambda i, o: (product(i.A) @ vars(o)[x][..., :1], vars(i)[b][..., :1])


def inverts(product):
    return lambda i, o: (tril(o.A), tril(inv(product(i.A))))


def qr(i, o):
    return triu(o.A).mT @ triu(o.A), i.A.mT @ i.A


def eigh(i, o):
    b = vars(i).get("B", EYE)
    return flat(o.A.mT @ i.A @ o.A, o.A.mT @ b @ o.A), flat(o.W[..., None] * EYE, 0 * o.A + EYE)


def some_eigenvalues(i, o):
    values = scipy.linalg.eigvalsh(i.A, vars(i).get("B"))
    return o.W[: vars(o).get("meig", vars(o).get("meig64"))[0]], values[values <= i.vu]


def svd(i, o):
    right = o.VT if "VT" in vars(o) else o.V.mT
    return flat(o.U * o.S[..., None, :] @ right, o.S), flat(i.A, svdvals(i.A))


def rot(i, o):
    return flat(o.x, o.y), flat(i.c * i.x + i.s * i.y, i.c * i.y - np.conj(i.s) * i.x)


def rotm(i, o):
    return flat(o.x, o.y), flat(i.x + 3 * i.y, 2 * i.x + 4 * i.y)


G = np.random.default_rng(0).uniform(-1, 1, (N, N))
Z = G + 1j * G[::-1]
QR, TAU = lapack.dgeqrf(G)[:2]
Q, V = lapack.dorgqr(QR, TAU)[0], unit_lower(QR)
REDUCED, D, E, REDUCED_TAU, _ = lapack.dsytrd(hermitian(G), lower=1)
T = tridiagonal(D, E)
PACKED = G.T[np.triu_indices(N)]
SYRK, HERK = updates("C", lambda i: i.A @ i.A.T), updates("C", lambda i: i.A @ adjoint(i.A))
COMPLEX, SINGLE_COMPLEX = {"dtype": "c16"}, {"dtype": "c8"}
REFLECTORS, REDUCTION = {"A": QR, "tau": TAU}, {"A": REDUCED, "tau": REDUCED_TAU}

# The routines, their judge, and the arguments that differ from the defaults.
# fmt: off
CUBLAS_CASES = [
    ("SetVector", lambda i, o: (o.devicePtr, i.x)),
    ("GetVector CopyEx", lambda i, o: (o.y, i.x)),
    ("SetVectorAsync", lambda i, o: (o.devicePtr, i.hostPtr)),
    ("GetVectorAsync", lambda i, o: (o.hostPtr, i.devicePtr)),
    ("SetMatrix GetMatrix SetMatrixAsync GetMatrixAsync", lambda i, o: (o.B, i.A)),
    ("Idamin IaminEx", lambda i, o: (o.result[0], np.abs(i.x).argmin() + 1)),
    ("IamaxEx", lambda i, o: (o.result[0], np.abs(i.x).argmax() + 1)),
    ("Nrm2Ex", lambda i, o: (o.result[0], np.linalg.norm(i.x))),
    ("AsumEx", lambda i, o: (o.result[0], np.abs(i.x).sum())),
    ("DotEx", lambda i, o: (o.result[0], i.x @ i.y)),
    ("DotcEx", lambda i, o: (o.result[0], np.vdot(i.x, i.y)), COMPLEX),
    ("SwapEx", lambda i, o: (flat(o.x, o.y), flat(i.y, i.x))),
    ("ScalEx", lambda i, o: (o.x, ALPHA * i.x)),
    ("AxpyEx", lambda i, o: (o.y, ALPHA * i.x + i.y)),
    ("RotEx", rot, {"c": 0.6, "s": 0.8}),
    ("Zrot", rot, {"c": 0.6, "s": 0.8j}),
    ("Drotg RotgEx", lambda i, o: (flat(o.a, o.c[0], o.s[0]), [5, 0.6, 0.8]), {"a": 3, "b": 4}),
    ("Drotm RotmEx", rotm, {"param": [-1, 1, 2, 3, 4]}),
    (
        "Drotmg RotmgEx", lambda i, o: (o.param[[0, 2, 3]], [0, -0.5, 0.125]),
        {"d1": 4, "d2": 1, "x1": 2, "y1": 1},
    ),
    ("Zsymv", lambda i, o: (o.y, ALPHA * (tril(i.A) + tril(i.A, -1).T) @ i.x + BETA * i.y)),
    ("Zsyr", updates("A", lambda i: np.outer(i.x, i.x), 1)),
    ("Zsyr2", updates("A", lambda i: np.outer(i.x, i.y) + np.outer(i.y, i.x), 1)),
    ("DgemvBatched DgemvStridedBatched", gemv),
    ("Hgemm HgemmStridedBatched HgemmBatched Zgemm3m DgemmBatched DgemmGroupedBatched", gemm),
    ("GemmEx GemmBatchedEx GemmStridedBatchedEx GemmGroupedBatchedEx", gemm),
    ("SgemmEx", gemm, {"dtype": "f4"}),
    ("Cgemm3mEx Cgemm3mBatched Cgemm3mStridedBatched", gemm, SINGLE_COMPLEX),
    ("Dsyrkx", SYRK, {"A": G, "B": G}),
    ("Zherkx", HERK, {"A": Z, "B": Z}),
    ("CsyrkEx Csyrk3mEx", SYRK, SINGLE_COMPLEX),
    ("CherkEx Cherk3mEx", HERK, SINGLE_COMPLEX),
    ("Dtpttr", lambda i, o: (tril(o.A), tril(G)), {"AP": PACKED}),
    ("Dtrttp", lambda i, o: (o.AP, PACKED), {"A": G, "AP": 0 * PACKED}),
    ("DtrsmBatched", lambda i, o: (tril(i.A) @ o.B, ALPHA * i.B)),
    ("DgetrfBatched", factors(from_lu)),
    ("DgetrsBatched", solves(from_lu)),
    ("DgetriBatched", lambda i, o: (o.C, inv(from_lu(i.A)))),
    ("DmatinvBatched", lambda i, o: (o.Ainv, inv(i.A))),
    ("DgeqrfBatched", qr),
    ("DgelsBatched", solves(np.asarray, "C", "C")),
]
CUSOLVER_CASES = [
    ("Dpotrf DpotrfBatched Xpotrf", factors(from_cholesky)),
    ("Dpotrs DpotrsBatched Xpotrs", solves(from_cholesky)),
    ("Dpotri", inverts(from_cholesky)),
    ("Xtrtri", inverts(tril)),
    ("Dlauum", lambda i, o: (tril(o.A), tril(tril(i.A).T @ tril(i.A)))),
    ("Dgetrf Xgetrf", factors(from_lu)),
    ("Dgetrs Xgetrs", solves(from_lu)),
    (
        "Dlaswp", lambda i, o: (o.A, i.A[[1, 0, *range(2, N)]]),
        {"k1": 1, "k2": N, "devIpiv": [2, *range(2, N + 1)]},
    ),
    ("Dsytrf Xsytrf", factors(from_ldl)),
    ("Xhetrf", factors(from_ldl), COMPLEX),
    ("Xsytrs", solves(from_ldl)),
    ("Xhetrs", solves(from_ldl), COMPLEX),
    ("Dsytri", lambda i, o: (o.A, i.A)),  # It does nothing, as defects.py says.
    ("DSgesv DSgels IRSXgesv IRSXgels", solves(np.asarray, "X")),
    ("Dgeqrf Xgeqrf", qr),
    ("Dorgqr Dorgbr", lambda i, o: (o.A, Q), REFLECTORS),
    ("Dormqr", lambda i, o: (o.C, Q @ i.C), REFLECTORS),
    ("Xlarft", lambda i, o: (EYE - V @ triu(o.T) @ V.T, Q), {"V": V, "tau": TAU, "T": 0 * EYE}),
    ("Dsytrd", lambda i, o: (eigvalsh(tridiagonal(o.d, o.e)), eigvalsh(i.A))),
    ("Dorgtr", lambda i, o: (o.A @ T @ o.A.T, hermitian(G)), REDUCTION),
    ("Dormtr", lambda i, o: (o.C @ T @ o.C.T, hermitian(G)), REDUCTION | {"C": EYE}),
    ("Xstedc", lambda i, o: (o.Z * o.D @ o.Z.T, tridiagonal(i.D, i.E))),
    ("Dsyevd Dsyevj DsyevjBatched Xsyevd XsyevBatched", eigh),
    ("Dsygvd Dsygvj Xsygvd XsygvStridedBatched", eigh),
    ("Dsyevdx Xsyevdx", some_eigenvalues, {"vu": 2.0 * N}),
    ("Dsygvdx Xsygvdx", some_eigenvalues, {"vu": 1.0}),
    (
        "Xgeev", lambda i, o: (o.VR * o.W @ inv(o.VR), i.A),
        COMPLEX | {"jobvl": cusolver.CUSOLVER_EIG_MODE_NOVECTOR},
    ),
    ("Dgebrd", lambda i, o: (svdvals(triu(tridiagonal(o.D, o.E))), svdvals(i.A))),
    ("Dgesvd Dgesvdj DgesvdjBatched DgesvdaStridedBatched Xgesvd Xgesvdp", svd),
    (
        "Xgesvdr", lambda i, o: (o.Srand[:2], [4, 2]),
        {"jobu": "S", "jobv": "S", "k": 2, "p": 2, "niters": 2, "A": Q * [4, 2, *[0.01] * (N - 2)]},
    ),
    (
        "Xpolar", lambda i, o: (o.A, scipy.linalg.polar(G)[0]),
        {"uplo": cusolver.CUBLAS_FILL_MODE_FULL, "A": G, "A_nrmF": [0], "rcond": [0]},
    ),
]
# fmt: on
CASES = {
    prefix + name: (judge, dict(*given))
    for prefix, cases in (("cublas", CUBLAS_CASES), ("cusolverDn", CUSOLVER_CASES))
    for names, judge, *given in cases
    for name in names.split()
}
# The other families of the table, each in float64 or else in complex128.
TABLE = {
    routine.vendor_name: routine
    for family in FAMILIES
    if isinstance(family, Blas)
    for routine in [next(x for x in family.routines.values() if x.dtype.char in "dD")]
    if routine.vendor_name not in CASES
}


def test_every_family_that_queues_work_has_a_case():
    called = {id(ROUTINES[name].declaration) for name in [*CASES, *TABLE]}
    missing = [
        x.name for x in ROUTINES.values() if x.queues_work and id(x.declaration) not in called
    ]
    assert missing == []


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_family(rng, name):
    judge, given = CASES[name]
    assert_close(*judge(*call(rng, name, **given)))


@pytest.mark.gpu
@pytest.mark.parametrize("name", TABLE)
def test_family_of_the_table_against_the_cpu(rng, name):
    routine, (function, handle) = TABLE[name], function_of(name)
    numbers = {"alpha": ALPHA, "beta": BETA, "c": 0.6, "s": 0.8, "k": 3, "kl": 1, "ku": 2}
    numbers |= {"batch_count": BATCH, "incx": 1, "incy": 2}
    on_host, on_gpu = {}, {}
    for key, kind in routine.family.parameters.items():
        if isinstance(kind, Flag):
            on_host[key] = "N" if "N" in kind.letters else "L"
            on_gpu[key] = DEFAULTS[kind.enum]
        elif isinstance(kind, Buffer):
            on_host[key] = rng.uniform(1, 2, 2 * BATCH * N * N).view(routine.dtype)
            on_gpu[key] = gl.asarray(on_host[key])
        else:
            on_host[key] = on_gpu[key] = numbers.get(key, N * N if "stride" in key else N)
    result = np.zeros((), ELEMENTS[list(ROUTINES[name].parameters.values())[-1].target])
    last = [result] if routine.family.returns else [on_gpu["b"], N] if "trmm" in name else []
    function(handle, *on_gpu.values(), *last)
    with gl.device("cpu"):
        returned = getattr(gl.blas, routine.name)(*on_host.values())
    assert_close(result, returned or 0)
    for key in routine.family.buffers:
        assert_close(on_gpu[key].get(), on_host[key])
