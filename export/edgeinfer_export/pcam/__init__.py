"""A small CNN for tissue patches (Guidoum and Bouhenni, IJ-ICT 15(4), 2026)."""
