"""Image and capsule kernels: compiled by Numba where it is installed, plain NumPy elsewhere."""

from edgeinfer.kernels.resizing import resize_normalize

__all__ = ["resize_normalize"]
