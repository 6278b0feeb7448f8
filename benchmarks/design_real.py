"""The design check on the real timelapses that have their G-code.

python -m benchmarks.design_real DATA [--corners] [--by-time] [--taller 1.25] [--unsteady SEED]

The camera is tapped once for all eleven prints, between which it shifts. The taps are model-labelled. The frames carry
no progress, so each file's own times are stretched over its timelapse; --by-time leaves them as they are, with no word
from a printer. --taller tells the check of a design that is so much taller than the print: its height must not follow.
--unsteady moves each tap by some three pixels. The final height is one from the last two frames.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from edgeinfer_export.evaluation.informed import informed
from edgeinfer_export.evaluation.replay import CheckReplay

from benchmarks.food_runs import FILE, watched
from benchmarks.repeated_jobs import learned
from edgeinfer.design.camera import DESCENDS
from edgeinfer.design.placing import Tap, place_camera
from edgeinfer.design.reading import read_design_file
from edgeinfer.detect.conformity import DesignCheck
from edgeinfer.detect.repeat import RepeatCheck
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.opening import replay

EACH, REPEATED, LOOKS_A_MINUTE = 30, 5, 6
# A point of the bed, its pixel in 640 x 360, and the nozzle's Z. From trizero_28: two corners of the bed, and two
# places where the nozzle ended the part.
TAPS = [
    ((0, 120, 0), 395, 218, 7),
    ((120, 120, 0), 625, 272, 7),
    ((0, 120, 0), 395, 242, 22.8),
    ((106, 34, 22.8), 92, 207, 22.8),
    ((106, 86, 22.8), 335, 207, 22.8),
]
# From trizero_hinge: only the three corners that can be seen, two of them nearly edge on.
CORNERS = [
    ((0, 0, 0), 150, 210, 7),
    ((0, 120, 0), 405, 210, 7),
    ((120, 120, 0), 640, 262, 7),
    ((0, 0, 0), 160, 249, 28.2),
    ((0, 120, 0), 400, 247, 28.2),
]


def placed(taps=TAPS, unsteady=None):
    rng, error = np.random.default_rng(unsteady), 3 * (unsteady is not None)
    taps = [Tap(point, (rng.normal((x, y), error) / (640, 360)).clip(0, 1), (0, 0, z)) for point, x, y, z in taps]
    return place_camera(taps, 16 / 9, DESCENDS)


def film(video, design, by_time):
    jpegs = [encode_jpeg(frame.rgb(), 1280, 90) for _, _, frame in replay(video, EACH)][:-REPEATED]
    shares = [design.position_at(design.seconds * (at + 0.5) / len(jpegs)) / design.size for at in range(len(jpegs))]
    statuses = [PrinterStatus(PRINTING, file=FILE, progress=None if by_time else share) for share in shares]
    return [(EACH * at, status, jpeg) for at, (status, jpeg) in enumerate(zip(statuses, jpegs, strict=True))]


def taller(design, times):
    z = np.array([1, 1, times], np.float32)
    return replace(design, points=design.points * z, timeline=design.timeline * (1, 1, *z), cell=design.cell * times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--corners", action="store_true")
    parser.add_argument("--by-time", action="store_true")
    parser.add_argument("--taller", type=float, default=1)
    parser.add_argument("--unsteady", type=int)
    args = parser.parse_args()
    placement, pair, spent, looks = placed(CORNERS if args.corners else TAPS, args.unsteady), {}, 0.0, 0
    print("| print | followed | alerts, by frame | at the end | height, mm | designed |\n" + "|---" * 6 + "|")
    for video in sorted(args.data.rglob("trizero_*.mp4")):
        design = read_design_file(video.with_suffix(".gcode.gz"))
        frames = film(video, design, args.by_time)
        pair |= {video.stem: (design, frames)} if video.stem in ("trizero_63", "trizero_64") else {}
        facts = {"design": taller(design, args.taller), "placement": placement, "design_may_pause": True}
        watch, began = informed(CheckReplay(DesignCheck()), **facts), time.process_time()
        alerts = [
            f"{alert.level} at {at}"
            for at, (seconds, status, jpeg) in enumerate(frames)
            if (alert := watch.see(Frame(jpeg), seconds, status))
        ]
        spent, looks, report = spent + time.process_time() - began, looks + len(frames), watch.check.report
        height = report.measures.height if report.measures and report.measures.seconds >= frames[-2][0] else None
        told = f"{height.measured:.1f} ± {height.uncertainty:.1f}" if height else "not seen"
        row = f"{report.followed:.0%}", ", ".join(alerts) or "none", report.state, told, f"{design.height:.1f}"
        print("", video.stem, *row, "", sep=" | ", flush=True)
    print(f"\nA look took {1000 * spent / looks:.0f} ms of CPU, or {LOOKS_A_MINUTE * spent / looks:.2f} s a minute.")
    if not args.by_time:
        (taught, first), (design, second) = pair.values()
        watch = informed(CheckReplay(RepeatCheck(), [learned([first], (taught.fingerprint,))]), design=design)
        print(f"trizero_64 against trizero_63: {len(list(watched(watch, second)))} alerts; {watch.check.comparison}")


if __name__ == "__main__":
    main()
