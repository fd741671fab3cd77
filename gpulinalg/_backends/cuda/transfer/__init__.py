"""Copies between the host and a GPU."""
