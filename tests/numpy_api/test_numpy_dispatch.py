"""What the table holds, and what happens to the functions and options that it lacks."""

import inspect
import re
import subprocess
import sys

import numpy as np
import pytest
from processes import ROOT

import gpulinalg as gl
from gpulinalg._numpy import table

TABLE = {**table.SERVED, **table.SERVED_WITH_LIKE}


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("numpy.sort", np.sort),
        ("numpy.median", np.median),
        ("numpy.fft.fft", np.fft.fft),
        ("numpy.array_equal", lambda x: np.array_equal(x, x)),
        ("numpy.linalg.cross", lambda x: np.linalg.cross(x, x)),
        ("numpy.tri", lambda x: np.tri(3, like=x)),
    ],
)
def test_any_other_function_says_that_we_lack_it(name, call):
    with gl.profile() as profile, pytest.raises(gl.DTypeError) as caught:
        call(gl.ones(3))
    assert all(word in str(caught.value) for word in (name, ".get()", "DLPack"))
    assert profile.bytes_to_host == 0


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("where", lambda x: np.sum(x, where=np.eye(2, dtype=bool))),
        ("where", lambda x: np.mean(x, where=x > 0)),
        ("initial", lambda x: np.max(x, initial=0)),
        ("initial", lambda x: np.sum(x, None, None, None, False, 1)),
        ("mean", lambda x: np.var(x, mean=x)),
        ("casting", lambda x: np.clip(x, 0, 1, casting="unsafe")),
        ("dtype", lambda x: np.matmul(x, x, dtype=np.float32)),
        ("keepdims", lambda x: np.vecdot(x, x, keepdims=True)),
        ("dtype", lambda x: np.einsum("ij", x, dtype=int)),
        ("mode", lambda x: np.linalg.qr(x, "raw")),
        ("UPLO", lambda x: np.linalg.eigh(x, "X")),
        ("rtol", lambda x: np.linalg.pinv(x, 0.1, rtol=0.1)),
        ("ndmin", lambda x: np.array(x, ndmin=3, like=x)),
    ],
)
def test_an_option_that_we_lack_is_refused_by_name(name, call):
    with pytest.raises(gl.ArgumentError, match=name) as caught:
        call(gl.eye(2))
    assert caught.value.argument == name


def test_all_of_numpy_linalg_is_served_but_cross():
    functions = {name: getattr(np.linalg, name) for name in np.linalg.__all__}
    assert {name for name, x in functions.items() if x not in TABLE} == {"LinAlgError", "cross"}


def test_every_keyword_of_numpys_is_known():
    for function, ours in table.SERVED.items():
        own = inspect.signature(ours).parameters
        if any(x.kind is x.VAR_KEYWORD for x in own.values()):
            continue
        try:
            theirs = inspect.signature(function).parameters.values()
        except ValueError:  # Older NumPy has none for its C functions.
            continue
        named = [x.name for x in theirs if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)]
        assert [x for x in named if x not in own or own[x].kind is own[x].POSITIONAL_ONLY] == []


def test_another_librarys_array_gets_its_turn():
    class Other:
        def __array_function__(self, function, types, args, kwargs):
            return "served by the other"

    assert np.concatenate([gl.ones(2), Other()]) == "served by the other"


def test_an_error_shows_no_frame_of_ours():
    for call in (np.sort, np.linalg.inv, np.matrix_transpose, lambda x: np.einsum("ij", x)):
        with pytest.raises(gl.Error) as caught:
            call(gl.ones(3))
        assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_a_call_is_one_line_of_a_profile():
    x = gl.ones((3, 3))
    with gl.profile() as profile:
        np.diag(x[0])
    assert [call.name for call in profile.calls] == ["numpy.diag"]


def test_the_table_is_imported_at_first_use():
    code = "import sys, gpulinalg; assert 'gpulinalg._numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False).returncode == 0


def test_the_manual_lists_every_function():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/numpy.md").read_text()))
    assert {function.__name__ for function in TABLE} <= listed
