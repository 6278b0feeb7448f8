"""Image and capsule kernels: compiled by Numba where it is installed, plain NumPy elsewhere.

Images are uint8 or float32, shaped (H, W), (H, W, C) or (N, H, W, C). Every kernel takes `out`, an array for the
result, and `threads`, the most cores to use. See docs/kernels.md.
"""

from edgeinfer.kernels.capsules import route, squash, votes
from edgeinfer.kernels.resizing import resize_normalize
from edgeinfer.kernels.smoothing import acsf, gaussian, normalize_contrast
from edgeinfer.kernels.texture import lbp, lbp_circular, lbp_histogram

__all__ = [
    "acsf",
    "gaussian",
    "lbp",
    "lbp_circular",
    "lbp_histogram",
    "normalize_contrast",
    "resize_normalize",
    "route",
    "squash",
    "votes",
]
