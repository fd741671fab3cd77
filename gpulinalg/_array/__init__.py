"""The Array class, and the functions that make arrays."""
