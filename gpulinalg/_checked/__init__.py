"""What gl.blas and gl.lapack are made of. Each routine is derived from its entry in the table."""
