"""Our errors end at the user's line, and a bug of ours keeps its whole traceback."""

import subprocess
import sys
import traceback

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._ops.arrays import placement

MISTAKES = [
    "gl.cholesky(x)",
    "gl.cholesky(-gl.eye(2))",
    "gl.solve(x, x)",
    "gl.qr(x, method='best')",
    "gl.zeros(-1)",
    "gl.asarray([[1], [1, 2]])",
    "gl.asarray('text')",
    "gl.blas.dscal(9, 2.0, x[0], 1)",
    "gl.capture(x.get)",
    "x + x.T",
    "x += 1j",
    "x @ x",
    "x[5] = 1",
    "x.reshape(4)",
    "x.astype(str)",
    "gl.gemm(x, x)",
    "gl.gemm(x, x.T, alpha='two')",
    "gl.device('abacus')",
    "gl.einsum('ij,jk', x, x)",
    "gl.lstsq(x, x.T)",
    "x.get() * x.T",
    "x < x.T",
    "x & x",
    "x[5]",
    "x[x[0]]",
    "x[0].mT",
    "x.sum(axis=2)",
    "x.item()",
    "float(x)",
    "bool(x)",
    "len(x[0, 0])",
    "f'{x:.2f}'",
    "np.asarray(x)",
    "np.sqrt(x, out=x.T)",
    "np.floor(x)",
    "np.sort(x)",
    "np.max(x[:0])",
    "np.concatenate([x, x.T])",
    "np.linalg.inv(x)",
    "np.linalg.solve(x.T @ x, x[0])",
]


def files_shown(error):
    text = "".join(traceback.format_exception(error))
    return [line.split('"')[1] for line in text.splitlines() if line.startswith('  File "')]


@pytest.mark.parametrize("line", MISTAKES)
def test_an_error_shows_no_frame_of_ours(line):
    with pytest.raises(gl.Error) as caught:
        exec(compile(line, "script.py", "exec"), {"gl": gl, "np": np, "x": gl.ones((2, 3))})
    assert files_shown(caught.value) == [__file__, "script.py"]


def test_nor_does_it_under_a_profile():
    with gl.profile(), pytest.raises(gl.ArgumentError) as caught:
        gl.inv(gl.ones((2, 3)))
    assert files_shown(caught.value) == [__file__]


@pytest.mark.parametrize("mistake", [gl.inv, lambda x: gl.cholesky(0 * x.T @ x)])
def test_the_frames_of_a_users_function_are_kept(mistake):
    def apply(x):
        return mistake(x)

    with pytest.raises(gl.Error) as caught:
        gl.lobpcg(apply, np.eye(50, 2), largest=True)
    assert set(files_shown(caught.value)) == {__file__}
    assert caught.traceback[1].name == "apply"
    assert caught.traceback[1].statement.lines[0].strip() == "return mistake(x)"


def test_an_error_that_the_user_was_handling_is_left_alone():
    try:
        raise LookupError
    except LookupError as error:
        before = error.__traceback__
        with pytest.raises(gl.ArgumentError):
            gl.zeros(-1)
        assert error.__traceback__ is before  # noqa: PT017


def test_a_bug_of_ours_keeps_its_whole_traceback(monkeypatch):
    x = gl.ones(3)
    monkeypatch.setattr(placement, "to_host", None)
    with pytest.raises(TypeError, match="not callable") as caught:
        x.get()
    assert caught.traceback[-1].name == "get"


@pytest.mark.parametrize(("options", "shows_ours"), [([], False), (["-X", "dev"], True)])
def test_development_mode_shows_our_frames(options, shows_ours):
    command = [sys.executable, *options, "-c", "import gpulinalg; gpulinalg.zeros(-1)"]
    printed = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "ArgumentError" in printed
    assert ("creation.py" in printed) == shows_ours
