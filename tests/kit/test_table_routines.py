"""Every routine of BLAS and LAPACK passes the kit, and the kit's few cases cover its arguments."""

import itertools
import json
import random

import pytest

import gpulinalg as gl
from gpulinalg import conformance
from gpulinalg._cli import main
from gpulinalg._cli.options import EXAMPLES_OF_ALL
from gpulinalg._routines import FAMILIES, ROUTINES
from gpulinalg._routines.parameters import Flag
from gpulinalg.conformance._engine import routines, search
from gpulinalg.conformance._engine.draws import Options
from gpulinalg.conformance._engine.table.error_exits import error_exits
from gpulinalg.conformance._subjects.implementations import offers

DEFAULT = EXAMPLES_OF_ALL["normal"]
STRICT = Options.of("", None, True, None, matrices_only=False, skip_empty=False)


def keep_fixed_cases(monkeypatch, up_to):
    every = search.fixed_cases_of
    monkeypatch.setattr(
        search, "fixed_cases_of", lambda *given: (x for x in every(*given) if x.size <= up_to)
    )


def test_every_family_has_a_judge():
    assert [family for family in FAMILIES if family not in routines.JUDGES] == []


@pytest.mark.parametrize("routine", ROUTINES)
def test_a_routine_conforms(routine, device, monkeypatch):
    try:
        routines.require_on_device(routine)
    except gl.DeviceError as error:
        pytest.skip(str(error))
    if device == "cpu":  # The large cases are there for a GPU's limits.
        keep_fixed_cases(monkeypatch, up_to=128)
    report = conformance.check(routine, max_examples=DEFAULT)
    assert report.passed, report


@pytest.mark.parametrize("routine", [name for name in ROUTINES if offers("scipy", name)])
def test_scipy_conforms(routine, monkeypatch):
    keep_fixed_cases(monkeypatch, up_to=0)
    scipy = conformance.find_implementation("scipy", routine)
    report = conformance.check(routine, scipy, max_examples=6, seed=1)
    assert report.passed, report


def test_scipy_lacks_only_cublas_extensions():
    assert {name[1:] for name in ROUTINES if not offers("scipy", name)} == {"geam", "dgmm"}


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: repr(family).split()[-1])
def test_the_default_run_covers_flags_signs_scalars_and_error_exits(family):
    routine = list(family.routines.values())[-1]
    plan = routines.ROUTINES[routine.name].family.plan(STRICT)
    fixed = [
        x for x in search.fixed_cases_of(routine.name, routine.dtype, STRICT) if not x.extended
    ]
    dealt = list(itertools.islice(plan.deal(random.Random(0)), DEFAULT - len(fixed)))
    assert {x["error"] for x in dealt} == {None, *error_exits(routine, routines.JUDGES[family])}

    sound = [x for x in dealt if not x["error"]]
    for scalar in {"alpha", "beta"} & {*family.parameters}:
        assert {0, 1} <= {x[scalar] for x in sound}
    working = [x for x in sound if all(x.get(name, 1) for name in ("m", "n", "nrhs", "alpha"))]
    flags = [name for name, kind in family.parameters.items() if isinstance(kind, Flag)]
    names = flags + [name for name in family.parameters if name.startswith("inc")]
    seen = {tuple(x[name] for name in names) for x in working}
    for missed in {*itertools.product(*(plan.menu[name] for name in names))} - seen:
        values = dict(zip(names, missed, strict=True))
        assert not all(rule.holds(values) for rule in family.rules if rule.argument in flags)


def test_only_gpulinalg_gets_fortran_arrays_and_none():
    def kinds_of_buffer(options):
        plan = routines.ROUTINES["dgesvd"].family.plan(options)
        dealt = itertools.islice(plan.deal(random.Random(0)), DEFAULT)
        return {getattr(plan.build(picks).lay_out()["u"], "ndim", None) for picks in dealt}

    assert kinds_of_buffer(STRICT) == {None, 1, 2}
    others = Options.of("", None, True, False, matrices_only=False, skip_empty=False)
    assert kinds_of_buffer(others) == {1}


def test_the_command_takes_a_family_and_gives_many_rows_one_line_each(capsys):
    chosen = "gemv,iamax,nrm2,hemv,?trtri,ger,rot"
    assert main(["check", "--against", "scipy", "--examples", "2", "--routines", chosen]) == 0
    lines = [x for x in capsys.readouterr().out.splitlines() if x.rstrip().endswith("ok")]
    names = [line.partition(" s d c z")[0].strip() for line in lines]
    assert names[:5] == ["?gemv", "i?amax", "?nrm2", "?symv ?hemv", "?trtri"]
    assert len(lines) == 7


def test_a_routine_that_cusolver_lacks_is_not_run(monkeypatch, capsys):
    def too_old(*_, **__):
        raise gl.DeviceError("zhetrf needs cuSOLVER 12.3.2 or newer.")

    monkeypatch.setitem(
        routines.ROUTINES, "zhetrf", routines.ROUTINES["zhetrf"]._replace(ours=too_old)
    )
    with pytest.raises(gl.DeviceError, match="needs cuSOLVER"):
        conformance.check("zhetrf")
    command = ["check", "--examples", "2", "--routines", "zhetrf,dcopy"]
    assert main(command) == 0
    assert "Not run: zhetrf. zhetrf needs cuSOLVER" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [row["routine"] for row in report["not_run"]] == ["zhetrf"]
    assert [row["routine"] for row in report["results"]] == ["dcopy"]
