"""Validation, planning and dispatch, on Views and host arrays. The same on every device."""
