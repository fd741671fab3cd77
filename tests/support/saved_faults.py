"""The case on which the kit caught each wrong routine, kept so that the quick tests need no search.

To find them all again: python tests/support/saved_faults.py. Name faults to redo only those.
"""

import shutil
import sys
import tempfile

from processes import ROOT
from wrong_routines import FAULTS

import gpulinalg as gl
from gpulinalg import conformance

FOLDER = ROOT / "tests" / "data" / "faults"
MAX_BYTES = 64_000
# These are left to the slow tests' search.
UNSAVED = {
    # Their cases are too large to keep.
    "close_singular_values_unsorted",
    "columns_past_the_grid_limit",
    "dropped_tail_of_a_very_long_sum",
    "eigenvectors_wrong_past_1024",
    "inverse_wrong_past_1024",
    "second_panel_wrong_with_many_sides",
    "tf32_in_large_products_only",
    "unstable_above_large_leaves",
    # Their shrunk cases only just fail, and may pass with another processor's rounding.
    "close_eigenvalues_unsorted",
    "solve_by_the_inverse",
}
SAVED = [name for name in FAULTS if name not in UNSAVED]


def load_case(name):
    return conformance.load(FOLDER / f"{name}.npz").case


def find_and_save(name):
    routine, implementation, _ = FAULTS[name]
    with gl.device("cpu"):
        failure = conformance.check(routine, implementation).failure
    if failure is None:
        sys.exit(f"The kit does not catch {name}.")
    with tempfile.TemporaryDirectory() as scratch:
        file = failure.save(scratch).with_suffix(".npz")
        if (size := file.stat().st_size) > MAX_BYTES:
            sys.exit(f"The case of {name} takes {size} bytes. Add the name to UNSAVED.")
        FOLDER.mkdir(exist_ok=True)
        shutil.copyfile(file, FOLDER / f"{name}.npz")
    print(f"{name}: {failure.case!r}")


if __name__ == "__main__":
    for name in sys.argv[1:] or SAVED:
        find_and_save(name)
