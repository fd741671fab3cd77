import json
import re
from functools import partial, wraps

import numpy as np
import pytest
import wrong_routines
from processes import ROOT, run

import gpulinalg as gl
from gpulinalg import conformance

FORMAT_1 = ROOT / "tests" / "data" / "failure-format-1.npz"


@pytest.fixture(scope="module")
def failure():
    return conformance.check("zgemm", wrong_routines.lost_conjugate).failure


def test_the_script_fails_on_the_fault_and_passes_on_scipy(failure, tmp_path):
    script = failure.save(tmp_path / 'it\'s a "new" folder')
    again = run(str(script))
    assert (again.returncode, again.stderr) == (1, "")
    assert failure.reason in again.stdout
    assert run(str(script), "scipy").returncode == 0


def test_a_saved_failure_loads_whole(failure, tmp_path):
    script = failure.save(tmp_path)
    for path in (script, script.with_suffix(".npz"), tmp_path):
        loaded = conformance.load(path)
        assert str(loaded) == str(failure)
        assert loaded.result.tobytes() == failure.result.tobytes()
        assert loaded.case.arguments["c"].tobytes() == failure.case.arguments["c"].tobytes()


def test_saving_replaces_nothing(failure, tmp_path):
    script = failure.save(tmp_path)
    script.write_text("edited")
    conformance.check("trtri", wrong_routines.wrong_triangle).failure.save(tmp_path)
    assert failure.save(tmp_path).read_text() == "edited"
    assert len(list(tmp_path.iterdir())) == 4


def test_a_function_that_cannot_be_imported_is_copied(tmp_path):
    scale = 1.5

    def helper(a):
        return np.asarray(a * scale, a.dtype)

    def scaled(a, b, *, extra, **options):
        return wrong_routines.gemm(helper(a), b, **options)

    failure = conformance.check("gemm", partial(scaled, extra="'''\n")).failure
    again = run(str(failure.save(tmp_path)))
    assert (again.returncode, again.stderr) == (1, "")
    assert failure.reason in again.stdout


def test_a_lambda_leaves_a_script_that_asks_for_it_and_its_message_stays_text(tmp_path):
    def fail():
        raise ValueError('"""\nraise SystemExit(77)')

    failure = conformance.check("gemm", lambda *_, **__: fail()).failure
    with pytest.warns(UserWarning, match="module:function"):
        script = failure.save(tmp_path)
    again = run(str(script))
    assert again.returncode == 2
    assert "module:function" in again.stdout
    assert "SystemExit" not in script.read_text()


def test_a_wrapper_is_not_saved_as_the_function_that_it_wraps(tmp_path):
    wrapper = wraps(wrong_routines.gemm)(lambda a, b, **options: None)
    failure = conformance.check("gemm", wrapper).failure
    with pytest.warns(UserWarning, match="neither imported nor copied"):
        failure.save(tmp_path)


def test_a_failure_of_ours_reruns_on_its_device(monkeypatch, tmp_path, device):
    monkeypatch.setattr(gl._ops.linalg.gemm.dispatch, "gemm", lambda a, *_: a)
    script = conformance.check("gemm", method="vendor").failure.save(tmp_path)
    assert f"'{device}'" in script.read_text()
    assert "method='vendor'" in script.read_text()
    assert run(str(script)).returncode == 0


def test_format_1_still_opens():
    failure = conformance.load(FORMAT_1)
    arguments = failure.case.arguments
    assert (failure.case.routine, arguments["alpha"], arguments["beta"]) == ("gemm", 1, 1j)
    assert "imaginary parts" in failure.reason
    assert failure.result.shape == arguments["out"].shape
    again = conformance.replay(failure.case, wrong_routines.beta_loses_its_imaginary_part)
    assert not again.passed
    assert conformance.replay(failure.case).passed


def test_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "newer", failure=json.dumps({"version": 2, "routine": "gemm"}))
    np.savez(tmp_path / "pickled", failure=np.array({}))
    np.savez(tmp_path / "plain", np.eye(2))
    for name, words in [
        ("newer.npz", "newer gpulinalg"),
        ("pickled.npz", "not a saved failure"),
        ("plain.npz", "not a saved failure"),
        ("missing.npz", "No such file"),
        ("", "3 .npz files"),
    ]:
        with pytest.raises(gl.ArgumentError, match=re.escape(words)):
            conformance.load(tmp_path / name)


def test_a_failure_with_several_results_loads_whole(tmp_path):
    failure = conformance.check("svd", wrong_routines.v_for_its_adjoint).failure
    loaded = conformance.load(failure.save(tmp_path))
    assert [x.tobytes() for x in loaded.result] == [x.tobytes() for x in failure.result]
    assert conformance.replay(loaded.case).passed
