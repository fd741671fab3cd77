"""Turns the probes' facts into doctor's report: what is here, what is wrong, and the cure."""

import os
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from typing import Any

import gpulinalg as gl
from gpulinalg._bindings.cublas import WEAKENS_EMULATION
from gpulinalg._bindings.defects import DEFECTS
from gpulinalg._bindings.toolkits import newest_passed
from gpulinalg._cli import probes
from gpulinalg._cli.probes import Facts

_PACKAGES = ("numpy", "scipy", "cuda-bindings", "cuda-core", "cuda-pathfinder")
_LIBRARIES = ("cuBLAS", "cuSOLVER", "NVRTC")
_CHANGES_RESULTS = {
    "CUBLAS_EMULATE_DOUBLE_PRECISION": "lets cuBLAS emulate float64, with a weaker error bound",
    "CUBLAS_EMULATE_SINGLE_PRECISION": "lets cuBLAS emulate float32",
    "CUBLAS_EMULATION_STRATEGY": "chooses when cuBLAS emulates",
    **WEAKENS_EMULATION,
    "NVIDIA_TF32_OVERRIDE": "can make float32 products keep only 11 bits",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "makes PyTorch's float32 products keep only 11 bits",
    "CUPY_TF32": "makes CuPy's float32 products keep only 11 bits",
}
_CHANGES_BEHAVIOUR = {
    "GPULINALG_DEVICE": "chooses the default device",
    "GPULINALG_DEBUG": "checks every call, which is slow",
    "GPULINALG_CACHE_DIR": "holds the compiled kernels",
    "CUDA_VISIBLE_DEVICES": "hides and renumbers GPUs",
    "CUDA_DEVICE_ORDER": "renumbers GPUs",
    "CUDA_LAUNCH_BLOCKING": "waits for every kernel, which is slow",
    "CUBLAS_WORKSPACE_CONFIG": "changes cuBLAS's choice of kernels, and so the last bits",
    "LD_PRELOAD": "can replace any library",
    **dict.fromkeys(("LD_LIBRARY_PATH", "CUDA_HOME", "CUDA_PATH"), "is searched for libraries"),
}


class _Findings:
    """The problems, which stop or spoil work here, and the notices, which are worth knowing."""

    def __init__(self) -> None:
        self.problems: list[dict[str, str]] = []
        self.notices: list[dict[str, str]] = []

    def add(self, subject: str, cause: str, cure: str, serious: bool = True) -> None:
        listed = self.problems if serious else self.notices
        same = next((x for x in listed if (x["cause"], x["cure"]) == (cause, cure)), None)
        if same:
            same["subject"] += f", {subject}"
        else:
            listed.append({"subject": subject, "cause": cause, "cure": cure})

    def take(self, subject: str, facts: Facts, serious: bool = True) -> bool:
        """Record the trouble in a probe's facts, and return whether there was any."""
        if "trouble" in facts:
            self.add(subject, facts["trouble"]["cause"], facts["trouble"]["cure"], serious)
        return "trouble" in facts


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _environment(findings: _Findings) -> list[dict[str, Any]]:
    variables = []
    for name, effect in {**_CHANGES_RESULTS, **_CHANGES_BEHAVIOUR}.items():
        if (value := os.environ.get(name)) is not None:
            switch = name in _CHANGES_RESULTS or name in ("GPULINALG_DEBUG", "CUDA_LAUNCH_BLOCKING")
            off_values = ("",) if name in WEAKENS_EMULATION else ("", "0")
            off = switch and value.strip() in off_values
            changes = name in _CHANGES_RESULTS and not off
            effect = "is off" if off else effect
            variables.append(
                {"name": name, "value": value, "effect": effect, "changes_results": changes}
            )
            if changes:
                cure = f"Unless that is meant, unset {name}."
                findings.add(name, f"It {effect}.", cure, serious=False)
    return variables


def _explain_missing_gpu(findings: _Findings, reason: str) -> None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if "did not import" in reason:
        cure = "For a GPU, run pip install --force-reinstall 'gpulinalg[cu13]'."
    elif "stub" in reason:
        cure = "Take the folder called stubs out of LD_LIBRARY_PATH. It is only for linking."
    elif visible is not None and "shows no GPU" in reason:
        cure = "CUDA_VISIBLE_DEVICES may hide them all. Unset it, or ask a scheduler for a GPU."
    else:
        cure = (
            "If this machine has an NVIDIA GPU, install its driver and see that nvidia-smi shows "
            "it. A container needs --gpus all, and a batch job must ask for a GPU."
        )
    findings.add("GPU", f"There is none to use, because {reason}.", cure, serious="stub" in reason)


def _check_copies(findings: _Findings, files: list[str], serious: bool) -> None:
    """Check that cuBLAS and cuBLASLt, which must be of one release, come from one folder."""
    pair = [path for path in files if os.path.basename(path).startswith("libcublas")]
    if len({os.path.dirname(path) for path in pair}) > 1:
        findings.add(
            "cuBLAS",
            f"Its files come from different installations: {' and '.join(pair)}.",
            "Take the stray one's folder out of LD_LIBRARY_PATH and LD_PRELOAD.",
            serious,
        )


def _check_version(findings: _Findings, title: str, version: tuple[int, ...]) -> None:
    if version > (passed := newest_passed(title, version[0])):
        findings.add(
            title,
            f"{_dotted(version)} is newer than {_dotted(passed)}, the newest that has passed "
            "gpulinalg's tests.",
            "Run gpulinalg check to try it on this machine.",
            serious=False,
        )


def _try_device(device: Facts) -> Facts:
    """Run a device's probes in turn, because an exclusive GPU serves one process at a time."""
    name = device["device"]
    tried = probes.ask("jobs", name)
    if name == "cpu" or "trouble" in tried:
        return tried
    return {**tried, "kernels": probes.ask("kernels", name)}


def _judge_kernels(findings: _Findings, name: str, facts: Facts) -> Facts:
    troubles = [findings.take(f"kernels on {name}", x) for x in facts.get("obstacles", [facts])]
    return {"tried": facts.get("tried", 0), "passed": not any(troubles)}


def _examine(findings: _Findings, device: Facts, tried: Facts) -> Facts:
    name = device["device"]
    if findings.take(name, device) or findings.take(name, tried):
        return {**device, "usable": False, "jobs": {}, "kernels": None}
    jobs = {
        job: not findings.take(f"{job} on {name}", facts) for job, facts in tried["jobs"].items()
    }
    kernels = _judge_kernels(findings, name, tried["kernels"]) if "kernels" in tried else None
    if device.get("compute_mode") == "exclusive":
        cause = "It is in exclusive mode, so a second process cannot start on it."
        cure = "Give each process its own GPU by GPULINALG_DEVICE."
        findings.add(name, cause, cure, serious=False)
    free = tried["free_bytes"]
    return {**device, "usable": True, "free_bytes": free, "jobs": jobs, "kernels": kernels}


def diagnose() -> dict[str, Any]:
    findings = _Findings()
    variables = _environment(findings)
    with ThreadPoolExecutor() as threads:
        asked = {title: threads.submit(probes.ask, "library", title) for title in _LIBRARIES}
        core = threads.submit(probes.ask, "core")
        driver = probes.ask("driver")
        # Ask before trying the devices, because an exclusive GPU serves one process at a time.
        default = probes.ask("default")
        devices = [*driver.get("gpus", []), {"device": "cpu", "name": "CPU"}]
        tried = list(threads.map(_try_device, devices))
    libraries = {title: future.result() for title, future in asked.items()}
    has_gpu = len(devices) > 1

    if not findings.take("Driver", driver) and not has_gpu:
        _explain_missing_gpu(findings, driver["reason"])
    for title, facts in libraries.items():
        findings.take(title, facts, serious=has_gpu)
    findings.take("cuda.core", core.result(), serious=has_gpu)
    answers = [driver, *libraries.values(), *tried]
    files = sorted({path for facts in answers for path in facts.get("files", [])})
    _check_copies(findings, files, serious=has_gpu)
    devices = [_examine(findings, *pair) for pair in zip(devices, tried, strict=True)]
    if os.environ.get("GPULINALG_DEVICE") or not findings.problems:
        findings.take("Default device", default)

    versions = {title: tuple(x["version"]) for title, x in libraries.items() if "version" in x}
    for title, version in versions.items():
        _check_version(findings, title, version)
    capabilities = {device["capability"] for device in devices if "capability" in device}
    release = re.search(r"/libcuda\.so\.([0-9]+\.[0-9.]+)", " ".join(files))
    return {
        "passed": not findings.problems,
        "device": default.get("device"),
        "software": {
            "gpulinalg": gl.__version__,
            "Python": platform.python_version(),
            **{name: _package_version(name) for name in _PACKAGES},
        },
        "driver": {"version": release and release[1], "cuda": driver.get("cuda")},
        "devices": devices,
        "libraries": {
            title: {"version": _dotted(versions[title]), "path": facts["path"]}
            if title in versions
            else None
            for title, facts in libraries.items()
        },
        "files": files,
        "defects": [
            {"routine": x.routine, "defect": x.defect, "cure": x.cure}
            for x in DEFECTS
            if x.applies(versions, capabilities)
        ],
        "environment": variables,
        "problems": findings.problems,
        "notices": findings.notices,
    }
