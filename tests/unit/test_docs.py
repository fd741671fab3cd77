"""The manual's examples run."""

import re
import runpy

import pytest
from processes import ROOT

import gpulinalg as gl

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def marks_for(code):
    return [pytest.mark.gpu] if "gl.raw" in code or "cuda.core" in code else []


EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}", marks=marks_for(code))
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, tmp_path):
    if "dask" in code:
        pytest.importorskip("distributed")
    assert "assert " in code
    (tmp_path / "example.py").write_text(code)
    runpy.run_path(str(tmp_path / "example.py"), run_name="__main__")


def test_every_public_name_is_in_the_manual():
    manual = "".join(x.read_text() for x in ROOT.glob("docs/**/*.md") if x.name != "api.md")
    assert [name for name in gl.__all__ if name not in manual] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
