"""Public names and signatures. Programs depend on them, so a pinned line never changes."""

import runpy

import pytest
from processes import ROOT

pytest.importorskip("distributed")
REFERENCE = runpy.run_path(str(ROOT / "tools" / "reference.py"))


def test_they_are_as_pinned():
    pinned = (ROOT / "tests" / "data" / "public-names.txt").read_text().splitlines()
    assert sorted(REFERENCE["signatures"]()) == sorted(pinned)


@pytest.mark.parametrize(("file", "writer"), [("api.md", "page"), ("routines.md", "routines_page")])
def test_the_reference_is_current(file, writer):
    written = (ROOT / "docs" / "reference" / file).read_text()
    assert written == REFERENCE[writer](), "Run python tools/reference.py"


def test_no_other_module_is_public():
    files = (path.relative_to(ROOT).with_suffix("") for path in ROOT.glob("gpulinalg/**/*.py"))
    names = {".".join(file.parts).removesuffix(".__init__") for file in files}
    extra = {"gpulinalg.errors", "gpulinalg.raw.cublas", "gpulinalg.raw.cusolver"}
    assert {name for name in names if "._" not in name} == {*REFERENCE["MODULES"], *extra}
