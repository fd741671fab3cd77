import json
import tomllib

import pytest
from processes import ROOT, run

from gpulinalg._backends.seam.protocol import KernelReport
from gpulinalg._bindings.defects import DEFECTS
from gpulinalg._bindings.toolkits import NEWEST_PASSED
from gpulinalg._cli import main, probes
from gpulinalg._cli.diagnosis import diagnose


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
        assert tried["kernels"]["passed"]
        assert tried["kernels"]["tried"] > 5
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
    for words in ("'gpu0' does not name", "cuda-bindings did not import", "ImportError: broken"):
        assert words in printed
    assert "cuda.core, which DLPack needs, did not import" in printed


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
        ("core",): probes._trouble("It did not import.", "Reinstall."),
        ("library", "cuBLAS"): {"version": [12, 2, 5], "path": "/a/libcublas.so.12"},
        ("library", "cuSOLVER"): {"version": [11, 5, 2], "path": "/a/libcusolver.so.11"},
        ("library", "NVRTC"): probes._trouble("It did not load.", "Install it."),
        ("jobs", "cuda:0"): probes._trouble("It is prohibited.", "Ask."),
        ("jobs", "cuda:1"): {
            "free_bytes": 2**32,
            "jobs": {"dgemm": {}, "zgemm": probes._trouble("It is wrong.", "Check.")},
            "files": ["/a/libcublas.so.12", "/b/libcublasLt.so.12", "/lib/libcuda.so.535.1"],
        },
        ("kernels", "cuda:1"): probes._trouble("It ended in a fault.", "Run again."),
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
        "kernels on cuda:1: It ended in a fault. Cure: Run again.",
        "cuda.core: It did not import. Cure: Reinstall.",
        "NVRTC: It did not load. Cure: Install it.",
        "/a/libcublas.so.12 and /b/libcublasLt.so.12",
        "cusolverDnXtrtri_bufferSize: The size is too small",
        "cublasZtrmm",
    ]:
        assert words in printed


@pytest.fixture
def answers(monkeypatch):
    """The probes' answers on a healthy machine with one GPU."""
    gpu = {"name": "Card", "capability": "9.0", "total_bytes": 2**33, "compute_mode": "default"}
    healthy = {
        ("driver",): {"cuda": "13.0", "gpus": [{"device": "cuda:0", **gpu}]},
        ("default",): {"device": "cuda:0"},
        ("core",): {},
        ("library", "cuBLAS"): {"version": [13, 1, 0], "path": "/a"},
        ("library", "cuSOLVER"): {"version": [12, 0, 4], "path": "/a"},
        ("library", "NVRTC"): {"version": [13, 0], "path": "/a"},
        ("jobs", "cuda:0"): {"free_bytes": 1, "jobs": {}},
        ("kernels", "cuda:0"): {"tried": 17, "obstacles": []},
        ("jobs", "cpu"): {"free_bytes": 1, "jobs": {}},
    }
    monkeypatch.setattr(probes, "ask", lambda *question: healthy[question])
    return healthy


def test_kernels_are_counted_and_each_obstacle_is_a_problem(answers, monkeypatch, capsys):
    assert main(["doctor"]) == 0
    assert "17 of our kernels proved themselves" in capsys.readouterr().out

    obstacles = [("One is wrong.", "Report it."), ("Another is wrong.", "Report it.")]
    backend = probes.selection.named("cpu")
    monkeypatch.setattr(backend, "prove_kernels", lambda *_, **__: KernelReport(17, obstacles))
    answers["kernels", "cuda:0"] = json.loads(json.dumps(probes._kernels("cpu")))
    assert main(["doctor"]) == 1
    printed = " ".join(capsys.readouterr().out.split())
    assert "kernels FAILED" in printed
    for cause, cure in obstacles:
        assert printed.count(f"kernels on cuda:0: {cause} Cure: {cure}") == 1


def test_a_gpu_needs_cuda_core(answers):
    answers["core",] = probes._trouble("It did not import.", "Reinstall.")
    assert [problem["subject"] for problem in diagnose()["problems"]] == ["cuda.core"]


@pytest.mark.parametrize(
    ("title", "version", "passed"),
    [
        ("cuBLAS", [13, 11, 0], None),
        ("cuBLAS", [13, 11, 1], "13.11.0"),
        ("cuBLAS", [12, 10, 0], "12.9.2"),
        ("cuBLAS", [14, 0, 0], "13.11.0"),
        ("cuBLAS", [11, 11, 3], None),
        ("cuSOLVER", [11, 7, 5], None),
        ("cuSOLVER", [12, 5, 0], "12.4.2"),
        ("NVRTC", [13, 6], "13.5"),
    ],
)
def test_a_library_that_is_newer_than_any_that_has_passed(answers, title, version, passed):
    answers["library", title]["version"] = version
    report = diagnose()
    causes = [notice["cause"] for notice in report["notices"] if notice["subject"] == title]
    assert report["passed"]
    assert [f"newer than {passed}," in cause for cause in causes] == ([True] if passed else [])


def test_the_extras_stop_at_the_toolkits_that_have_passed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for toolkit in NEWEST_PASSED:
        major = toolkit.partition(".")[0]
        listed = " ".join(project["optional-dependencies"][f"cu{major}"])
        assert f"cuda-toolkit[cublas,cusolver,nvrtc]>={major},<={toolkit};" in listed
        assert f"cuda-core[minimal-sysctk{major}]" in listed


@pytest.mark.parametrize(
    "name",
    [
        "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT",
        "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK",
    ],
)
def test_a_variable_that_weakens_emulation_is_not_off_at_zero(answers, monkeypatch, name):
    monkeypatch.setenv(name, "0")
    report = diagnose()
    assert [x["changes_results"] for x in report["environment"] if x["name"] == name] == [True]
    assert name in [notice["subject"] for notice in report["notices"]]


GETRF, SYTRS = "cusolverDnXgetrf", "cusolverDnXsytrs"
ALWAYS = ["sytrf", "laswp", "sytri", "potrf", "cusolverDnXgesvdp", "cusolverDnXsyevd"]


@pytest.mark.parametrize(
    ("library", "version", "capability", "routines"),
    [
        ("cuBLAS", (12, 5, 3), "9.0", ["gemm", "rotmg", "cublasCreate"]),
        ("cuBLAS", (12, 9, 1), "8.9", ["cublasZtrmm", "rotmg", "cublasCreate"]),
        ("cuBLAS", (13, 1, 0), "9.0", ["Emulated"]),
        ("cuBLAS", (13, 3, 0), "8.9", []),
        ("cuBLAS", (13, 3, 0), "12.1", ["gemmStridedBatched"]),
        ("cuBLAS", (13, 6, 0), "9.0", ["gemm"]),
        ("cuBLAS", (13, 6, 0), "12.0", ["gemm", "gemm", "gemmStridedBatched"]),
        ("cuBLAS", (13, 7, 0), "12.0", []),
        ("cuSOLVER", (11, 7, 5), "9.0", ["syevd,", GETRF, GETRF, SYTRS, *ALWAYS]),
        ("cuSOLVER", (12, 0, 4), "9.0", [GETRF, GETRF, SYTRS, *ALWAYS]),
        ("cuSOLVER", (12, 3, 2), "9.0", [GETRF, SYTRS, *ALWAYS]),
        ("cuSOLVER", (12, 3, 4), "9.0", [SYTRS, *ALWAYS]),
        ("cuSOLVER", (12, 4, 2), "9.0", ALWAYS),
        ("NVRTC", (12, 6), "9.0", []),
        ("NVRTC", (12, 8), "9.0", ["NVRTC"]),
        ("NVRTC", (13, 2), "9.0", ["NVRTC"]),
        ("NVRTC", (13, 5), "9.0", ["ptxas"]),
    ],
)
def test_which_defects_apply(library, version, capability, routines):
    found = [x.routine.split()[0] for x in DEFECTS if x.applies({library: version}, [capability])]
    in_every_cublas = {"Every", "getrfBatched"}
    assert [name for name in found if name not in in_every_cublas] == routines
    assert in_every_cublas & set(found) == (in_every_cublas if library == "cuBLAS" else set())
