"""Sharing a loop's rows between cores.

The loops release the GIL, so plain threads do. Numba's own thread pool is avoided: without TBB or OpenMP it aborts the
process when two Python threads use it at once, and with OpenMP it does not survive a fork.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process, because a forked child inherits no threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="edgeinfer-kernel")


def in_bands(loop: Callable[..., Any], rows: int, threads: int, *arguments: Any) -> list[Any]:
    """Call `loop(start, stop, *arguments)` on bands that together cover `rows`, and return the results in order."""
    if threads == 1 or rows == 1:
        return [loop(0, rows, *arguments)]
    bands = min(threads, rows)
    edges = [rows * band // bands for band in range(bands + 1)]
    pool = _pool(os.getpid())
    others = [pool.submit(loop, edges[band], edges[band + 1], *arguments) for band in range(1, bands)]
    return [loop(0, edges[1], *arguments), *(other.result() for other in others)]
