import json

import pytest
from processes import run

from gpulinalg._bindings.defects import DEFECTS
from gpulinalg._cli import main, probes


def doctor(**environment):
    result = run("-m", "gpulinalg", "doctor", "--json", **environment)
    assert result.stderr == ""
    return result.returncode, json.loads(result.stdout)


def test_this_machine(device):
    status, report = doctor(GPULINALG_DEVICE=str(device), CUBLAS_EMULATION_STRATEGY="performant")
    assert (status, report["device"], report["problems"]) == (0, device, [])
    (tried,) = (entry for entry in report["devices"] if entry["device"] == device)
    jobs = ["dgemm", "zgemm", "sgemm", "gemm", "dtrtri", "trtri"]
    assert tried["jobs"] == dict.fromkeys(jobs, True)
    assert "CUBLAS_EMULATION_STRATEGY" in [notice["subject"] for notice in report["notices"]]
    if device != "cpu":
        assert tried["free_bytes"] < tried["total_bytes"]
        assert report["driver"]["version"]
        assert all(library["path"] for library in report["libraries"].values())


def test_the_vendors_routines_are_tried_by_the_vendors_method(device, monkeypatch):
    methods, gemm = [], probes.gl.gemm

    def spy(a, b, method="auto"):
        methods.append(method)
        return gemm(a, b, method=method)

    monkeypatch.setattr(probes.gl, "gemm", spy)
    probes._tiny_jobs(str(device))
    assert methods == ["vendor", "vendor", "vendor", "auto"]


def test_with_nothing_working(tmp_path):
    for package in ("rich", "hypothesis", "scipy"):
        (tmp_path / f"{package}.py").write_text("raise ImportError('broken')")
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['cuda'] = None")
    path = f"{tmp_path}:{probes.__file__.rpartition('/gpulinalg/')[0]}"
    result = run("-m", "gpulinalg", "doctor", PYTHONPATH=path, GPULINALG_DEVICE="gpu0")
    assert (result.returncode, result.stderr) == (1, "")
    printed = " ".join(result.stdout.split())
    for words in ("'gpu0' does not name", "cuda-python did not import", "ImportError: broken"):
        assert words in printed


def test_a_probe_that_crashes_or_hangs(monkeypatch):
    monkeypatch.setattr(probes, "_CHILD", "import os; os.abort()")
    assert "Abort" in probes.ask("driver")["trouble"]["cause"]
    monkeypatch.setattr(probes, "_CHILD", "import time; time.sleep(99)")
    monkeypatch.setattr(probes, "_SECONDS_ALLOWED", 0.1)
    assert "no answer" in probes.ask("driver")["trouble"]["cause"]


def test_a_sick_machine_gets_a_cure_for_each_problem(monkeypatch, capsys):
    def gpu(ordinal, mode):
        facts = {"name": "Card", "capability": "8.9", "total_bytes": 2**33, "compute_mode": mode}
        return {"device": f"cuda:{ordinal}", **facts}

    answers = {
        ("driver",): {"cuda": "12.2", "gpus": [gpu(0, "prohibited"), gpu(1, "exclusive")]},
        ("default",): {"device": "cuda:1"},
        ("library", "cuBLAS"): {"version": [12, 2, 5], "path": "/a/libcublas.so.12"},
        ("library", "cuSOLVER"): {"version": [11, 5, 2], "path": "/a/libcusolver.so.11"},
        ("library", "NVRTC"): probes._trouble("It did not load.", "Install it."),
        ("jobs", "cuda:0"): probes._trouble("It is prohibited.", "Ask."),
        ("jobs", "cuda:1"): {
            "free_bytes": 2**32,
            "jobs": {"dgemm": {}, "zgemm": probes._trouble("It is wrong.", "Check.")},
            "files": ["/a/libcublas.so.12", "/b/libcublasLt.so.12", "/lib/libcuda.so.535.1"],
        },
        ("jobs", "cpu"): {"free_bytes": 1, "jobs": {"dgemm": {}}},
    }
    monkeypatch.setattr(probes, "ask", lambda *question: answers[question])
    assert main(["doctor"]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    for words in [
        "535.1, for CUDA 12.2",
        "prohibited compute mode NOT USABLE",
        "4.0 free of 8.0 GiB, exclusive compute mode dgemm ok, zgemm FAILED",
        "cuda:0: It is prohibited. Cure: Ask.",
        "zgemm on cuda:1: It is wrong. Cure: Check.",
        "NVRTC: It did not load. Cure: Install it.",
        "/a/libcublas.so.12 and /b/libcublasLt.so.12",
        "cusolverDnXtrtri_bufferSize: The size is too small",
        "cublasZtrmm",
    ]:
        assert words in printed


@pytest.mark.parametrize(
    ("cublas", "cusolver", "capability", "routines"),
    [
        ((13, 1, 0), (12, 0, 4), "9.0", ["Emulated", *["cusolverDnXgetrf"] * 2, "potrf"]),
        ((13, 3, 0), (12, 3, 4), "8.9", ["potrf"]),
        ((12, 9, 1), (12, 3, 2), "8.9", ["cublasZtrmm", "cusolverDnXgetrf", "potrf"]),
        ((12, 5, 3), (12, 3, 4), "9.0", ["gemm", "potrf"]),
    ],
)
def test_which_defects_apply(cublas, cusolver, capability, routines):
    versions = {"cuBLAS": cublas, "cuSOLVER": cusolver}
    found = [x.routine.split()[0] for x in DEFECTS if x.applies(versions, [capability])]
    assert found == routines
