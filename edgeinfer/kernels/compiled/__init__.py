"""The Numba loops. Each family is imported, and compiled, when it is first called."""
