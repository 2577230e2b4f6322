"""Grids of runs, and their tables. Needs only Python 3.9 and its standard library."""
