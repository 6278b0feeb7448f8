"""The general classifier: a kernel probe on a frozen, pretrained vision transformer."""
