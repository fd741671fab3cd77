"""NVIDIA's headers and libraries, which need no GPU. CI must have them; elsewhere tests skip."""

import os
from pathlib import Path

import pytest

import gpulinalg as gl


def _missing(reason):
    if os.environ.get("GPULINALG_REQUIRE_WHEELS"):
        pytest.fail(reason)
    pytest.skip(f"{reason} (install the cu13 or cu12 extra)")


def require(load, what):
    try:
        return load()
    except (gl.DeviceError, ImportError):
        return _missing(f"needs {what}")


def header_folder(name):
    def find():
        from cuda.pathfinder import find_nvidia_header_directory

        return find_nvidia_header_directory(name)

    return Path(require(find, "cuda-python") or _missing(f"needs the {name} headers"))
