"""Hand-written ctypes prototypes. Importing them loads nothing."""
