"""`edgeinfer watch --config` on many 720p cameras, with a real Mosquitto and a stand-in for each printer's Moonraker.

python -m benchmarks.farm [--seconds 40] [--printers N ...] [--both-looks] [--model NAME]

Frame to verdict runs from the camera's last byte to the line on the watch's standard output.
A frame is on time if its verdict comes within 1.1 intervals of the last one. Linux only.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import psutil

from edgeinfer.bench import scene
from tests.support.mosquitto import Mosquitto
from tests.support.servers import http_server

WARM_UP = 12


def printing():
    now = time.monotonic()
    stats = {"state": "printing", "filename": "part.gcode", "total_duration": now, "filament_used": now}
    config = {"config": {}, "settings": {}}
    objects = {"print_stats": stats, "pause_resume": {"is_paused": False}, "configfile": config}
    return json.dumps({"result": {"status": objects}}).encode()


def usage(pid):
    """Processor seconds, megabytes now and at the peak, threads and descriptors: with those of its children."""
    return sum((_own_usage(child.pid) for child in psutil.Process(pid).children()), _own_usage(pid))


def _own_usage(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    status = dict(line.split()[:2] for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.split()[1:])
    memory = [int(status[name]) / 1024 for name in ("VmRSS:", "VmHWM:")]
    seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return np.array([seconds, *memory, int(status["Threads:"]), len(os.listdir(f"/proc/{pid}/fd"))])


class Farm:
    def __init__(self, folder, broker, printers, hung=0, interval=2.0, jpegs=None, open_files=None, model="con4vit"):
        self.jpegs, self.over = jpegs or [scene.jpeg(seed) for seed in range(3)], threading.Event()
        self.hung, self.served, self.counts = {str(at) for at in range(hung)}, {}, defaultdict(int)
        self.verdicts, self.problems, self.frames, self.keeping = defaultdict(list), set(), 0, True
        self._server = http_server(self._answer, keep_alive=True)
        url = self._server.__enter__()
        lines = [
            f'data = "{tempfile.mkdtemp(dir=folder)}"',
            f'mqtt.url = "{broker}"',
            f"defaults.interval = {interval}",
            f'defaults.model = "{model}"',
            f"workers = {os.cpu_count()}",
        ]
        lines += [f'watch.{at} = {{source = "{url}/{at}/camera", moonraker = "{url}/{at}"}}' for at in range(printers)]
        (path := Path(folder, "farm.toml")).write_text("\n".join(lines))
        command = [sys.executable, "-m", "edgeinfer", "watch", "--config", path, "--json"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE)
        if open_files:
            resource.prlimit(self.process.pid, resource.RLIMIT_NOFILE, (open_files, open_files))
        threading.Thread(target=self._listen, daemon=True).start()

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

    def _listen(self):
        for event in map(json.loads, self.process.stdout):
            if event["event"] == "frame" and event["score"] is not None:
                self.frames += 1
                if self.keeping:
                    self.verdicts[event["name"]].append(
                        (time.monotonic(), time.monotonic() - self.served[event["name"]])
                    )
            elif event["event"] == "problem":
                self.problems.add(event["reason"])

    def close(self):
        self.over.set()
        self.process.terminate()
        self.process.wait()
        self._server.__exit__(None, None, None)


def measure(folder, broker, seconds, printers, hung=0, interval=2.0, model="con4vit"):
    farm = Farm(folder, broker, printers, hung, interval, model=model)
    time.sleep(WARM_UP + printers / 20)
    farm.verdicts.clear()
    before = usage(farm.process.pid)
    time.sleep(seconds)
    after, verdicts = usage(farm.process.pid), [np.array(one) for one in list(farm.verdicts.values())]
    farm.close()
    counts, delays = list(map(len, verdicts)), np.concatenate([one[:, 1] for one in verdicts])
    gaps = np.concatenate([np.diff(one[:, 0]) for one in verdicts])
    printers -= hung
    print(
        f"{printers} printers, {hung} hung, every {interval:g} s: {len(verdicts)} judged, "
        f"{min(counts)} to {max(counts)} frames each, "
        f"{(gaps <= 1.1 * interval).sum() / max(len(gaps), printers * (seconds / interval - 1)):.1%} on time, "
        f"longest gap {gaps.max():.2f} s; frame to verdict "
        f"{1000 * np.median(delays):.0f} ms, p99 {1000 * np.percentile(delays, 99):.0f} ms; "
        f"{(after[0] - before[0]) / seconds:.0%} of a core, peak {after[2]:.0f} MB",
        *sorted(farm.problems),
        sep="\n  ",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--printers", type=int, nargs="+", default=[])
    parser.add_argument("--both-looks", action="store_true")
    parser.add_argument("--model", default="con4vit")
    args = parser.parse_args()
    os.environ["EDGEINFER_SECOND_LOOK"] = str(int(args.both_looks))
    with tempfile.TemporaryDirectory() as folder:
        mosquitto = Mosquitto(Path(folder, "mosquitto")).start()
        try:
            for case in [(count,) for count in args.printers] or [(10,), (30, 5), (100,), (200,)]:
                measure(folder, mosquitto.url, args.seconds, *case, model=args.model)
        finally:
            mosquitto.stop()
