"""How many of a sample's bits are in use. It is never taken from the picture's range: a dim specimen must stay dim."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from edgeinfer.errors import EdgeinferError

UNIT = 0  # stands for floating-point samples from 0 to 1


@dataclass(frozen=True)
class Depth:
    stated: int | None = None
    """By the user, whose word comes before the file's."""
    usual: int | None = None
    """That of the model's training images, for a file that does not say."""

    def bits(
        self,
        dtype: np.dtype,
        planes: Iterable[np.ndarray],
        *,
        stored: int | None = None,
        significant: int | None = None,
    ) -> int:
        """`stored` and `significant` are the file's. `planes` are read only for as long as there is doubt."""
        whole = 8 * dtype.itemsize
        stored = 1 if dtype.kind == "b" else stored or whole
        if dtype.kind not in "buif":
            raise EdgeinferError(f"its samples are {dtype.name}, which is no brightness: save it with 8 or 16 bits")
        if dtype.kind in "bu" and stored <= 8:
            return stored
        if dtype.kind == "f":
            if not any(plane.max() > 1 for plane in planes):
                return UNIT
            return self._given("its samples are floating-point, and go above 1")
        if stored < whole:
            return min(self.stated or stored, stored)
        if significant and significant < whole:
            return self.stated or significant
        if dtype.kind == "i":
            return self._given("its samples are signed")
        if self.stated or self.usual:
            return self._given("")
        brightest = 0
        for plane in planes:
            brightest = max(brightest, int(plane.max()))
            if brightest >> (whole - 1) or (whole == 16 and _is_widened(plane)):
                return whole
        if not brightest:
            return whole
        return self._given(f"its {whole}-bit samples stop at {brightest}, so it is either dim or has fewer bits")

    def _given(self, doubt: str) -> int:
        if (bits := self.stated or self.usual) is None:
            raise EdgeinferError(f"{doubt}: say how many bits are in use, from 8 to 16, with --bit-depth")
        return bits


def _is_widened(plane: np.ndarray) -> bool:
    """Eight bits that were stretched to sixteen, or moved to their top, show it in the low byte."""
    high, low = plane >> 8, plane & 255
    return bool(np.ptp(high) > 0 and (not low.any() or (low == high).all()))


def to_eight_bits(samples: np.ndarray, bits: int) -> np.ndarray:
    if samples.dtype == np.uint8 and bits == 8:
        return samples
    if not np.isfinite(brightest := samples.max()) or samples.min() < 0:
        raise EdgeinferError("some of its samples are negative or not numbers: save it with 8 or 16 unsigned bits")
    if bits < 8:
        return np.rint(samples.astype(np.float32) * (255 / max(1, 2**bits - 1))).astype(np.uint8)
    if int(brightest) >> bits:
        raise EdgeinferError(
            f"a sample is {int(brightest)}, which does not fit the bit depth of {bits}: set it with --bit-depth"
        )
    whole = samples.astype(np.uint32) if samples.dtype.kind == "f" else samples
    return (whole >> (bits - 8)).astype(np.uint8)
