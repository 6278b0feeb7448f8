"""The clog warning and learned jobs on the real healthy prints, whose progress is taken to rise evenly.

python -m benchmarks.real_jobs DATA [SPLIT]

Here a job is learned from a print's own frames and shown the others. Both have the same
light and the same part: this can find false pauses, and cannot show that there are none.
"""

import sys
from dataclasses import replace
from pathlib import Path

from edgeinfer_export.datasets import prints_beside
from edgeinfer_export.evaluation.replay import CheckReplay

from benchmarks.food_runs import FILE
from benchmarks.repeated_jobs import UPSETS, learned, signals, upset
from edgeinfer.detect.growth import ClogCheck
from edgeinfer.detect.repeat import RepeatCheck
from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.opening import TIMELAPSE_SECONDS, replay
from edgeinfer.teach.jobs import MAX_FRAMES, MIN_FRAMES

_UNTOLD = PrinterStatus(PRINTING, file=FILE)


def clogged(frames):
    """From 60% on, the last three frames come round and round."""
    onset = int(0.6 * len(frames))
    return [(*frame[:2], frames[at if at < onset else onset - 1 - at % 3][2]) for at, frame in enumerate(frames)]


def as_a_job(frames):
    """Two runs of every third frame or, of a short print, one of every second. It may pause, validated or not."""
    step = 3 if len(frames) >= 3 * MIN_FRAMES else 2
    if len(frames[::step]) < MIN_FRAMES:
        return "too short | | | |"
    try:
        job = learned([frames[first::step][:MAX_FRAMES] for first in range(step - 1)])
    except EdgeinferError:
        return "no part found | | | |"
    rest, bold = frames[step - 1 :: step], [replace(job, doubt=None)]
    half, told, recognised = len(rest) // 2, [], False
    for has_progress in (True, False):
        check = CheckReplay(RepeatCheck(), bold)
        told.append(words(signals(check, rest if has_progress else [(at, _UNTOLD, jpeg) for at, _, jpeg in rest])))
        recognised |= check.check.may_pause
    upsets = [
        name
        for name, change in UPSETS.items()
        if "pause" in signals(CheckReplay(RepeatCheck(), bold), rest[:half] + upset(rest[half:], change))
    ]
    standing = "one run" if step == 2 else "not validated" if job.doubt else "validated"
    return f"{standing} | {'yes' if recognised else 'no'} | {told[0]} | {told[1]} | {', '.join(upsets) or 'none'}"


def words(found):
    return "pause" if "pause" in found else "warning" if found else "quiet"


print("| print | clog warning | spliced clog | job | recognised | the rest | without progress | upsets that pause |")
print("|---" * 8 + "|")
for whole in prints_beside(Path(sys.argv[1])):
    if whole.split == (sys.argv[2:] or ["dev"])[0] and not whole.defect:
        each = whole.seconds_per_frame or TIMELAPSE_SECONDS
        jpegs = [encode_jpeg(frame.rgb(), 640, 95) for _, _, frame in replay(whole.path, each)]
        frames = [
            (at * each, replace(_UNTOLD, progress=int(100 * (at + 0.5) / len(jpegs)) / 100), jpeg)
            for at, jpeg in enumerate(jpegs)
        ]
        clog = " | ".join(words(signals(CheckReplay(ClogCheck()), shown)) for shown in (frames, clogged(frames)))
        print(f"| {whole.path.name} | {clog} | {as_a_job(frames)} |", flush=True)
