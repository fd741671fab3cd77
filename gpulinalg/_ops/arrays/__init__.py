"""Copies, transfers, indexing, arithmetic and reductions on arrays."""
