import json

import numpy as np
import pytest

import gpulinalg as gl
from gpulinalg._cli import main, trials
from gpulinalg._cli.trials import Run
from gpulinalg.conformance.oracles import gaussian_kernel_factor


@pytest.fixture
def verify(tmp_path, capsys, monkeypatch):
    """Arrays become files. Gives the exit status and the JSON report."""
    monkeypatch.chdir(tmp_path)

    def verify(*arguments):
        words = list(arguments)
        for at, argument in enumerate(arguments):
            if not isinstance(argument, str):
                words[at] = f"{at}.npy"
                np.save(words[at], argument)
        return main(["verify", *words, "--json"]), json.loads(capsys.readouterr().out)

    return verify


def test_a_triangle(verify, device):
    status, report = verify("trtri", [[2, 4], [np.nan, 1]], "--upper")
    assert (status, report["passed"], report["device"]) == (0, True, device)
    assert report["condition"] == 5 * 3
    assert {run["device"] for run in report["runs"]} == {"cpu", str(device)}
    assert {run["ratio"] for run in report["runs"]} == {0}


def test_an_ill_conditioned_triangle_passes_with_a_note(verify):
    status, report = verify("trtri", gaussian_kernel_factor(496), "--lower")
    assert status == 0
    assert report["condition"] > 1e7
    assert "digits" in report["notes"][0]
    assert report["runs"][1]["ratio"] < 30


def test_the_wrong_triangle_is_pointed_out(verify):
    assert "Did you mean --lower" in verify("trtri", np.tri(3), "--upper")[1]["notes"][0]


def test_a_product_of_mixed_types(verify, rng):
    a, b = rng.standard_normal((4, 8)).astype("f4"), 1j * rng.standard_normal((4, 6))
    status, report = verify("gemm", a, b, "--transa", "t")
    assert (status, report["job"]) == (0, "gemm with m = 8, n = 6, k = 4, in complex128")
    assert all(0 < run["ratio"] < 1 for run in report["runs"])


def test_a_wrong_result_fails(verify, monkeypatch):
    gemm = gl.gemm
    monkeypatch.setattr(gl, "gemm", lambda a, b, method: gemm(a, b, alpha=1 + 1e-12))
    status, report = verify("gemm", np.eye(2), np.eye(2))
    assert (status, report["passed"]) == (1, False)
    assert "past rounding" in report["verdict"]


def with_a_gpu_that(monkeypatch, routine, spoil):
    """Runs after the CPU's are spoilt, and pass for a GPU's."""
    sound, runs = getattr(gl, routine), []

    def compute(*operands, method, **options):
        result = sound(*operands, method=method, **options)
        return spoil(result, method) if runs and runs[-1].device != "cpu" else result

    def new_run(device, method):
        runs.append(Run(f"cuda:{len(runs)}" if runs else device, method))
        return runs[-1]

    monkeypatch.setattr(gl, routine, compute)
    monkeypatch.setattr(trials, "Run", new_run)
    monkeypatch.setattr(trials, "_sensitivity", lambda a, *_: 100 * np.finfo(a.dtype).eps)


def fault(result, method):
    raise gl.DeviceError("The GPU reports CUDA_ERROR_ILLEGAL_ADDRESS.")


@pytest.mark.parametrize(
    ("dtype", "spoil"),
    [
        ("f4", lambda x, _: -x),
        ("f8", lambda x, method: x * (1 + (method == "vendor"))),
        ("f8", fault),
    ],
)
def test_a_wrong_inverse_fails_where_the_ratio_is_blind(verify, monkeypatch, dtype, spoil):
    with_a_gpu_that(monkeypatch, "trtri", spoil)
    status, report = verify("trtri", gaussian_kernel_factor(496, 1e-6).astype(dtype), "--lower")
    assert status == 1
    assert not any(run["excused"] for run in report["runs"])


def test_zeros_do_not_pass_for_a_long_sum(verify, monkeypatch, rng):
    with_a_gpu_that(monkeypatch, "gemm", lambda result, _: 0 * result)
    x, y = rng.standard_normal((2, 200_000, 4)).astype("f4")
    status, report = verify("gemm", x, y, "--transa", "T")
    assert status == 1
    assert "too far from the CPU" in report["verdict"]


def test_an_option_for_one_file(verify):
    arguments = np.arange(6.0), np.ones((3, 1)), "--shape-a", "2x3", "--order-a", "F"
    assert verify("gemm", *arguments)[1]["job"].startswith("gemm with m = 2, n = 1, k = 3")


def test_overflow_is_named(verify):
    status, report = verify("gemm", [[1e200]], [[1e200]])
    assert status == 1
    assert "overflows" in report["verdict"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["trtri", [[1, 2], [0, 0]], "--upper"], "zero in row 2 (index 1)"),
        (["trtri", [[1, np.nan], [0, 1]], "--upper"], "row 1, column 2 holds nan"),
        (["trtri", np.ones((27, 3)), "--upper"], "--shape 9x9"),
        (["trtri", [[1e300]], "--upper", "--dtype", "float32"], "too large for float32"),
        (["trtri", [[1j]], "--upper", "--dtype", "float64"], "imaginary"),
        (["trtri", "absent.txt", "--upper"], "No such file"),
        (["trtri", ".", "--upper"], "directory"),
        (["gemm", np.ones((4, 8)), np.ones((4, 6))], "--transa"),
        (["gemm", np.ones((10**4, 1)), np.ones((1, 10**4))], "past the limit"),
    ],
)
def test_bad_input_exits_with_2(verify, arguments, words):
    status, report = verify(*arguments)
    assert status == 2
    assert words in report["message"]


def test_a_files_text_stays_text(tmp_path, capsys):
    path = tmp_path / "[red]\x1b[2J.txt"
    path.write_text("Title\n2 0\n1 4\n")
    assert main(["verify", "trtri", str(path), "--lower"]) == 0
    printed = capsys.readouterr().out
    assert r"[red]\x1b[2J.txt: 2 x 2, float64" in printed
    assert "The first row is 2 ... 0, and the last 1 ... 4.\n  Skipped line 1 'Title'." in printed
    assert "Passed. The results are right to within rounding." in printed


@pytest.mark.parametrize("job", [("gemm", "a.csv", np.eye(2)), ("trtri", "a.csv", "--lower")])
def test_a_damaged_row_is_not_left_out(verify, tmp_path, job):
    (tmp_path / "a.csv").write_text("name,a,b\np,#DIV/0!,1\nq,1,5\nr,2,2\n")
    status, report = verify(*job)
    assert status == 2
    assert report["message"].startswith("a.csv, line 2: '#DIV/0!' is not a number.")


@pytest.mark.parametrize("text", ["\x1b[2J\n2 0\n1 4\n", "2 0\n1 \x1b[2J\n"])
def test_a_skipped_or_refused_line_stays_text(tmp_path, capsys, text):
    (tmp_path / "a.txt").write_text(text)
    main(["verify", "trtri", str(tmp_path / "a.txt"), "--lower"])
    printed = "".join(capsys.readouterr())
    assert r"'\x1b[2J'" in printed
    assert "\x1b" not in printed
