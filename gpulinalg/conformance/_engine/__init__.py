"""Generates, runs, shrinks and reports cases, for any routine."""
