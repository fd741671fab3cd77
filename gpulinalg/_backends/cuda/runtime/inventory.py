"""Queries the driver and each GPU, and checks that we can use them. No context is created."""

from typing import Any

from gpulinalg._backends.cuda.runtime.driver import Gpu, check, cu
from gpulinalg._bindings import cublas
from gpulinalg._bindings.library import INSTALL_CURE
from gpulinalg.errors import DeviceError

_COMPUTE_MODES = {0: "default", 2: "prohibited", 3: "exclusive"}


def supported_cuda() -> str:
    major, rest = divmod(check(cu.cuDriverGetVersion), 1000)
    return f"{major}.{rest // 10}"


def require_fit(gpu: Gpu) -> None:
    """Raise unless the driver and the GPU support our cuBLAS and stream-ordered memory pools."""
    needed, supported = cublas.LIBRARY.version[0], gpu.driver_version // 1000
    if needed > supported:
        raise DeviceError(
            f"{cublas.LIBRARY.path} needs CUDA {needed}, but the driver supports {supported}.",
            f"Update the driver, or match it. {INSTALL_CURE}",
        )
    if needed >= 13 and gpu.architecture < 75:
        raise DeviceError(
            f"{gpu.gpu_name} has compute capability {gpu.capability}, but {cublas.LIBRARY.path} "
            "needs 7.5 or newer.",
            "Install 'gpulinalg[cu12]' in a fresh environment.",
        )
    if not gpu.attribute("MEMORY_POOLS_SUPPORTED"):
        if gpu.attribute("TCC_DRIVER"):
            raise DeviceError(
                f"{gpu.gpu_name} is in TCC mode, which has no stream-ordered memory pools.",
                "As an administrator, switch it to WDDM or MCDM mode with nvidia-smi -dm.",
            )
        raise DeviceError(
            f"{gpu.gpu_name} has no stream-ordered memory pools with this driver.",
            "Update the driver. On a virtual GPU, enable unified memory.",
        )


def gpu_facts(ordinal: int) -> dict[str, Any]:
    gpu = Gpu(ordinal)
    return {
        "name": gpu.gpu_name,
        "capability": gpu.capability,
        "total_bytes": gpu.total_bytes,
        "compute_mode": _COMPUTE_MODES.get(gpu.attribute("COMPUTE_MODE"), "unknown"),
    }
