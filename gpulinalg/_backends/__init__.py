"""The seam: one small protocol, which the CUDA and CPU devices implement."""
