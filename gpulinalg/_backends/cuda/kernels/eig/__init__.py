"""The general eigenproblem."""
