"""What an owner pays for `edgeinfer watch` on a 720p snapshot camera: time to start, processor time and memory."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from edgeinfer import backend
from edgeinfer.bench.peers import SHUFFLENET
from edgeinfer.bench.timing import Result, spread
from edgeinfer.detect import cadence
from edgeinfer.errors import EdgeinferError
from edgeinfer.settings.spec import WatchSpec

BOTH_LOOKS, FIRST_LOOK = "a watch, both looks", "a watch, first look"
_REPEAT_SECONDS = 2 * cadence.SECONDS  # so that each repeat has as many second looks


def measure(
    model: str, beside: Mapping[str, str], jpegs: Sequence[bytes], seconds: float, *, with_peer: bool
) -> Iterator[Result]:
    """They start one by one, and then run side by side. `beside` gives more models, by title."""
    both = {"EDGEINFER_SECOND_LOOK": "1"}
    ways = {f"{model}: {BOTH_LOOKS}": (model, both), f"{model}: {FIRST_LOOK}": (model, {"EDGEINFER_SECOND_LOOK": "0"})}
    if backend.chosen() == "onnxruntime":
        others = {"ncnn": "ncnn", "NumPy": "numpy"} if backend.accelerated_by("ncnn") else {"NumPy": "numpy"}
        ways |= {f"{model}: {BOTH_LOOKS}, {way}": (model, both | {backend.VARIABLE: others[way]}) for way in others}
    ways |= {f"{title}: {BOTH_LOOKS}": (name, both) for title, name in beside.items()}
    with contextlib.ExitStack() as cleanup:
        cold = {"NUMBA_CACHE_DIR": cleanup.enter_context(tempfile.TemporaryDirectory(prefix="edgeinfer-bench-"))}
        watches, peer = {}, None
        if with_peer:
            command = ["edgeinfer.bench.peer_watch", cleanup.enter_context(_camera(jpegs)), str(WatchSpec.interval)]
            peer = _WatchProcess(command, {}, cleanup)
        for case, (name, variables) in ways.items():
            command = ["edgeinfer", "watch", cleanup.enter_context(_camera(jpegs)), "--model", name, "--json"]
            watches[case] = _WatchProcess(command, cold | variables, cleanup)
        time.sleep(min(seconds, cadence.SECONDS))  # until each keeps its usual pace
        spent = _cpu_a_minute([*filter(None, (peer, *watches.values()))], seconds)
        for case, watch in watches.items():
            yield Result(
                case,
                watch.first_ms,
                {SHUFFLENET: peer.first_ms} if peer else {},
                peak_mb=watch.peak_mb(),
                peer_peak_mb=peer.peak_mb() if peer else None,
                cpu_seconds=statistics.mean(spent[watch]),
                cpu_spread=spread(spent[watch]),
                peer_cpu_seconds=statistics.mean(spent[peer]) if peer else None,
                note="second look fell behind" if watch.is_slow else None,
            )


def _cpu_a_minute(watches: Sequence[_WatchProcess], seconds: float) -> dict[_WatchProcess, list[float]]:
    """In each repeat."""
    repeats, totals = max(1, round(seconds / _REPEAT_SECONDS)), {watch: [watch.cpu_seconds()] for watch in watches}
    for _ in range(repeats):
        time.sleep(seconds / repeats)
        for watch in watches:
            totals[watch].append(watch.cpu_seconds())
    scale = 60 * repeats / max(seconds, 1e-3)
    return {watch: [scale * (now - then) for then, now in itertools.pairwise(totals[watch])] for watch in watches}


@contextlib.contextmanager
def _camera(jpegs: Sequence[bytes]) -> Iterator[str]:
    frames = itertools.cycle(jpegs)

    class Snapshots(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200)
            self.send_header("Content-Length", str(len(jpeg := next(frames))))
            with contextlib.suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(jpeg)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Snapshots) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/snapshot"
        finally:
            server.shutdown()


class _WatchProcess:
    def __init__(self, arguments: list[str], variables: dict[str, str], cleanup: contextlib.ExitStack) -> None:
        """Returns at its first verdict."""
        # The owner's broker and notifications are not to hear of it. -P keeps the working folder out of the imports.
        environment = {name: value for name, value in os.environ.items() if name != "EDGEINFER_NOTIFY"} | variables
        started, command = time.perf_counter(), [sys.executable, "-P", "-m", *arguments]
        self._process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
        )
        cleanup.callback(self._process.wait)
        cleanup.callback(self._process.kill)
        self.is_slow = False
        lines, line = self._process.stdout or iter(()), ""
        for line in lines:
            if line.startswith("{") and json.loads(line).get("score") is not None:
                break
        else:
            raise EdgeinferError(f"a benchmark process failed: {line.strip() or self._process.wait()}")
        self.first_ms = 1000 * (time.perf_counter() - started)
        threading.Thread(target=self._listen, args=(lines,), daemon=True).start()

    def _listen(self, lines: Iterator[str]) -> None:
        for line in lines:
            self.is_slow |= cadence.SLOW in line

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_mb(self) -> float:
        if not (peak := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{self._process.pid}/status").read_text())):
            raise EdgeinferError(f"a benchmark process ended, with the status {self._process.wait()}")
        return int(peak[1]) * 1024 / 1e6
