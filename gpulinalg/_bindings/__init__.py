"""Hand-written ctypes prototypes, and the libraries that they bind. Importing loads neither."""
