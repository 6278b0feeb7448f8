"""Local binary patterns (LBP) and their histograms."""

from __future__ import annotations

import numpy as np

from edgeinfer.backend import accelerated_by
from edgeinfer.kernels import checks, compiled, reference
from edgeinfer.kernels.checks import FLOAT32, UINT8, KernelArgumentError

_CODE_TYPES = (UINT8, np.dtype(np.uint16), np.dtype(np.uint32))


def lbp(image: np.ndarray, *, uniform: bool = False, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
    """The uint8 code of each pixel's 3x3 neighbourhood, channel by channel. Edge pixels repeat outwards.

    A bit is set where the neighbour is at least the centre. Bit 0 is the right-hand neighbour, and the others follow
    anticlockwise. With `uniform`, a pattern with at most two changes gives its number of set bits, and any other 9.
    """
    image, uniform, threads = checks.image(image), checks.flag("uniform", uniform), checks.threads(threads)
    out = checks.output(out, image.shape, UINT8)
    images, codes = checks.as_batch(checks.source(image, out)), checks.as_batch(out)
    if accelerated_by("numba"):
        compiled.texture.lbp(images, uniform, codes, threads)
    else:
        reference.lbp(images, uniform, codes)
    return out


def lbp_circular(
    image: np.ndarray,
    points: int = 8,
    radius: float = 1.0,
    *,
    uniform: bool = False,
    out: np.ndarray | None = None,
    threads: int = 1,
) -> np.ndarray:
    """Like `lbp`, with `points` neighbours interpolated on a circle, in the smallest unsigned type that fits.

    With `uniform`, a pattern with more than two changes gives `points` + 1.
    """
    image, uniform, threads = checks.image(image), checks.flag("uniform", uniform), checks.threads(threads)
    points, radius = checks.integer("points", points, 1, 32), checks.positive("radius", radius, 256)
    out = checks.output(out, image.shape, UINT8 if uniform else np.min_scalar_type((1 << points) - 1))
    images, codes = checks.as_batch(checks.source(image, out)), checks.as_batch(out)
    if accelerated_by("numba"):
        compiled.texture.lbp_circular(images, points, radius, uniform, codes, threads)
    else:
        reference.lbp_circular(images, points, radius, uniform, codes)
    return out


def lbp_histogram(codes: np.ndarray, bins: int = 256, *, out: np.ndarray | None = None, threads: int = 1) -> np.ndarray:
    """The share of pixels with each code, as float32: (bins,), (C, bins) or (N, C, bins)."""
    codes, threads = checks.image(codes, "codes", _CODE_TYPES), checks.threads(threads)
    bins = checks.integer("bins", bins, 1, 1 << 16)
    images = checks.as_batch(checks.source(codes))
    count, height, width, channels = images.shape
    out = checks.output(out, (count, channels, bins)[4 - codes.ndim :], FLOAT32)
    if accelerated_by("numba"):
        counts = compiled.texture.count_codes(images, bins, threads)
    else:
        counts = reference.count_codes(images, bins)
    if counts[..., bins].any():
        raise KernelArgumentError(f"codes go up to {codes.max()}, which {bins} bins do not hold")
    out[...] = (counts[..., :bins] / (height * width)).reshape(out.shape)
    return out
