"""The CUDA backend. Nothing above this package uses cuda-python."""
