"""What gl.blas and gl.lapack are made of."""
