"""The CPU backend, which runs every job on NumPy and on SciPy's BLAS and LAPACK."""
