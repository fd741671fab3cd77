"""Our own CUDA kernels, in one folder for each family of routines.

A folder holds the CUDA source, and these modules where it needs them:

- `plan.py` chooses the kernel, its macros and its grid, and needs no GPU.
- `parameters.py` declares each kernel's argument struct.
- `launch.py` packs that struct and launches the kernel.
- `proofs.py` has the small problem that a compiled kernel must solve before it is used.

`jit/` compiles, caches and loads the kernels, and `include/` has the headers that they share.
`teams/` plans and launches all the kernels that give each matrix of a batch to a team of threads.
"""
