"""From a picture to a network's input."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from edgeinfer.backend import accelerated_by
from edgeinfer.kernels import checks, compiled, reference
from edgeinfer.kernels.checks import FLOAT32, UINT8, KernelArgumentError

_LONGEST_SIDE = 1 << 16


def resize_normalize(
    image: np.ndarray,
    size: Sequence[int],
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    *,
    out: np.ndarray | None = None,
    threads: int = 1,
) -> np.ndarray:
    """Resize to `size`, (height, width), by area averaging, and return (pixel - mean) / std, float32, channels first.

    uint8 pixels are divided by 255 first. `mean` and `std` are one number, or one for each channel.
    """
    image = checks.image(image)
    threads = checks.threads(threads)
    if not isinstance(size, (tuple, list, np.ndarray)) or np.shape(np.asarray(size, object)) != (2,):
        raise KernelArgumentError(f"size must be (height, width), not {size!r}")
    height, width = (checks.integer("each side of size", side, 1, _LONGEST_SIDE) for side in size)
    images = checks.as_batch(image)
    count, _, _, channels = images.shape
    centre = checks.numbers("mean", mean, channels, "channels")
    spread = checks.numbers("std", std, channels, "channels")
    if not (spread > 0).all():
        raise KernelArgumentError(f"std must be above 0, not {spread.tolist()}")
    gain, offset = 1 / (spread * 255 if image.dtype == UINT8 else spread), -centre / spread

    shape = (count, channels, height, width)
    out = checks.output(out, shape[4 - image.ndim :], FLOAT32)
    images = checks.source(images, out)
    if accelerated_by("numba"):
        compiled.resizing.resize_normalize(images, gain, offset, out.reshape(shape), threads)
    else:
        reference.resize_normalize(images, gain, offset, out.reshape(shape))
    return out
