"""Iterative solvers, written with the public operations."""
