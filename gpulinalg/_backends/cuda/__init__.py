"""The CUDA device. cuda-python is used here and nowhere above."""
