"""Rendered prints in scenes that training never drew: healthy hours, and how soon tangles are caught.

python benchmarks/overnight.py
"""

import argparse

import numpy as np
from edgeinfer_export.evaluation import prints
from edgeinfer_export.evaluation.prints import PrintResult
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.scene import Print

import edgeinfer
from edgeinfer.monitor.judge import Judge
from edgeinfer.sources.frames import Frame

HOUR, ONSET = 3600, 1800
# A tangle is fully grown in two minutes: about 15 mm of strand a second, as a nozzle extrudes into air.
GROWTH = 120

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="con4vit")
parser.add_argument("--hours", type=int, default=20, help="one print each")
parser.add_argument("--tangles", type=int, default=50)
parser.add_argument("--interval", type=int, default=15, help="seconds between healthy frames; tangles get 5")
parser.add_argument("--seed", type=int, default=1000)
args = parser.parse_args()
model, first_seed = edgeinfer.load(args.model), FIRST_UNSEEN_SEED + args.seed


def followed(scene, times, result):
    judge = Judge(model)
    judge.begin(bed_is_empty=True)
    frames = ((index, time, Frame(scene.webcam_frame(time / HOUR))) for index, time in enumerate(times))
    return prints.follow(judge, frames, result)


delays = []
for number in range(args.tangles):
    scene = Print(first_seed + 500 + number, fault="spaghetti", onset=ONSET / HOUR, growth=GROWTH / HOUR)
    before = [*range(0, 90, 15), ONSET - 10, ONSET - 5]
    result = followed(scene, [*before, *range(ONSET, ONSET + 125, 5)], PrintResult("", len(before), 5))
    delays += [] if result.caught_at is None else [result.delay_seconds]
print(
    f"rendered: {len(delays)} of {args.tangles} tangles caught within 2 minutes, "
    f"after a median of {np.median(delays):g} s",
    flush=True,
)

healthy = [
    followed(Print(first_seed + number), range(0, HOUR, args.interval), PrintResult(str(number), None, args.interval))
    for number in range(args.hours)
]
print("rendered:", prints.in_words(prints.totals(healthy)))
