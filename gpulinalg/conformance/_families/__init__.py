"""The cases and the judge of each family of routines."""
