"""200 watches with printers in one farm, under a hard limit of 1,024 open files, on a real Mosquitto.

python -m benchmarks.open_files [--watches 200] [--seconds 30]

Cameras and printers keep their connections open, which costs the farm the most. It is then killed, for its last wills.
"""

import argparse
import contextlib
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from edgeinfer_export.demo.loopback import wait_for

from benchmarks.farm import Farm, usage
from tests.support.mosquitto import Mosquitto

LIMIT = 1024


def names(subscriber, topic, fits):
    heard = [message for message in list(subscriber.messages) if message.topic.endswith(topic)]
    return {message.topic.split("/")[1] for message in heard if fits(message.payload)}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--watches", type=int, default=200)
parser.add_argument("--seconds", type=float, default=30)
args = parser.parse_args()
with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
    mosquitto = Mosquitto(Path(folder, "mosquitto")).start()
    cleanup.callback(mosquitto.stop)
    subscriber, began, samples = mosquitto.subscriber(), time.monotonic(), []
    farm = Farm(folder, mosquitto.url, args.watches, open_files=LIMIT)
    cleanup.callback(farm.close)

    def judged():
        samples.append(usage(farm.process.pid))
        time.sleep(0.2)
        return names(subscriber, "/result", lambda payload: json.loads(payload)["score"] is not None)

    wait_for("a score from every watch", lambda: len(judged()) == args.watches, 180)
    all_heard = time.monotonic()
    while time.monotonic() - all_heard < args.seconds:
        judged()
    dropped = names(subscriber, "/availability", b"offline".__eq__)
    farm.process.kill()
    killed = time.monotonic()
    wait_for("every will", lambda: len(names(subscriber, "/availability", b"offline".__eq__)) == args.watches)
    most = np.max(samples, 0)
    print(
        f"{args.watches} watches all heard within {all_heard - began:.0f} s, and {len(dropped)} dropped off; "
        f"at most {most[4]:.0f} of {LIMIT} open files, {most[3]:.0f} threads and {most[2]:.0f} MB; "
        f"all wills within {time.monotonic() - killed:.1f} s of a kill",
        *sorted(set(farm.problems)),
        sep="\n  ",
    )
