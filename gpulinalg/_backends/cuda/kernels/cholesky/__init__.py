"""The Cholesky factorisation."""
