"""Following a printer and pausing it safely. Nothing here needs NumPy."""
