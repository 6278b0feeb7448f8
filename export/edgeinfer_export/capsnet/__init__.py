"""The ACSF and LBP capsule network (Yeboah et al., IJ-AI 15(4), 2026)."""
