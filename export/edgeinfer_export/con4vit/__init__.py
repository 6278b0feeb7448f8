"""Con4ViT, the print-failure detector."""
