"""Triangular solves and inverses."""
