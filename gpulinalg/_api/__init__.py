"""The public functions and scopes, with their docstrings."""
