"""The matrix product: on the device, in panels, or in tiles from the host."""
