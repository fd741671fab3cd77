"""The conformance kit's oracles, as assertions."""

import numpy as np

from gpulinalg.conformance import Case, oracles, replay
from gpulinalg.conformance._engine.storage import Storage, host


def assert_product(result, a, b, alpha=1, beta=0, before=None):
    ratio = oracles.product_ratio(result, a, b, alpha, beta, before, random_data=True)
    assert ratio < oracles.PRODUCT_LIMIT


def assert_inverse(result, a, lower, unit=False):
    kept = {"lower": lower, "unit_diagonal": unit}
    assert (host(result) == oracles.triangle(result, **kept)).all()
    assert oracles.inverse_ratio(result, oracles.triangle(a, **kept)) < oracles.INVERSE_LIMIT


def assert_conforms(case, method="auto"):
    report = replay(case, method=method)
    assert report.passed, report


def assert_sound(routine, **arguments):
    storages = {name: Storage() for name, x in arguments.items() if isinstance(x, np.ndarray)}
    assert_conforms(Case(routine, arguments, storages))
