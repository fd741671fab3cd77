"""tensordot and einsum: contractions of tensors, two at a time, as matrix products."""
