"""A sparse matrix times a dense block."""
