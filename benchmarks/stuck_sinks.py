"""How soon `edgeinfer watch` sends its pause while each of its sinks is stuck, and how soon it ends on SIGTERM.

python -m benchmarks.stuck_sinks [--runs 3]

Every run has all the sinks: standard output, the history, a real Mosquitto and a web hook. The camera shows a rendered
print that fails, and the printer is a stand-in behind the hook protocol. Time runs from the first failed frame.
"""

import argparse
import contextlib
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.watch import control
from tests.support.footage import Footage
from tests.support.locks import locked
from tests.support.mosquitto import Mosquitto
from tests.support.servers import http_server

CASES = {
    "nothing": (),
    "a reader holds the history": ("reader",),
    "a writer holds the history": ("writer",),
    "standard output is an unread pipe": ("pipe",),
    "standard output is on a full disk": ("full",),
    "the broker is frozen": ("broker",),
    "the web hook drips": ("hook",),
    "all at once": ("writer", "pipe", "broker", "hook"),
}
HEALTHY_FRAMES = 16


class World:
    """The camera, the printer and the web hook."""

    def __init__(self, footage, drips):
        self._healthy, self._failed = footage.showing_healthy(), footage.showing_failed()
        self._drips, self.over = drips, threading.Event()
        self.frames, self.fails, self.failed_at, self.paused_at = 0, False, None, None
        self.job = "the test pause"

    def answer(self, request):
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if request.path == "/camera":
            self.frames += 1
            if failed := self.fails and self.frames > HEALTHY_FRAMES:
                self.failed_at = self.failed_at or time.monotonic()
            request.reply(self._failed() if failed else self._healthy())
        elif request.path == "/printer/status":
            request.reply(json.dumps({"state": "paused" if self.paused_at else "printing", "job": self.job}).encode())
        elif request.path == "/hook" and self._drips:
            request.wfile.write(b"HTTP/1.1 200 OK\r\nServer: ")
            while not self.over.wait(0.5):
                request.wfile.write(b"x")
        else:
            if request.path == "/printer/pause":
                self.paused_at = self.paused_at or time.monotonic()
            request.reply()


def standard_output(stuck, cleanup):
    if "pipe" not in stuck:
        return cleanup.enter_context(open("/dev/full" if "full" in stuck else os.devnull, "wb"))
    reading, writing = os.pipe()
    for end in (reading, writing):
        cleanup.callback(os.close, end)
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    return writing


def confirm_a_test_pause(folder, world):
    """A hook only warns until then."""

    def confirmed():
        with contextlib.suppress(EdgeinferError):
            return control.send(folder, "confirm")

    control.send(folder, "test_pause")
    wait_for("the test pause", confirmed)
    world.job, world.frames, world.paused_at = "the print", 0, None


def run(footage, stuck):
    """Seconds to the pause, and from SIGTERM to the exit."""
    with contextlib.ExitStack() as cleanup:
        folder, world = Path(cleanup.enter_context(tempfile.TemporaryDirectory())), World(footage, "hook" in stuck)
        url, broker = cleanup.enter_context(http_server(world.answer)), Mosquitto(folder / "mosquitto").start()
        cleanup.callback(broker.stop)
        cleanup.callback(world.over.set)
        command = [sys.executable, "-m", "edgeinfer", "watch", f"{url}/camera", "--printer", f"hook+{url}/printer"]
        command += ["--json", "--interval", "0.2", "--frame-seconds", "10", "--data", folder, "--mqtt", broker.url]
        command += ["--notify", url.replace("http", "json") + "/hook"]
        watch = subprocess.Popen(command, stdout=standard_output(stuck, cleanup), stderr=subprocess.DEVNULL)
        cleanup.callback(watch.kill)
        wait_for("frames", lambda: world.frames > 1)
        confirm_a_test_pause(folder, world)
        wait_for("frames", lambda: world.frames > 3)
        for name, how in (("reader", "BEGIN"), ("writer", "BEGIN EXCLUSIVE")):
            if name in stuck:
                cleanup.enter_context(locked(folder / "history.sqlite", how))
        if "broker" in stuck:
            broker.process.send_signal(signal.SIGSTOP)
        world.fails = True
        wait_for("the pause", lambda: world.paused_at)
        time.sleep(1)
        watch.terminate()
        told = time.monotonic()
        if status := watch.wait(60):
            sys.exit(f"the watch ended with {status}")
        return world.paused_at - world.failed_at, time.monotonic() - told


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs, footage, usual = parser.parse_args().runs, Footage(), None
    for case, stuck in CASES.items():
        pauses, exits = zip(*itertools.starmap(run, [(footage, stuck)] * runs), strict=True)
        usual = usual or statistics.median(pauses)
        print(
            f"{case}: paused after {statistics.median(pauses):.2f} s, at worst {max(pauses) - usual:+.2f} s; "
            f"ended within {max(exits):.1f} s",
            flush=True,
        )
