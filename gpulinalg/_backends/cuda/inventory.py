"""What the driver says of itself and of each GPU, without starting one."""

from typing import Any

from gpulinalg._backends.cuda.driver import Gpu, check, cu

_COMPUTE_MODES = {0: "default", 2: "prohibited", 3: "exclusive"}


def supported_cuda() -> str:
    major, rest = divmod(check(cu.cuDriverGetVersion), 1000)
    return f"{major}.{rest // 10}"


def gpu_facts(ordinal: int) -> dict[str, Any]:
    gpu = Gpu(ordinal)
    return {
        "name": gpu.gpu_name,
        "capability": "{}.{}".format(*divmod(gpu.architecture, 10)),
        "total_bytes": gpu.total_bytes,
        "compute_mode": _COMPUTE_MODES.get(gpu.attribute("COMPUTE_MODE"), "unknown"),
    }
