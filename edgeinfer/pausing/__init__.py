"""Pausing safely: the controller, the moves, the food guard and Klipper's include file. Nothing here needs NumPy."""
