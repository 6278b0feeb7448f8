"""Whether a camera still sends new pictures.

A sensor's noise, however slight, never gives the same picture twice. A streamer that has lost its camera does: it may
burn a clock into the margin, or encode the picture at another quality, but the middle keeps coming back bit for bit.
"""

from __future__ import annotations

import zlib

import numpy as np

FROZEN = "the picture is frozen"
_FROZEN_AFTER_SECONDS, _FROZEN_AFTER_REPEATS = 30.0, 2
_STILL_FOR_SECONDS, _STILL_FOR_FRAMES = 180.0, 5  # while the printer is known to move
_MARGIN = 0.18  # of each side, where a clock may be
_CLOCK = 0.2  # the most that it changes, of the cells that show anything
_MOVED, _CELLS_MOVED = 0.3, 2  # against the picture's contrast; and in how many cells
_REMEMBERED = 48


def _middle(length: int) -> slice:
    return slice(int(_MARGIN * length), length - int(_MARGIN * length))


def _cells(rgb: np.ndarray) -> np.ndarray:
    """About 60 rows, each cell the sum of four samples of red and of green."""
    step = max(1, round(min(rgb.shape[:2]) / 110))
    samples = np.add(rgb[::step, ::step, 0], rgb[::step, ::step, 1], dtype=np.int16)
    rows = samples[:-1:2] + samples[1::2]
    return rows[:, :-1:2] + rows[:, 1::2]


class Freshness:
    def __init__(self) -> None:
        self.is_frozen = False
        self._seen: dict[int, np.ndarray] = {}  # since the scene last moved, by the middle's checksum
        self._scene = np.empty((0, 0), np.int16)
        self._repeats, self._new_at = 0, 0.0
        self._still_frames, self._moved_at = 0, 0.0

    def is_repeat(self, rgb: np.ndarray, seconds: float, moving: bool | None = None) -> bool:
        """A repeat is no new evidence. `moving` is whether the printer is laying material down, if that is known."""
        cells = _cells(rgb)
        checksum = zlib.crc32(np.ascontiguousarray(rgb[_middle(rgb.shape[0]), _middle(rgb.shape[1])]).data)
        is_repeat = self._differs_only_by_a_clock(cells, self._seen.pop(checksum, None))
        if not is_repeat and self._has_moved(cells):
            self._scene, self._still_frames, self._moved_at = cells, 0, seconds
            self._seen.clear()
        self._seen[checksum] = cells
        if len(self._seen) > _REMEMBERED:
            del self._seen[next(iter(self._seen))]

        # In a heat soak nothing need change, and a camera that smooths its noise away shows just that.
        if not is_repeat or (moving is False and not self.is_frozen):
            self._repeats, self._new_at = 0, seconds
        else:
            self._repeats += 1
        if moving or (self.is_frozen and moving is not None):
            self._still_frames += 1
        else:
            self._still_frames, self._moved_at = 0, seconds
        repeats = seconds - self._new_at >= _FROZEN_AFTER_SECONDS and self._repeats >= _FROZEN_AFTER_REPEATS
        stands = seconds - self._moved_at >= _STILL_FOR_SECONDS and self._still_frames >= _STILL_FOR_FRAMES
        self.is_frozen = repeats or stands
        return is_repeat or stands

    def _differs_only_by_a_clock(self, cells: np.ndarray, earlier: np.ndarray | None) -> bool:
        """The middle alone does not say, since it may be an ignored area that has been painted over."""
        if earlier is None or earlier.shape != cells.shape:
            return False
        return bool(np.count_nonzero(cells != earlier) <= _CLOCK * np.count_nonzero(cells[:, 1:] != cells[:, :-1]))

    def _has_moved(self, cells: np.ndarray) -> bool:
        if cells.shape != self._scene.shape or not cells.size:
            return True
        rows = _middle(len(cells))
        change = np.abs(cells[rows] - self._scene[rows])
        return bool(np.count_nonzero(change > _MOVED * cells[rows].std()) > _CELLS_MOVED)
