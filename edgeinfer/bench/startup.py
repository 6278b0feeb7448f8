"""Time to the first verdict, and peak memory, each in a fresh process."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from edgeinfer import backend
from edgeinfer.bench.peers import PLAIN_WAY
from edgeinfer.bench.timing import Result
from edgeinfer.errors import EdgeinferError


def measure(models: Sequence[str], jpegs: Sequence[bytes], *, with_plain_way: bool) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="edgeinfer-bench-") as folder:
        paths = [str(Path(folder, f"{index}.jpg")) for index in range(len(jpegs))]
        for path, jpeg in zip(paths, jpegs, strict=True):
            Path(path).write_bytes(jpeg)
        plain_ms, plain_mb = _start(paths, {}) if with_plain_way else (None, None)
        peers = {} if plain_ms is None else {PLAIN_WAY: plain_ms}

        for index, model in enumerate(models):
            ways: dict[str, dict[str, str]] = {}
            cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache"))}
            if backend.accelerated_by("numba"):
                # The first run fills a cache of its own, which the later ones find warm.
                ways |= {"cold cache": cache} if index == 0 else {}
                ways["warm cache"] = cache
            elif backend.accelerated_by("onnxruntime"):
                ways["ONNX Runtime"] = {}
            ways["NumPy"] = {backend.VARIABLE: "numpy"}
            for way, variables in ways.items():
                ms, peak_mb = _start(["--model", model, *paths], variables)
                yield Result(f"{model}: first verdict, {way}", ms, peers, peak_mb=peak_mb, peer_peak_mb=plain_mb)


def _start(arguments: list[str], variables: dict[str, str]) -> tuple[float, float]:
    """Milliseconds from starting Python to the first verdict, and peak MB."""
    # -P keeps the working folder from shadowing the installed package.
    command = [sys.executable, "-P", "-m", "edgeinfer.bench.fresh_process", *arguments]
    with tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | variables
        ) as child:
            lines = [(line, time.perf_counter()) for line in child.stdout or ()]
        if child.returncode:
            errors.seek(0)
            cause = (errors.read().strip() or f"exit status {child.returncode}").splitlines()[-1]
            raise EdgeinferError(f"a benchmark process failed: {cause}")
    return 1000 * (lines[0][1] - started), float(lines[-1][0])
