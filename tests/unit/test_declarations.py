"""A job's declaration is what orders it, so it must name every view that the job takes."""

import inspect

import pytest

from gpulinalg._backends.seam.declarations import JOBS
from gpulinalg._backends.seam.protocol import Backend


@pytest.mark.parametrize("job", JOBS.values(), ids=list(JOBS))
def test_each_view_is_declared_once(job):
    parameters = list(inspect.signature(getattr(Backend, job.name)).parameters.values())[1:]
    views = [at for at, parameter in enumerate(parameters) if "View" in str(parameter.annotation)]
    assert sorted(job.read + job.written) == views
