"""The row permutation of an LU factorisation."""
