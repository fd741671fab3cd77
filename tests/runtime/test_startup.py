"""Choosing a device, and GPUs and libraries that will not do. No card's settings are changed."""

import ctypes
import shutil
from pathlib import Path

import pytest
from processes import run_script
from wheels import require

import gpulinalg as gl
from gpulinalg._backends import selection
from gpulinalg._bindings import cublas, cusolver, library

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "GPULINALG_DEVICE": None}


def test_import_loads_nothing_heavy():
    result = run_script("""
        import sys
        before = set(sys.modules)  # cuda-bindings 12 imports its namespace as Python starts.
        import gpulinalg
        heavy = {"scipy", "cuda", "rich", "hypothesis", "cupy", "torch", "jax"}
        print(sorted(heavy & {name.partition(".")[0] for name in sys.modules.keys() - before}))
    """)
    assert (result.stdout, result.stderr) == ("[]\n", "")


def test_no_gpu_means_the_cpu_with_one_warning():
    script = "import gpulinalg as gl; gl.ones(1); print(gl.ones(1).device, gl.devices())"
    result = run_script(script, **NO_GPU, PYTHONWARNINGS="always")
    assert result.stdout == "cpu [Device('cpu')]\n"
    assert result.stderr.count("<string>:1: RuntimeWarning: gpulinalg is running on the CPU") == 1
    assert run_script(script, GPULINALG_DEVICE="cpu").stderr == ""


@pytest.mark.parametrize(
    ("setting", "words"), [("cuda", "A GPU was asked for"), ("gpu0", "'gpu0' does not name")]
)
def test_a_device_that_was_asked_for_is_never_replaced(setting, words):
    environment = {**NO_GPU, "GPULINALG_DEVICE": setting}
    result = run_script("import gpulinalg as gl; gl.ones(1)", **environment)
    assert "DeviceError" in result.stderr
    assert words in result.stderr


def test_unusable_gpus_are_each_explained(monkeypatch):
    def refuse(ordinal):
        raise gl.DeviceError(f"Cause {ordinal}.", f"Cure {ordinal}.")

    monkeypatch.delenv("GPULINALG_DEVICE", raising=False)
    for name, value in {"_default": None, "opened": {}, "_open_gpu": refuse}.items():
        monkeypatch.setattr(selection, name, value)
    monkeypatch.setattr(selection, "gpu_census", lambda: (2, ""))
    with pytest.raises(
        gl.DeviceError, match=r"cuda:0: Cause 0. Cure 0.\s+cuda:1: Cause 1. Cure 1."
    ):
        gl.current_device()


def test_plain_cuda_follows_the_environment(monkeypatch):
    monkeypatch.setenv("GPULINALG_DEVICE", "cuda:1")
    monkeypatch.setattr(selection, "_default", None)
    monkeypatch.setattr(selection, "_open", lambda ordinal: ordinal)
    assert selection.named("cuda") == 1


@pytest.mark.parametrize("setting", ["cuda:", "cuda:-1", "0", "cuda:0,1", "cuda:999999"])
def test_a_bad_setting_fails_each_call_but_not_the_import(setting):
    result = run_script(
        """
        import gpulinalg as gl
        for _ in range(2):
            try:
                gl.ones(1)
            except gl.DeviceError as error:
                print(error.cure)
        print(gl.ones((), device="cpu"))
        """,
        GPULINALG_DEVICE=setting,
    )
    first, second, on_cpu = result.stdout.splitlines()
    assert (first, on_cpu, result.stderr) == (second, "1.0", "")
    assert any(word in first for word in ("'cuda:N'", "gl.devices()", "nvidia-smi"))


@pytest.fixture
def driver():
    pytest.importorskip("cuda")
    from gpulinalg._backends.cuda.runtime import driver

    return driver


@pytest.fixture
def machine(monkeypatch, driver):
    """Describes GPUs to the driver's binding. None of them starts."""
    cu, results = driver.cu, driver.cu.CUresult
    fine = results.CUDA_SUCCESS

    def describe(*gpus, driver_version=13000, status="CUDA_ERROR_DEVICE_UNAVAILABLE"):
        def attribute(key, gpu):
            usual = {"COMPUTE_CAPABILITY_MAJOR": 9, "MEMORY_POOLS_SUPPORTED": 1}
            return fine, {**usual, **gpus[gpu]}.get(key.name.partition("ATTRIBUTE_")[2], 0)

        answers = {
            "cuInit": lambda flags: (fine,),
            "cuDeviceGetCount": lambda: (fine, len(gpus)),
            "cuDeviceGet": lambda ordinal: (fine, ordinal),
            "cuDeviceGetName": lambda room, gpu: (fine, b"Card\0"),
            "cuDeviceTotalMem": lambda gpu: (fine, 1 << 30),
            "cuDriverGetVersion": lambda: (fine, driver_version),
            "cuDeviceGetAttribute": attribute,
            "cuDevicePrimaryCtxRetain": lambda gpu: (getattr(results, status), None),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(cu, name, answer)
        with pytest.raises(gl.DeviceError) as caught:
            gl.current_device()
        return str(caught.value)

    monkeypatch.delenv("GPULINALG_DEVICE", raising=False)
    monkeypatch.setattr(driver.State, "started_cuda", driver.State.started_cuda)
    monkeypatch.setattr(selection, "_default", None)
    monkeypatch.setattr(selection, "opened", {})
    fresh = library.Library("cuBLAS", cublas.cublasStatus_t)
    vars(fresh).update(path="libcublas.so.13", version=(13, 1, 0))
    monkeypatch.setattr(cublas, "LIBRARY", fresh)
    return describe


@pytest.mark.parametrize("status", ["CUDA_ERROR_DEVICE_UNAVAILABLE", "CUDA_ERROR_UNKNOWN"])
def test_each_unusable_gpu_has_its_cause_and_cure(machine, status):
    gpus = [{"COMPUTE_MODE": 2}, {"COMPUTE_MODE": 3}, {}]
    gpus += [{"COMPUTE_CAPABILITY_MAJOR": 7}, {"MEMORY_POOLS_SUPPORTED": 0}]
    gpus += [{"MEMORY_POOLS_SUPPORTED": 0, "TCC_DRIVER": 1}]
    _, *lines, cure = machine(*gpus, status=status).splitlines()
    words = [
        ("prohibited", "administrator"),
        ("held by another process", "Wait"),
        (status, "nvidia-smi"),
        ("capability 7.0", "cu12", "fresh environment"),
        ("memory pools", "Update the driver"),
        ("TCC mode", "nvidia-smi -dm"),
    ]
    for ordinal, (line, wanted) in enumerate(zip(lines, words, strict=True)):
        assert all(word in line for word in (f"cuda:{ordinal}", *wanted))
    assert "GPULINALG_DEVICE=cpu" in cure


def test_a_driver_that_is_older_than_the_library(machine):
    message = machine({}, driver_version=12080)
    assert "libcublas.so.13 needs CUDA 13, but the driver supports 12" in message
    assert "'gpulinalg[cu12]' in a fresh environment" in message


def test_a_gpu_with_no_library_is_no_reason_to_take_the_cpu(machine):
    vars(cublas.LIBRARY).pop("path")
    vars(cublas.LIBRARY).pop("version")
    cublas.LIBRARY.name = "absent"
    cublas.LIBRARY.declare("absentGetProperty")
    message = machine({})
    assert "cuda:0: cuBLAS did not load" in message
    assert "gpulinalg[cu13]" in message


def test_a_driver_that_lacks_a_function(driver):
    def cuNovelty():
        raise RuntimeError('Function "cuNovelty_v2" not found')

    with pytest.raises(gl.DeviceError, match=r"too old for cuNovelty.* fresh environment"):
        driver.check(cuNovelty)


@pytest.mark.gpu
def test_a_missing_cusolver_breaks_only_its_own_routines():
    result = run_script("""
        import gpulinalg as gl
        from gpulinalg._bindings import cusolver
        vars(cusolver.LIBRARY)["path"] = "libabsent.so"
        print(gl.cholesky(gl.gram(gl.eye(3))).get().sum())
        print(gl.qr(gl.eye(3)).R.get().sum())
        gl.qr(gl.eye(3), method="vendor")
    """)
    assert result.stdout == "3.0\n3.0\n"
    assert "DeviceError: cuSOLVER did not load (libabsent.so" in result.stderr


@pytest.mark.gpu
@pytest.mark.usefixtures("vendors_eigh")
def test_a_cusolver_with_no_batched_eigensolver(monkeypatch):
    monkeypatch.setitem(vars(cusolver.LIBRARY), "version", (11, 6, 1))
    with gl.profile() as profile:
        values = gl.eigh(gl.eye(3) * [[[1]], [[2]]], eigvals_only=True)
    assert values.get().tolist() == [[1] * 3, [2] * 3]
    assert "cusolverDnXsyevd" in [call.routine for call in profile.calls]


@pytest.mark.gpu
def test_a_ztrmm_that_is_known_to_be_wrong_is_refused(monkeypatch):
    monkeypatch.setitem(vars(cublas.LIBRARY), "version", (12, 9, 1))
    a, b = gl.ones(4, complex), gl.ones(2, complex)
    monkeypatch.setattr(a._view.backend.context, "capability", "8.9")
    with pytest.raises(gl.ArgumentError, match=r"known defect in cuBLAS 12\.9\.1"):
        gl.blas.ztrmm("R", "L", "N", "N", 1, 2, 1, a, 2, b, 1)
    assert b.get().tolist() == [1, 1]


LOAD = """
    import gpulinalg as gl
    from gpulinalg._bindings import cublas
    try:
        print(cublas.LIBRARY.version)
    except gl.DeviceError as error:
        print(error)
"""


@pytest.fixture
def own_half():
    require(lambda: cublas.LIBRARY.dll, "cuBLAS")
    return Path(library.loaded_files("libcublasLt.")[0])


def test_another_cublaslt_first_on_the_library_path(own_half, tmp_path):
    """It is some other library under that name, so no routine would link to it."""
    other = library.loaded_files("libm.", "libm-")[0]
    stray = shutil.copy(other, tmp_path / f"libcublasLt.so.{cublas.LIBRARY.version[0]}")
    answer = run_script(LOAD, LD_LIBRARY_PATH=str(tmp_path)).stdout
    works = answer == f"{cublas.LIBRARY.version}\n"
    assert works or (str(stray) in answer and "libcublas.so" in answer)


def test_a_stray_half_that_does_not_link_is_named(own_half, monkeypatch):
    def refuse(path):
        raise OSError(f"{path}: undefined symbol: cublasLtNovelty, version libcublasLt.so.13")

    fresh = library.Library("cuBLAS", cublas.cublasStatus_t)
    path = fresh.path
    monkeypatch.setattr(ctypes, "CDLL", refuse)
    with pytest.raises(gl.DeviceError, match="LD_LIBRARY_PATH") as caught:
        fresh.dll  # noqa: B018
    assert path in caught.value.cause
    assert str(own_half) in caught.value.cause


def test_a_stray_half_that_links_must_be_a_copy_of_the_right_one(own_half, monkeypatch, tmp_path):
    def load_beside(name, size):
        with open(tmp_path / name, "wb") as stray:
            stray.truncate(size)
        monkeypatch.setattr(library, "loaded_files", lambda start: [stray.name] * (start in name))
        return library.Library("cuBLAS", cublas.cublasStatus_t).dll

    assert load_beside(own_half.name, own_half.stat().st_size).cublasCreate_v2
    assert load_beside("libcublasLt.so.11", 1).cublasCreate_v2  # Another library's, and unused
    with pytest.raises(gl.DeviceError, match="loaded first") as caught:
        load_beside(own_half.name, 1)
    assert str(tmp_path / own_half.name) in caught.value.cause
    assert cublas.LIBRARY.path in caught.value.cause
