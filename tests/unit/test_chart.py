"""The benchmark's chart gives each figure to its own job."""

import runpy

import pytest
from processes import ROOT


def test_jobs_of_one_name_each_keep_their_bar_and_ratio():
    pytest.importorskip("matplotlib")
    measured = [("gemm", 0.5), ("svd", 2.0), ("svd", 3.0), ("qr", 8.0)]
    rows = [
        {"target": "large", "group": "", "job": job, "speedup": ratio, "best_peer": "JAX"}
        for job, ratio in measured
    ]
    draw = runpy.run_path(ROOT / "tools" / "chart.py")["draw"]
    (axes,) = draw({"machine": {"gpu": "H200"}, "rows": rows}).axes

    jobs = {x.get_position()[1]: x.get_text() for x in axes.get_yticklabels()}
    ends = {round(x.get_center()[1]): x.get_x() + x.get_width() for x in axes.patches}
    labels = {x.get_position()[1]: x.get_text().strip() for x in axes.texts}
    from_the_top = [(jobs[at], ends[at], labels[at]) for at in sorted(jobs, reverse=True)]
    assert from_the_top == [(job, ratio, f"{ratio:.2f}x JAX") for job, ratio in measured]
