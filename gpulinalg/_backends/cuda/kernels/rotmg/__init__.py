"""The modified Givens rotation, which some versions of cuBLAS get wrong."""
