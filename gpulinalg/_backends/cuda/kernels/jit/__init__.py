"""Compiling, caching, proving and loading kernels at their first use."""
