"""The manual's examples run."""

import re
import runpy

import pytest
from processes import ROOT

import gpulinalg as gl

EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}", marks=[pytest.mark.gpu] * ("gl.raw" in code))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, tmp_path):
    assert "assert " in code
    (tmp_path / "example.py").write_text(code)
    runpy.run_path(str(tmp_path / "example.py"), run_name="__main__")


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    assert [name for name in gl.__all__ if name not in manual] == []
