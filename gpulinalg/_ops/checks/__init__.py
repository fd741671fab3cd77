"""Checks of arguments, operands and shapes, which come before anything is written."""
