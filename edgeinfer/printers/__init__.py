"""A file for each protocol, and the registry that names them. Nothing here needs NumPy."""
