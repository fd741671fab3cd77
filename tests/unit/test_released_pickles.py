"""What release 0.1.0 pickled still loads, though the modules that it names have moved."""

import pickle

import numpy as np
import pytest
from processes import ROOT, run_script

import gpulinalg as gl
from gpulinalg import conformance

PICKLES = ROOT / "tests" / "data" / "pickles-0.1.0.pickle"
A = np.array([[4.0, 1], [1, 3]])


@pytest.fixture(scope="module")
def stored():
    return pickle.loads(PICKLES.read_bytes())


def test_they_load_before_anything_is_imported():
    result = run_script(f"import pickle; pickle.load(open({str(PICKLES)!r}, 'rb'))")
    assert result.returncode == 0, result.stderr


def test_errors(stored):
    errors = {type(error): error for error in stored["errors"]}
    assert len(errors) == 9
    assert errors[gl.ArgumentError].argument == "b"
    assert errors[gl.SingularMatrixError].index == 0
    assert errors[gl.LibraryError].status == 7
    assert errors[gl.DeviceError].cure == "cure"


def test_results(stored):
    eigh, qr, svd, lobpcg = stored["results"]
    assert np.allclose(eigh.eigenvalues, np.linalg.eigvalsh(A))
    assert np.allclose((qr.Q @ qr.R).get(), A)
    assert np.allclose(svd.U * svd.S @ svd.Vh, A)
    assert np.allclose(lobpcg.eigenvalues, 12)
    assert stored["memory"].total > 0
    assert [(call.routine, len(call.copies)) for call in stored["calls"]] == [("dgemm", 2)]


def test_reports_and_their_cases(stored):
    assert stored["passed"].passed
    for failure in (stored["loaded"], *(stored[x].failure for x in ("failed", "ours", "found"))):
        assert conformance.replay(failure.case).passed
        assert not conformance.replay(failure.case, np.negative).passed


def test_functions_and_enums(stored):
    assert stored["names"] == [
        *(gl.gemm, gl.qr, gl.capture, gl.resident, gl.debug, gl.profile, gl.asarray, gl.lobpcg),
        *(gl.synchronize, gl.blas.dgemm, gl.lapack.zpotrf, gl.raw.cublas_handle),
        *(conformance.check, conformance.load, conformance.routines),
        conformance.find_implementation,
        gl.raw.cublas.CUBLAS_OP_T,
        gl.raw.cublas.CUBLAS_STATUS_SUCCESS,
        gl.raw.cusolver.CUSOLVER_EIG_MODE_VECTOR,
    ]
