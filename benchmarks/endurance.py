"""Memory, threads and descriptors of a farm over many frames, judged as fast as it can.

python -m benchmarks.endurance [--frames 100000] [--printers 3]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.farm import Farm, usage
from tests.support.mosquitto import Mosquitto

WARM_UP = 2000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frames", type=int, default=100_000)
parser.add_argument("--printers", type=int, default=3)
args = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    mosquitto = Mosquitto(Path(folder, "mosquitto")).start()
    farm, samples = Farm(folder, mosquitto.url, args.printers, interval=0), []
    farm.keeping = False
    try:
        for count in np.linspace(WARM_UP, WARM_UP + args.frames, 51):
            while farm.frames < count and farm.process.poll() is None:
                time.sleep(0.2)
            # The least of a few looks, since a request in flight holds a descriptor.
            samples.append(np.min([time.sleep(0.05) or usage(farm.process.pid) for _ in range(10)], 0))
            print(f"{farm.frames} frames: {samples[-1][1]:.1f} MB", flush=True)
    finally:
        farm.close()
        mosquitto.stop()
for name, column in (("MB", 1), ("threads", 3), ("descriptors", 4)):
    values = np.array(samples)[:, column]
    print(f"{name}: {values[0]:.1f} after warm-up, {values[-1]:.1f} at the end, at most {values.max():.1f}")
