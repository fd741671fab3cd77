"""Fresh interpreters, for what happens once in a process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def environment_with(first_on_path=None, **changes):
    """For a child that imports this checkout. A variable set to None is removed."""
    folders = [first_on_path, ROOT, ROOT / "tests" / "support", os.environ.get("PYTHONPATH")]
    usual = {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, folders))),
        "PYTHONSAFEPATH": "1" if first_on_path else None,
        "PYTHONWARNINGS": "error:gpulinalg will:RuntimeWarning",
    }
    merged = {**os.environ, **usual, **changes}
    return {name: value for name, value in merged.items() if value is not None}


def run(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments],
        env=environment_with(**environment),
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


def run_script(script, **environment):
    return run("-c", textwrap.dedent(script), **environment)
