"""Area resizing: blend the source rows of one output row, then blend along that row while it is in the cache."""

from __future__ import annotations

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import kernel


def resize_normalize(images: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray, threads: int) -> None:
    count, height, width, _ = images.shape
    down, across = tables.area_taps(height, out.shape[2]), tables.area_taps(width, out.shape[3])
    rows = images.reshape(count, height, -1)
    in_bands(_resize_rows, count * out.shape[2], threads, rows, *down, *across, gain, offset, out)


@kernel
def _resize_rows(
    start: int,
    stop: int,
    images: np.ndarray,
    rows: np.ndarray,
    row_shares: np.ndarray,
    columns: np.ndarray,
    column_shares: np.ndarray,
    gain: np.ndarray,
    offset: np.ndarray,
    out: np.ndarray,
) -> None:
    _, channels, height, width = out.shape
    line = np.empty(images.shape[2], np.float32)
    for index in range(start, stop):
        n, y = index // height, index % height
        line[:] = 0
        for tap in range(rows.shape[1]):
            row, share = images[n, rows[y, tap]], row_shares[y, tap]
            for i in range(len(line)):
                line[i] += share * np.float32(row[i])
        for c in range(channels):
            for x in range(width):
                total = np.float32(0)
                for tap in range(columns.shape[1]):
                    total += column_shares[x, tap] * line[np.uintp(columns[x, tap] * channels + c)]
                out[n, c, y, x] = total * gain[c] + offset[c]
