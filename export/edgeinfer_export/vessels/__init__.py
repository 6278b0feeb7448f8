"""Vessel segmentation, and its adaptation to a new device without masks (GrInAdapt)."""
