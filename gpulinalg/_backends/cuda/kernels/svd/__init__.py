"""The singular value decomposition of small matrices."""
