"""The Hermitian eigenproblem."""
