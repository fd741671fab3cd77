"""Iterative solvers. Their iterations use only the public operations."""
