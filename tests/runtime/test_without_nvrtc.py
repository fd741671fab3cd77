"""With no NVRTC, the vendor's routines run, and the host does the element-wise jobs."""

import ctypes
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from operations import SIZES, all_but
from processes import run_script

import gpulinalg as gl
from gpulinalg._array.array import wrap

NO_NVRTC = """
    import sys
    sys.modules["cuda.bindings.nvrtc"] = None
"""


@given(data=st.data(), shape=st.lists(st.integers(1, 5), max_size=4))
def test_a_host_copy_moves_a_views_elements_and_no_others(data, shape):
    pytest.importorskip("cuda.bindings")
    from gpulinalg._backends.cuda import host_fallback

    def send(stream, device, host, runs, to_device):
        assert runs.nbytes <= runs.pitch
        for at in range(runs.number):
            ends = device + at * runs.pitch, host + at * runs.nbytes
            ctypes.memmove(*(ends if to_device else ends[::-1]), runs.nbytes)

    key = tuple(data.draw(st.slices(length)) for length in shape)
    axes = data.draw(st.permutations(range(len(shape))))
    values = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    whole = gl.asarray(values, device="cpu")
    view, part = whole[key]._view.permuted(axes), values[(*key, ...)].transpose(axes)
    if not part.size:
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host_fallback, "send", send)
        doubled = view.window((2, *view.shape), (0, *view.strides))
        copy = host_fallback.HostCopy(doubled, view.backend)
        copy.move(None, to_device=False)
        assert np.array_equal(wrap(copy.view).get(), [part, part])
        wrap(copy.view)[0] *= -1
        copy.move(None, to_device=True)
    part *= -1
    assert np.array_equal(whole.get(), values)


@pytest.mark.gpu
@pytest.mark.parametrize("n", SIZES)
def test_every_operation_runs_with_one_warning(n):
    script = f"""
    import json, gpulinalg as gl
    from concurrent.futures import ThreadPoolExecutor
    from operations import operands, outcomes
    def sweep(dtype):
        a, b = operands({n}, dtype)
        with gl.stream(gl.Stream()):
            return outcomes(a, b, (gl.asarray(a), gl.asarray(b[::-1])[::-1]))
    with ThreadPoolExecutor(2) as threads:
        print(json.dumps(list(threads.map(sweep, (float, complex)))))
    """
    result = run_script(NO_NVRTC + script, PYTHONWARNINGS="always")
    assert result.stderr.count("Warning") == 1, result.stderr
    assert "NVRTC did not load" in result.stderr
    assert [all_but(found, "right") for found in json.loads(result.stdout)] == [{}, {}]


@pytest.mark.gpu
def test_generated_cases_conform():
    script = """
    import numpy as np, scipy.sparse, gpulinalg as gl
    for routine in ("gemm", "trtri", "trsm", "gram", "cholesky", "eigh", "solve", "ztrtri"):
        report = gl.conformance.check(routine, max_examples=20, dtypes="complex128")
        assert report.passed, report
    a = scipy.sparse.diags_array(np.arange(1.0, 41))
    assert abs(gl.lobpcg(a, np.ones((40, 1)), largest=True).eigenvalues[0] - 40) < 1e-9
    """
    result = run_script(NO_NVRTC + script, PYTHONWARNINGS=None)
    assert result.returncode == 0, result.stderr
