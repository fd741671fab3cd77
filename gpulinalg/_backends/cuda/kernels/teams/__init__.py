"""The plans, launcher and proofs of the kernels that are built on include/team.cuh."""
