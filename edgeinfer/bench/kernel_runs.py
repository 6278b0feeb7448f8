"""Checking and timing one kernel case."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from statistics import median

import numpy as np

from edgeinfer import backend
from edgeinfer.bench.kernel_cases import Case
from edgeinfer.bench.timing import Result, race, time_once
from edgeinfer.errors import EdgeinferError

NUMPY_PATH = "our NumPy path"


def measure(case: Case, seconds: float) -> Result:
    is_compiled = backend.accelerated_by("numba")
    first_ms = time_once(case.run)
    out = case.run()
    peers = {name: run for name, run in case.peers.items() if run}
    differences = [_difference(case, out, name, run()) for name, run in peers.items()]

    # The floor for a kernel that is limited by memory: a copy of its result or its input, whichever is larger.
    like = out if out.nbytes > case.source.nbytes else case.source
    times = race({"ours": case.run, "copy": like.copy, **peers}, seconds)
    ours, copy_ms, numpy_ms = times.pop("ours"), median(times.pop("copy")), None
    if is_compiled:
        with _numpy_path():
            differences.append(_difference(case, out, NUMPY_PATH, case.run()))
            portable = race({NUMPY_PATH: case.run}, 0)
        times, numpy_ms = times or portable, median(portable[NUMPY_PATH])
    compile_ms, difference = max(first_ms - median(ours), 0) if is_compiled else None, max(differences, default=None)
    return Result.of(
        case.name, ours, times, copy_ms=copy_ms, numpy_ms=numpy_ms, compile_ms=compile_ms, difference=difference
    )


def _difference(case: Case, ours: np.ndarray, peer: str, theirs: np.ndarray) -> float:
    differences = np.abs(np.subtract(ours, theirs, dtype=np.float64))
    if case.border:
        differences = differences[case.border : -case.border, case.border : -case.border]
    largest = float(np.quantile(differences, 1 - case.share_of_ties))
    if not largest <= case.tolerance:
        raise EdgeinferError(f"{case.name} differs from {peer} by {largest:g}, where {case.tolerance:g} is allowed")
    return largest


@contextlib.contextmanager
def _numpy_path() -> Iterator[None]:
    before = os.environ.get(backend.VARIABLE)
    os.environ[backend.VARIABLE] = "numpy"
    try:
        yield
    finally:
        if before is None:
            del os.environ[backend.VARIABLE]
        else:
            os.environ[backend.VARIABLE] = before
