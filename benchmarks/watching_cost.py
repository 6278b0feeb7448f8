"""What a minute's watching costs: CPU seconds and peak memory of `edgeinfer watch`, on a 720p snapshot camera.

python -m benchmarks.watching_cost [--minutes 3]
"""

import argparse
import contextlib
import itertools
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from edgeinfer_export.demo.camera import SnapshotServer

from edgeinfer.bench import scene

WARM_UP = 30
WAYS = {
    "both looks": {},
    "the first look alone": {"EDGEINFER_SECOND_LOOK": "0"},
    "both looks, NumPy alone": {"EDGEINFER_BACKEND": "numpy"},
}


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=3)
minutes, jpegs = parser.parse_args().minutes, [scene.jpeg(seed) for seed in range(3)]
with contextlib.ExitStack() as cleanup:
    watches = {}
    for way, variables in WAYS.items():  # side by side: together they need a tenth of a core
        camera = cleanup.enter_context(contextlib.closing(SnapshotServer(itertools.cycle(jpegs).__next__)))
        command = [sys.executable, "-m", "edgeinfer", "watch", camera.url, "--json"]
        watches[way] = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
        cleanup.callback(watches[way].kill)
        time.sleep(5)
    time.sleep(WARM_UP)
    before = {way: cpu_seconds(watch.pid) for way, watch in watches.items()}
    time.sleep(60 * minutes)
    for way, watch in watches.items():
        spent = (cpu_seconds(watch.pid) - before[way]) / minutes
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{watch.pid}/status").read_text())[1]) * 1024 / 1e6
        watch.terminate()
        output = watch.communicate()[0]
        judged, stretched = len(re.findall(r'"frame".*"score": \d', output)), re.findall(r"about every \d+ s", output)
        print(f"{way}: {spent:.2f} s a minute, {peak:.0f} MB; {judged} frames judged", *stretched[-1:], sep="; ")
