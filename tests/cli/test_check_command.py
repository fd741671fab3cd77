import html
import json
from pathlib import Path
from unittest.mock import Mock

import pytest
from processes import ROOT, run

from gpulinalg import conformance
from gpulinalg._backends.seam.protocol import KernelReport
from gpulinalg._bindings import cusolver
from gpulinalg._cli import check, main
from gpulinalg._cli.against import source_of
from gpulinalg._cli.options import parse
from gpulinalg._runtime import backend_for

WRONG = ROOT / "tests" / "support" / "wrong_routines.py"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_every_routine_and_type_passes(device):
    result = run("-m", "gpulinalg", "check", "--effort", "quick", "--json", "--device", str(device))
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    is_old = device != "cpu" and cusolver.LIBRARY.version < (12, 3, 2)
    absent = {"chetrf", "zhetrf", "chetrs", "zhetrs"} if is_old else set()
    assert (report["device"], len(report["results"])) == (device, 388 - len(absent))
    assert {row["routine"] for row in report["results"]} == set(conformance.routines()) - absent
    assert all(row["passed"] for row in report["results"])
    assert min(row["examples"] for row in report["results"]) == 10
    assert list(Path().iterdir()) == []


@pytest.mark.slow
def test_twenty_rows_each_get_the_whole_effort():
    names = ",".join(x for x in conformance.routines() if "gemm" in x or "trtri" in x)
    options = "--effort", "quick", "--json", "--device", "cpu", "--routines", names
    result = run("-m", "gpulinalg", "check", *options)
    assert (result.returncode, result.stderr) == (0, "")
    assert [row["examples"] for row in json.loads(result.stdout)["results"]] == [20] * 20


def test_the_table(capsys):
    assert (
        main(["check", "--against", "scipy", "--routine", "sgemm,trtri", "--dtype", "float32"]) == 0
    )
    printed = capsys.readouterr().out
    rows = [line.split() for line in printed.splitlines() if line.rstrip().endswith("ok")]
    assert [row[:3] for row in rows] == [["sgemm", "float32", "100"], ["trtri", "float32", "100"]]
    assert "Device: cpu" in printed


@pytest.fixture
def prove_kernels(monkeypatch):
    """A mock of it, in a command that has one quick row."""
    mock = Mock(return_value=KernelReport(7, []))
    monkeypatch.setitem(vars(backend_for(None)), "prove_kernels", mock)
    monkeypatch.setattr(check, "plan_of", lambda *_: [("sgemm", "float32")])
    return mock


def test_every_kernel_of_the_chosen_types_is_proved(prove_kernels, capsys):
    assert main(["check", "--examples", "1", "--dtypes", "float32", "complex64"]) == 0
    prove_kernels.assert_called_with(["float32", "complex64"], every_path=True)
    assert "all 7 variants proved themselves" in capsys.readouterr().out


def test_a_kernel_that_is_not_used_fails_the_check(prove_kernels, capsys):
    prove_kernels.return_value = KernelReport(7, [("eigh.cu is wrong.", "Report it.")])
    assert main(["check", "--examples", "1"]) == 1
    printed = capsys.readouterr().out
    assert all(x in printed for x in ("Kernels: FAILED", "eigh.cu is wrong.", "Report it."))
    assert main(["check", "--examples", "1", "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    failures = [{"cause": "eigh.cu is wrong.", "cure": "Report it."}]
    assert (report["passed"], report["kernels"]) == (False, {"tried": 7, "failures": failures})


def test_so_does_a_variant_that_only_a_case_compiles(prove_kernels):
    prove_kernels.side_effect = [KernelReport(7, []), KernelReport(8, [("Wrong.", "Report it.")])]
    assert main(["check", "--examples", "1"]) == 1


@pytest.mark.parametrize("option", [["--routines", "sgemm"], ["--against", "scipy"]])
def test_a_narrowed_run_proves_no_kernel(prove_kernels, option):
    assert main(["check", "--examples", "1", *option]) == 0
    prove_kernels.assert_not_called()


def test_a_failure_is_saved_and_reproduces(capsys):
    assert main(["check", "--against", f"{WRONG}:lost_conjugate", "--routines", "zgemm"]) == 1
    (script,) = Path("gpulinalg-failures").glob("*.py")
    assert f"To reproduce it: python {script}" in capsys.readouterr().out
    again = run(str(script))
    assert again.returncode == 1
    assert "conjugate" in again.stdout


def test_the_page_and_the_cause(capsys):
    command = "check", "--against", f"{WRONG}:lost_conjugate", "--routines", "zgemm", "--json"
    assert main([*command, "--html", "new/page.html"]) == 1
    (row,) = json.loads(capsys.readouterr().out)["results"]
    assert "'C'" in row["failure"]["cause"]
    page = html.unescape(Path("new/page.html").read_text())
    assert row["failure"]["reason"] in page
    assert f"Checked: {WRONG}:lost_conjugate" in page


def test_a_function_is_asked_only_what_its_signature_and_max_size_allow(capsys):
    Path("small.py").write_text(
        "def gemm(a, b):\n    assert max(a.shape + b.shape) <= 9\n    return a @ b\n"
    )
    assert main(["check", "--against", "small:gemm", "--dtype", "float64", "--max-size", "9"]) == 0
    assert "takes no alpha" in capsys.readouterr().out


def test_a_users_module_cannot_spoil_the_report():
    Path("mine.py").write_text(
        "import ctypes\ndef gemm(a, b, **_):\n    print('noise'); ctypes.CDLL(None).puts(b'more')\n"
        "    raise ValueError('\\x1b[2J[bold]')\n"
    )
    command = "-m", "gpulinalg", "check", "--against", "mine:gemm", "--dtype", "float64"
    assert json.loads(run(*command, "--json").stdout)["passed"] is False
    assert r"ValueError: \x1b[2J[bold]" in run(*command).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--routines", "gemx"], "'gemm', 'trtri'"),
        (["--routines", "dgemm", "--dtypes", "float32"], "no chosen routine"),
        (["--against", "numpy"], "module:function"),
        (["--against", "absent_module:gemm"], "did not import"),
        (["--against", "numpy:gemm"], "no function 'gemm'"),
        (["--against", "numpy:matmul"], "--routines"),
        (["--against", "cupy", "--routines", "dtrtri"], "cupy has no dtrtri"),
        (["--against", "scipy", "--strict", "all"], "'overlap'"),
        (["--html", "."], "cannot be written"),
        (["--html", f"{WRONG}/page.html"], "cannot be written"),
        (["--abi", "fortran"], "Name it by --against"),
        (["--device", "abacus"], "cuda:N"),
    ],
)
def test_bad_usage(capsys, arguments, words):
    assert main(["check", *arguments]) == 2
    assert words in capsys.readouterr().err


@pytest.mark.parametrize(("given", "seconds"), [([], 600), (["--timeout", "5"], 5)])
def test_a_python_function_may_take_minutes(given, seconds):
    with source_of(parse(["check", "--against", "numpy.linalg:inv", *given])) as source:
        assert source._child.timeout == seconds
