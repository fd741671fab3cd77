"""Our own kernels: their CUDA source, their launchers, and NVRTC with its disk cache."""
