import json

import pytest
from processes import run, run_script

import gpulinalg as gl
from gpulinalg._backends.seam.protocol import KernelReport
from gpulinalg._base import progress
from gpulinalg._cli import main


def test_the_cpu_has_nothing_to_compile(capsys):
    assert main(["warm", "--device", "cpu"]) == 0
    assert "no kernels to compile" in capsys.readouterr().out


@pytest.mark.parametrize("obstacles", [[], [("qr_small.cu is wrong.", "Report it.")]])
def test_progress_and_failures_are_shown(monkeypatch, capsys, obstacles):
    def warm(dtypes, report):
        assert dtypes == ["float32"]
        for done in range(4):
            report(done, 3)
        return KernelReport(3, obstacles)

    monkeypatch.setitem(vars(gl.empty(0)._view.backend), "warm", warm)
    monkeypatch.setattr(progress, "has_viewer", lambda: True)
    assert main(["warm", "--dtypes", "float32", "float32"]) == len(obstacles)
    printed = capsys.readouterr()
    assert "3/3" in printed.err
    assert (
        "qr_small.cu is wrong. Report it." if obstacles else "3 kernels are ready"
    ) in printed.out


@pytest.mark.gpu
def test_the_usual_calls_then_compile_nothing():
    result = run("-m", "gpulinalg", "warm", "--dtypes", "float64", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["kernels"] > 30
    script = """
    import numpy as np, gpulinalg as gl
    from gpulinalg._backends.cuda.kernels.jit import compiler
    compiler._compile = None
    for shape in ((500, 3, 3), (20, 20), (4, 200, 200)):
        a = gl.asarray(np.eye(shape[-1]) + np.zeros(shape)) * 2.0
        for call in (gl.qr, gl.svd, gl.eigh, gl.inv, gl.cholesky):
            call(a + a)
    """
    result = run_script(script)
    assert result.returncode == 0, result.stderr
