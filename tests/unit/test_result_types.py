"""Type checkers see an Array for a device operand, and a NumPy array for a host one."""

import os
import subprocess
import sys

import numpy as np
import pytest
from processes import ROOT

import gpulinalg as gl

HEAD = """
from typing import Any, assert_type
import numpy as np
import gpulinalg as gl
host = np.eye(3)
device = gl.asarray(host)
"""
# In each, {0} is an operand, and the result is of its kind.
CALLS = """
gl.qr({0}).Q
gl.qr({0})[1]
gl.svd({0}).Vh
gl.svd({0}, compute_uv=False)
gl.eigh({0}, lower=False).eigenvectors
gl.eigh(host, {0}, eigvals_only=True)
gl.cholesky({0})
gl.inv({0})
gl.lobpcg(host, {0}, largest=True).eigenvalues
gl.gemm({0}, host, alpha=2)
gl.gemm(host, {0})
gl.trtri({0}, lower=True)
gl.trsm(host, {0}, lower=True, side="right")
gl.trmm({0}, host, lower=False)
gl.gram({0})
gl.norm({0}, ord="fro")
gl.vdot({0}, host)
gl.trace({0})
gl.tensordot(host, {0}, 1)
gl.einsum("ij,jk", host, {0})
gl.qr({0}, mode="complete").R
gl.qr({0}, mode="r")
gl.lstsq(host, {0}).solution
gl.pinv({0})
gl.matrix_rank({0})
gl.cond({0}, "fro")
gl.eig({0}).eigenvectors
gl.eigvals({0})
gl.expm({0})
gl.polar({0}).u
gl.matrix_power({0}, 2)
gl.det({0})
gl.slogdet({0}).logabsdet
gl.lu_solve(gl.lu_factor({0}), host)
gl.lu_solve(gl.lu_factor(host), {0})
gl.cho_solve(gl.cho_factor({0}), host)
gl.pivoted_cholesky({0}, tol=1e-3).l
gl.solve({0}, host)
gl.solve([[1.0]], {0})
""".strip().splitlines()


def test_mypy_sees_the_kind_of_each_result(tmp_path):
    pytest.importorskip("mypy")
    kinds = {"device": "gl.Array", "host": "np.ndarray[Any, np.dtype[Any]]"}
    lines = [f"assert_type({call.format(x)}, {kinds[x]})" for call in CALLS for x in kinds]
    lines.append("assert_type(gl.cholesky(host, out=device), gl.Array)")
    script = tmp_path / "script.py"
    script.write_text(HEAD + "\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(script)]
    env = {**os.environ, "MYPYPATH": str(ROOT)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=env, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_result_tuples_take_their_kind_in_annotations():
    assert gl.QRResult[gl.Array].__args__ == (gl.Array,)
    assert type(gl.qr(np.eye(2))) is gl.QRResult
