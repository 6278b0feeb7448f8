"""`edgeinfer serve` at its default settings on many 720p cameras, with a real Mosquitto and a stand-in for each
printer's Moonraker. A client makes the requests of an open grid and an open Live page, at their pace.

python -m benchmarks.farm [--seconds 60] [--printers 100 ...] [--hung 0] [--model NAME] [--workers N]

Frame to verdict runs from the camera's last byte to the line on the watch's standard output.
A frame is on time if its verdict comes within 1.1 intervals of the last one. Linux only.
"""

import argparse
import contextlib
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer.bench import scene
from tests.support.dashboard import Client
from tests.support.mosquitto import Mosquitto
from tests.support.servers import http_server

WARM_UP = 20
GRID_EVERY, LIVE_EVERY, TILES_IN_SIGHT = 3.0, 2.0, 12
SECOND_LOOK = re.compile(r"(\S+) edgeinfer.watch.loop: frame \d+: .*second look")


def printing():
    now = time.monotonic()
    stats = {"state": "printing", "filename": "part.gcode", "total_duration": now, "filament_used": now}
    config, nozzle = {"config": {}, "settings": {}}, {"temperature": 210, "target": 210}
    objects = {"print_stats": stats, "pause_resume": {"is_paused": False}, "configfile": config, "extruder": nozzle}
    return json.dumps({"result": {"status": objects}}).encode()


def usage(pid):
    """Processor seconds, megabytes now and at the peak, threads and descriptors."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    status = dict(line.split()[:2] for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.split()[1:])
    memory = [int(status[name]) / 1024 for name in ("VmRSS:", "VmHWM:")]
    seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return np.array([seconds, *memory, int(status["Threads:"]), len(os.listdir(f"/proc/{pid}/fd"))])


class Farm:
    def __init__(self, folder, broker, printers, hung=0, interval=2.0, open_files=None, model="con4vit", workers=None):
        self.jpegs, self.over = [scene.jpeg(seed) for seed in range(3)], threading.Event()
        self.hung, self.served, self.counts = {str(at) for at in range(hung)}, {}, defaultdict(int)
        self.verdicts, self.second_looks, self.problems = defaultdict(list), defaultdict(list), []
        self.frames, self.keeping, self.page, self.grid_seconds = 0, True, None, []
        self._server = http_server(self._answer, keep_alive=True)
        url = self._server.__enter__()
        lines = [
            f'data = "{tempfile.mkdtemp(dir=folder)}"',
            f'mqtt.url = "{broker}"',
            f"defaults.interval = {interval}",
            f'defaults.model = "{model}"',
            f"workers = {workers}" if workers else "",
        ]
        lines += [f'watch.{at} = {{source = "{url}/{at}/camera", moonraker = "{url}/{at}"}}' for at in range(printers)]
        (path := Path(folder, "farm.toml")).write_text("\n".join(lines))
        options = ["--config", path, "--listen", "127.0.0.1:0", "--json", "--verbose"]
        command = [sys.executable, "-m", "edgeinfer", "serve", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        if open_files:
            resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE, (open_files, open_files))
        for reading in (self._read_events, self._read_log):
            threading.Thread(target=reading, daemon=True).start()

    def _answer(self, request):
        _, name, what, *_ = request.path.split("/")
        request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if what != "camera":
            request.reply(printing())
        elif name in self.hung:
            self.over.wait(30)
        else:
            self.counts[name] += 1
            self.served[name] = time.monotonic()
            request.reply(self.jpegs[self.counts[name] % len(self.jpegs)])

    def _read_events(self):
        for event in map(json.loads, self.process.stdout):
            if event["event"] == "frame" and event["score"] is not None:
                self.frames += 1
                if self.keeping:
                    now = time.monotonic()
                    self.verdicts[event["name"]].append((now, now - self.served[event["name"]]))
            elif event["event"] == "problem":
                self.problems.append(event["reason"])
            elif event["event"] == "serving":
                self.page = event["url"]

    def _read_log(self):
        for line in self.process.stderr:
            if self.keeping and (found := SECOND_LOOK.search(line)):
                self.second_looks[found[1]].append(time.monotonic())
            elif line.startswith("edgeinfer:"):
                print(line, end="", file=sys.stderr)

    def open_pages(self, name):
        def keep_fresh(page, every):
            client, stamps = Client(self.page), {}
            client.name, client.enter = name, lambda *_: None
            while not self.over.wait(every):
                with contextlib.suppress(OSError):
                    for route, watch, stamp in page(client):
                        if stamp not in (None, stamps.get(watch)):
                            stamps[watch] = stamp
                            client.get(route, watch=watch, stamp=stamp)

        def grid(client):
            asked, tiles = time.monotonic(), client.get("grid")["watches"]
            self.grid_seconds.append(time.monotonic() - asked)
            return [("thumbnail", tile["name"], tile["thumbnail"]) for tile in tiles[:TILES_IN_SIGHT]]

        def live(client):
            return [("picture", name, client.get("live")["cameras"][0]["stamp"])]

        for arguments in ((grid, GRID_EVERY), (live, LIVE_EVERY)):
            threading.Thread(target=keep_fresh, args=arguments, daemon=True).start()

    def close(self):
        self.over.set()
        self.process.terminate()
        self.process.wait()
        self._server.__exit__(None, None, None)


def measure(folder, broker, seconds, printers, hung=0, interval=2.0, **settings):
    with contextlib.closing(Farm(folder, broker, printers, hung, interval, **settings)) as farm:
        wait_for("the dashboard", lambda: farm.page, 180)
        farm.open_pages(str(printers - 1))
        time.sleep(WARM_UP)
        for kept in (farm.verdicts, farm.second_looks, farm.grid_seconds):
            kept.clear()
        before = usage(farm.process.pid)
        time.sleep(seconds)
        farm.keeping, after, problems = False, usage(farm.process.pid), list(farm.problems)
    verdicts, printers = [np.array(one) for one in farm.verdicts.values()], printers - hung
    delays = np.concatenate([one[:, 1] for one in verdicts])
    gaps = np.concatenate([np.diff(one[:, 0]) for one in verdicts])
    on_time = (gaps <= 1.1 * interval).sum() / max(len(gaps), printers * (seconds / interval - 1))
    looks = [len(farm.second_looks[name]) for name in farm.verdicts]
    between_looks = np.concatenate([np.diff(one) for one in farm.second_looks.values()])
    second_looks = "no second looks"
    if len(between_looks):
        second_looks = (
            f"a second look every {printers * seconds / sum(looks):.1f} s on average, {min(looks)} to {max(looks)} "
            f"each, longest gap {between_looks.max():.1f} s"
        )
    print(
        f"{printers} printers and {hung} hung, a frame every {interval:g} s: {len(verdicts)} judged",
        f"{on_time:.1%} of frames on time, longest gap {gaps.max():.2f} s; frame to verdict "
        f"{1000 * np.median(delays):.0f} ms, p99 {1000 * np.percentile(delays, 99):.0f} ms",
        second_looks,
        f"the grid answered {len(farm.grid_seconds)} times, in {1000 * np.median(farm.grid_seconds):.0f} ms",
        f"{(after[0] - before[0]) / seconds:.0%} of a core, peak {after[2]:.0f} MB, {after[3]:.0f} threads",
        *(f"{problems.count(words)} x problem: {words}" for words in dict.fromkeys(problems)),
        sep="\n  ",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--printers", type=int, nargs="+", default=[100])
    parser.add_argument("--hung", type=int, default=0, help="how many of their cameras never answer")
    parser.add_argument("--model", default="con4vit")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mosquitto = Mosquitto(Path(folder, "mosquitto")).start()
        try:
            for count in args.printers:
                measure(folder, mosquitto.url, args.seconds, count, args.hung, model=args.model, workers=args.workers)
        finally:
            mosquitto.stop()
