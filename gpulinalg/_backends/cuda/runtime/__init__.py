"""The driver: contexts, streams, memory, and the ordering of work between streams."""
