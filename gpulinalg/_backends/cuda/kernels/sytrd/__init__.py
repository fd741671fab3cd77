"""Householder's reduction of a large Hermitian matrix to tridiagonal form."""
