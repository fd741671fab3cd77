"""Copies, arithmetic and reductions on arrays of any strides."""
