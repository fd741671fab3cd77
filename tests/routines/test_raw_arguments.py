"""What gl.raw passes to C, and how it is watched. Python functions stand in for the libraries."""

import ctypes
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from processes import run_script
from wheels import require

import gpulinalg as gl
from gpulinalg._backends import selection
from gpulinalg._bindings.cublas import LIBRARY as CUBLAS
from gpulinalg._bindings.cusolver import LIBRARY as CUSOLVER
from gpulinalg.raw import cublas, cusolver

ROUTINES = {**CUBLAS.routines, **CUSOLVER.routines}
WITH_QUERY = [name for name in ROUTINES if f"{name}_bufferSize" in ROUTINES]


def at(address, dtype, length=1):
    """Return the memory at an address as an array."""
    size = length * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


@pytest.fixture
def stub(monkeypatch):
    """Return a function that replaces a C function. The CPU device's arrays pass for a GPU's."""

    def replace(name, body=lambda c: None):
        """`body` gets the C arguments by name. What it returns goes to the list returned here."""
        routine, seen = ROUTINES[name], []

        def function(*values):
            seen.append(body(SimpleNamespace(**dict(zip(routine.parameters, values, strict=True)))))
            return 0

        kinds = [kind.ctype for kind in routine.parameters.values()]
        c_function = ctypes.CFUNCTYPE(ctypes.c_int, *kinds)(function)
        monkeypatch.setitem(vars(routine), "function", c_function)
        return seen

    for name in ("cublasGetPointerMode", "cublasGetStream", "cusolverDnGetStream"):
        replace(name)
    with gl.device("cpu"):
        backend = selection.current()
        monkeypatch.setattr(backend, "name", "cuda:0")
        monkeypatch.setattr(selection, "opened", {"cpu": backend, "cuda:0": backend})
        monkeypatch.setitem(vars(CUSOLVER), "version", (12, 4, 2))
        yield replace


def call(name, **given):
    """Call a function with 0 for each argument that is not given."""
    function = getattr(cublas if name in CUBLAS.routines else cusolver, name)
    assert given.keys() <= ROUTINES[name].parameters.keys()
    return function(*(given.get(parameter, 0) for parameter in ROUTINES[name].parameters))


def set_device_mode(stub):
    stub("cublasGetPointerMode", lambda c: at(c.mode, "i4").fill(1))


def test_importing_builds_no_prototype():
    result = run_script("""
        import sys, gpulinalg as gl
        print("gpulinalg._bindings.cublas" in sys.modules)
        gl.raw.cublas.cublasDgemm
        print(len(sys.modules["gpulinalg._bindings.cublas"].LIBRARY.routines._built) < 50)
        from gpulinalg.raw.cusolver import *
        print(cusolverDnDDgesv.__name__)
    """)
    assert result.stdout.split() == ["False", "True", "cusolverDnDDgesv"]


@pytest.mark.parametrize(
    ("name", "types", "dtype", "alpha"),
    [
        ("cublasSgemm", {}, "f4", 0.1),
        ("cublasDgemm", {}, "f8", -3),
        ("cublasDgemm", {}, "f8", 1e300),
        ("cublasDgemm", {}, "f8", np.array([2.5], "f4")),
        ("cublasCgemm", {}, "c8", 0.1 - 2j),
        ("cublasZgemm", {}, "c16", 1 - 2j),
        ("cublasZgemm", {}, "c16", 1e300j),
        ("cublasZgemm", {}, "c16", (ctypes.c_double * 2)(1, -2)),
        ("cublasHgemm", {}, "f2", 0.5),
        ("cublasHSHgemvStridedBatched", {}, "f4", 0.5),
        ("cublasAxpyEx", {"alphaType": 4}, "c8", 2j),
        ("cublasGemmEx", {"computeType": 64}, "f2", 2),
        ("cublasGemmEx", {"computeType": 72}, "i4", 2),
        ("cublasGemmEx", {"computeType": 77, "Ctype": 2}, "f4", 2),
        ("cublasGemmEx", {"computeType": 70, "Ctype": 5}, "c16", 2j),
    ],
)
def test_a_scalar_gets_the_routines_type(stub, name, types, dtype, alpha):
    asked = stub("cublasGetPointerMode")
    seen = stub(name, lambda c: (at(c.alpha, dtype)[0], c.alpha % np.dtype(dtype).itemsize))
    call(name, alpha=alpha, **types)
    expected = np.frombuffer(alpha, dtype) if isinstance(alpha, ctypes.Array) else alpha
    assert seen == [(np.array(expected, dtype).item(), 0)]
    assert len(asked) == 1


def test_results_on_the_host(stub):
    seen = stub("cublasZdotc", lambda c: at(c.result, "c16").fill(1j) or c.result % 16)
    room = np.zeros(3)
    for result in (room[:2].view("c16"), room[1:].view("c16"), (ctypes.c_double * 2)()):
        call("cublasZdotc", result=result)
        assert np.frombuffer(result, "c16") == 1j
    assert seen == [0, 0, 0]
    stub("cublasIdamax_64", lambda c: at(c.result, "i8").fill(7))
    for result in (ctypes.c_int64(), np.zeros((), "i8")):
        call("cublasIdamax_64", result=result)
        assert np.frombuffer(result, "i8") == 7


def test_results_on_the_device(stub):
    set_device_mode(stub)
    seen, result = stub("cublasDdot", lambda c: c.result), gl.zeros(())
    call("cublasDdot", result=result)
    assert seen == [result.ptr]
    for bad, words in [
        (np.zeros(()), "on the GPU"),
        (ctypes.c_double(), "on the GPU"),
        (gl.zeros((), "float32"), "writes float64"),
    ]:
        with pytest.raises(gl.ArgumentError, match=words):
            call("cublasDdot", result=bad)


def test_arrays_of_pointers(stub):
    seen = stub("cusolverDnDpotrfBatched", lambda c: at(c.Aarray, "i8", 3).tolist())
    batch = gl.zeros((3, 2, 2))
    addresses = [matrix.ptr for matrix in batch]
    mixed = (batch[0], addresses[1], ctypes.c_void_p(addresses[2]))
    table = gl.asarray(np.array(addresses))
    for given in (batch, batch.mT, list(batch), mixed, table, table.ptr):
        call("cusolverDnDpotrfBatched", Aarray=given, batchSize=3)
    assert seen == [addresses] * 6


@pytest.mark.parametrize(("stream", "expected"), [(0, ["run"]), (64, ["upload", "run", "work"])])
def test_a_table_outlives_the_work_on_another_stream(stub, monkeypatch, stream, expected):
    backend, events = selection.current(), stub("cublasDgetrfBatched", lambda c: "run")
    stub("cublasGetStream", lambda c: at(c.streamId, "i8").fill(stream))
    monkeypatch.setattr(backend.thread.queue, "synchronize", lambda: events.append("upload"))
    monkeypatch.setitem(vars(backend), "synchronize", lambda: events.append("work"))
    call("cublasDgetrfBatched", A=gl.zeros((3, 2, 2)), batchSize=3)
    assert events == expected


def test_host_arrays(stub):
    seen = stub(
        "cublasSgemmGroupedBatched",
        lambda c: [*at(c.m_array, "i4", 2), *at(c.alpha_array, "f4", 2), *at(c.transa_array, "i4")],
    )
    sizes, flags = np.array([3, 4]), [cublas.CUBLAS_OP_T] * 2
    given = {"m_array": sizes, "alpha_array": (1, 0.5), "transa_array": flags}
    call("cublasSgemmGroupedBatched", **given, group_count=2)
    assert seen == [[3, 4, 1, 0.5, 1]]
    stub("cublasGetVector", lambda c: at(c.y, "i8", 2).fill(5))
    call("cublasGetVector", y=sizes)
    assert sizes.tolist() == [5, 5]


def test_opaque_types_letters_and_reals(stub):
    stub("cusolverDnCreateSyevjInfo", lambda c: at(c.info, "i8").fill(4096))
    seen, info = stub("cusolverDnXsyevjSetTolerance", vars), ctypes.c_void_p()
    cusolver.cusolverDnCreateSyevjInfo(info)
    cusolver.cusolverDnXsyevjSetTolerance(info, 1e-7)
    assert seen == [{"info": 4096, "tolerance": 1e-7}]
    seen = stub("cusolverDnSgesvd", lambda c: (c.jobu, c.jobvt))
    call("cusolverDnSgesvd", jobu="A", jobvt=ord("N"))
    assert seen == [(ord("A"), ord("N"))]
    seen = stub("cusolverDnXsyevdx", lambda c: (c.vl, at(c.vu, "f4")[0]))
    call("cusolverDnXsyevdx", vl=None, vu=2, dataTypeW=cusolver.CUDA_R_32F)
    assert seen == [(None, 2)]


def test_strings_and_callbacks(stub):
    seen = stub("cublasLoggerConfigure", lambda c: c.logFileName)
    for name in ("log", b"log", Path("log"), None):
        call("cublasLoggerConfigure", logFileName=name)
    assert seen == [b"log"] * 3 + [None]
    addresses, messages = stub("cublasSetLoggerCallback", lambda c: c.userCallback), []
    cublas.cublasSetLoggerCallback(messages.append)
    ctypes.CFUNCTYPE(None, ctypes.c_char_p)(addresses[0])(b"later")
    assert messages == [b"later"]


def test_functions_that_return_no_status():
    require(lambda: CUBLAS.dll, "cuBLAS")
    assert cublas.cublasGetStatusName(7) == "CUBLAS_STATUS_INVALID_VALUE"
    assert cublas.cublasGetCudartVersion() >= 12000


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        ("cublasHgemm", lambda: {"alpha": 1e5}, "too large for float16"),
        ("cublasSgemm", lambda: {"alpha": 1e300}, "too large for float32"),
        ("cublasSgemm", lambda: {"alpha": ctypes.c_int(1)}, "c_int, which is not a float32"),
        ("cublasDgemm", lambda: {"alpha": ctypes.c_float(1)}, "holds 4 bytes, but a float64"),
        ("cublasDgemm", lambda: {"alpha": 1j}, "must be real"),
        ("cublasDgemm", lambda: {"alpha": 2**40}, "a number or an address"),
        ("cublasDgemm", lambda: {"alpha": None}, "null pointer"),
        ("cublasDgemm", lambda: {"alpha": np.ones(2)}, "has 2 elements"),
        ("cublasDgemm", lambda: {"alpha": gl.ones(1)}, "expects alpha on the host"),
        ("cublasGemmEx", lambda: {"alpha": 0.5, "computeType": 72}, "not an integer"),
        ("cublasScalEx", lambda: {"alpha": 1, "alphaType": 14}, "pass the bits"),
        ("cublasDrotm", lambda: {"param": [1, 2]}, "the routine uses 5"),
        ("cublasDdot", lambda: {"result": 0.0}, "not a place for a result"),
        ("cublasDdot", lambda: {"result": ctypes.c_float()}, "holds 4 bytes, but needs 8"),
        ("cublasSdot", lambda: {"result": ctypes.c_double()}, "not a float32"),
        ("cublasDdot", lambda: {"result": np.zeros(1, "f4")}, "writes float64"),
        ("cublasDdot", lambda: {"result": np.broadcast_to(0.0, 1)}, "read-only"),
        ("cublasDdot", lambda: {"result": gl.zeros(1)}, "expects result on the host"),
        ("cublasSetMatrix", lambda: {"A": np.ones((4, 4))[::2]}, "not a contiguous"),
        ("cublasDgetrsBatched", lambda: {"info": gl.zeros(1, "int32")}, "must lie on the host"),
        ("cublasDgetrfBatched", lambda: {"A": [gl.ones(1)], "batchSize": 2}, "the batch has 2"),
        ("cublasDgetrfBatched", lambda: {"A": [np.ones(1)]}, "not on the GPU"),
        ("cublasDgetrfBatched", lambda: {"A": gl.ones((2, 2, 2), order="F")}, "first axis"),
        ("cublasDgemmGroupedBatched", lambda: {"m_array": [2**31]}, "Use cublasDgemmGrouped"),
        ("cublasDgemmGroupedBatched", lambda: {"m_array": [], "group_count": 1}, "uses 1"),
        (
            "cublasDgemmGroupedBatched",
            lambda: {"Aarray": [4096], "group_count": 1, "group_size": [2]},
            "the batch has 2",
        ),
        ("cublasLoggerConfigure", lambda: {"logFileName": "a\0b"}, "not a C string"),
        ("cublasCreate", lambda: {"handle": ctypes.c_int()}, "receives a pointer"),
        ("cusolverDnSsyevdx", lambda: {"vu": 1e300}, "too large for float32"),
        ("cusolverDnDSgesv_bufferSize", lambda: {"lwork_bytes": ctypes.c_int()}, "needs 8"),
    ],
)
def test_a_bad_argument_is_refused(stub, name, given, words):
    seen = stub(name)
    with pytest.raises((gl.ArgumentError, gl.DTypeError), match=words):
        call(name, **given())
    assert not seen


@pytest.mark.parametrize(
    ("name", "waits"),
    [("cublasDgetrsBatched", 2), ("cublasDaxpy", 2), ("cusolverDnDpotrf_bufferSize", 0)],
)
def test_the_profile_waits_for_whatever_queues_work(stub, monkeypatch, name, waits):
    stub(name)
    monkeypatch.setattr(selection, "synchronize_all", lambda: waited.append(1))
    waited = []
    with gl.profile() as profile:
        call(name, n=5)
    assert [(x.name, x.arguments["n"]) for x in profile.calls] == [(name, 5)]
    assert len(waited) == waits


@pytest.mark.parametrize("name", [x for x in WITH_QUERY if x[len("cusolverDn")] in "DXI"])
def test_debug_checks_every_workspace(stub, name):
    def answer(c):
        for parameter, address in vars(c).items():
            if parameter.lower() in ("lwork", "lwork_bytes", "workspaceinbytesondevice"):
                at(address, "i4").fill(80)

    stub(f"{name}_bufferSize", answer)
    seen = stub(name)
    buffer, kind = next(x for x in ROUTINES[name].parameters.items() if x[1].sized_by)
    dtype = "uint8" if kind.target == "void" else "float64"
    has_size = kind.sized_by in ROUTINES[name].parameters

    def run(length, claimed):
        call(
            name,
            **{buffer: gl.empty(length, dtype)},
            **{kind.sized_by: claimed} if has_size else {},
        )

    with gl.debug():
        run(80, 80)
        for length, claimed in [(79, 80), (79, 79), (80, 79)][: 3 if has_size else 1]:
            with pytest.raises(gl.DeviceError, match=f"{name} .* short workspace: .*79"):
                run(length, claimed)
    assert len(seen) == 1


def test_declare():
    require(lambda: CUBLAS.dll, "cuBLAS")
    types = cublas.libraryPropertyType, ctypes.POINTER(ctypes.c_int)
    get, major = gl.raw.declare("cublas", "cublasGetProperty", *types), ctypes.c_int()
    get(cublas.MAJOR_VERSION, major)
    assert major.value == CUBLAS.version[0]
    with pytest.raises(gl.LibraryError, match=r"cublasGetProperty returned .*INVALID_VALUE"):
        get(99, major)
    with pytest.raises(gl.ArgumentError, match="arg1=4294967296 does not fit"):
        get(2**32, major)
    with pytest.raises(gl.DeviceError, match=r"has no cublasNovelty.* misspelled"):
        gl.raw.declare("cublas", "cublasNovelty")()
    assert "cublasNovelty" not in dir(cublas)
    assert gl.raw.declare("cublas", "cublasDgemm").__doc__ == "cublasDgemm_v2()"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (("cufft", "cufftPlan1d"), "Use 'cublas' or 'cusolver'"),
        (("cusolver", "cublasDgemm"), "not the name of a cuSOLVER function"),
        (("cublas", None), "name=None"),
        (("cublas", "cublasNew", ctypes.c_int, int), "arg2 has the type int"),
        (("cublas", "cublasNew", [ctypes.c_int]), "arg1 has the type <list>"),
    ],
)
def test_a_bad_declaration_is_refused(given, words):
    with pytest.raises(gl.ArgumentError, match=words):
        gl.raw.declare(*given)
