"""Whether a camera still sends new pictures."""

from __future__ import annotations

import zlib

import numpy as np

FROZEN = "the picture is frozen"
_FROZEN_AFTER_SECONDS, _FROZEN_AFTER_REPEATS = 30.0, 2


class Freshness:
    def __init__(self) -> None:
        self.is_frozen = False
        self._checksum, self._unchanged_since, self._repeats = -1, 0.0, 0

    def is_repeat(self, rgb: np.ndarray, seconds: float) -> bool:
        """A sensor's noise never gives the same picture twice, so a repeat is no new evidence."""
        checksum = zlib.crc32(rgb.data)
        if checksum == self._checksum:
            self._repeats += 1
        else:
            self._checksum, self._unchanged_since, self._repeats = checksum, seconds, 0
        long_enough = seconds - self._unchanged_since >= _FROZEN_AFTER_SECONDS
        self.is_frozen = long_enough and self._repeats >= _FROZEN_AFTER_REPEATS
        return self._repeats > 0
