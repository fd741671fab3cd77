import json

import numpy as np
import pytest
from processes import run

from gpulinalg._cli import demo, demo_jobs, main


@pytest.mark.slow
def test_the_demo_passes(device):
    result = run("-m", "gpulinalg", "demo", "--json", GPULINALG_DEVICE=str(device))
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads(result.stdout)
    assert report["device"] == device
    assert len(report["jobs"]) == 13
    for job in report["jobs"]:
        assert job["error"] <= job["tolerance"]
        has_no_methods = job["name"] in ("LOBPCG", "Benzene: eigh(F, S)")
        assert (job["vendor_seconds"] is None) == (device == "cpu" or has_no_methods)


@pytest.mark.parametrize(
    ("error", "status", "verdict"), [(0, 0, "ok"), (1, 1, "FAILED"), (np.nan, 1, "FAILED")]
)
def test_the_table_and_the_exit_status(monkeypatch, capsys, device, error, status, verdict):
    job = demo_jobs.Job("A job", "1 x 1", lambda method: None, lambda result: error)
    monkeypatch.setattr(demo, "all_jobs", lambda: [job])
    assert main(["demo"]) == status
    printed = capsys.readouterr().out
    assert f"Device: {device}" in printed
    assert verdict in printed


@pytest.mark.parametrize("arguments", [[], ["nonsense"], ["demo", "--device", "abacus"]])
def test_bad_usage_exits_with_2(arguments):
    result = run("-m", "gpulinalg", *arguments)
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
