import json
from pathlib import Path

import pytest
from processes import ROOT, run

from gpulinalg import conformance
from gpulinalg._cli import main

WRONG = ROOT / "tests" / "wrong_routines.py"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_routine_and_type_passes(device):
    result = run("-m", "gpulinalg", "check", "--effort", "quick", "--json", "--device", str(device))
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert (report["device"], len(report["results"])) == (device, 84)
    assert {row["routine"] for row in report["results"]} == set(conformance.routines())
    assert all(row["passed"] for row in report["results"])
    # The rows share the cases of 20. A row with more fixed cases than its share runs them all.
    assert min(row["examples"] for row in report["results"]) == 5
    assert list(Path().iterdir()) == []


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


def test_a_failure_is_saved_and_reproduces(capsys):
    assert main(["check", "--against", f"{WRONG}:lost_conjugate", "--routines", "zgemm"]) == 1
    (script,) = Path("gpulinalg-failures").glob("*.py")
    assert f"To reproduce it: python {script}" in capsys.readouterr().out
    again = run(str(script))
    assert again.returncode == 1
    assert "conjugate" in again.stdout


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
        (["--routines", "gemv"], "'gemm', 'trtri'"),
        (["--routines", "dgemm", "--dtypes", "float32"], "no chosen routine"),
        (["--against", "numpy"], "module:function"),
        (["--against", "absent_module:gemm"], "did not import"),
        (["--against", "numpy:gemm"], "no function 'gemm'"),
        (["--against", "numpy:matmul"], "--routines"),
        (["--against", "cupy", "--routines", "dtrtri"], "cupy has no dtrtri"),
        (["--against", "scipy", "--strict", "all"], "'overlap'"),
        (["--device", "abacus"], "cuda:N"),
    ],
)
def test_bad_usage(capsys, arguments, words):
    assert main(["check", *arguments]) == 2
    assert words in capsys.readouterr().err
