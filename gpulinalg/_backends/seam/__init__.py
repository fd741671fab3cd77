"""The seam: the interface between the shared code and a device."""
