"""Fitting the detector to one printer, from examples and from feedback."""
