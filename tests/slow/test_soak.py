"""A short, seeded run of tools/soak.py, and proof that it can fail."""

import json

import pytest
from processes import ROOT, run, run_script

SOAK = ROOT / "tools" / "soak.py"


def test_a_short_soak(device, tmp_path):
    figures = tmp_path / "soak.json"
    result = run(SOAK, "--operations", "10000", "--json", figures, GPULINALG_DEVICE=str(device))
    assert result.returncode == 0, result.stdout + result.stderr
    done = json.loads(figures.read_text())["operations"]
    assert sum(done.values()) >= 10_000
    assert {"gemm", "view", "stream", "capture", "eigh", "thread ends"} <= done.keys()


@pytest.mark.parametrize(
    ("sabotage", "words"),
    [
        ("gl.Array.conj = lambda x: x", "AssertionError: A "),
        ("kept = []; gl.Stream.__del__ = lambda s: kept.append(gl.ones(9))", "MiB: a leak"),
    ],
)
def test_it_finds_a_wrong_result_and_a_leak(sabotage, words):
    result = run_script(
        f"""
        import runpy, sys, hypothesis, gpulinalg as gl
        {sabotage}
        hypothesis.settings.register_profile("unshrunk", phases=[hypothesis.Phase.generate])
        hypothesis.settings.load_profile("unshrunk")
        sys.path.insert(0, {str(SOAK.parent)!r})
        sys.argv[1:] = "--operations", "9000"
        runpy.run_path({str(SOAK)!r}, run_name="__main__")
        """,
        GPULINALG_DEVICE="cpu",
    )
    assert result.returncode == 1
    assert words in result.stdout + result.stderr
