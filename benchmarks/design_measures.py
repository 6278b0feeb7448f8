"""Rendered paste: slumps as measured, the failed part as named, and short jobs. Also the reader's time and memory.

python -m benchmarks.design_measures slumps|names|short|reading [--jobs 11] [--first 100]

Jobs 0 to 99 are for tuning.
"""

import argparse
import resource
import time
from collections import Counter

import numpy as np
from edgeinfer_export.evaluation.informed import informed
from edgeinfer_export.evaluation.replay import CheckReplay, Replay
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.gcode import GcodePrint, gcode_of_plate

import edgeinfer
from benchmarks.food_runs import film, kept, known, shots, watched
from benchmarks.repeated_jobs import learned, signals
from edgeinfer.design.placing import place_camera
from edgeinfer.design.reading import read_design
from edgeinfer.detect.check import Models
from edgeinfer.detect.conformity import DesignCheck
from edgeinfer.detect.repeat import RepeatCheck
from edgeinfer.errors import EdgeinferError
from edgeinfer.settings.spec import FOOD, WatchSpec

SPEC, SAGS, SHORT = WatchSpec(material=FOOD), (0, 0.05, 0.15, 0.5), 55


def slumps(seeds):
    """A frame every 20 s. The whole print is so much lower than designed, and spreads as it is loaded."""
    found = {sag: [] for sag in SAGS}
    for seed in seeds:
        facts = known(seed)
        for sag in SAGS:
            replay = informed(CheckReplay(DesignCheck(), spec=SPEC), **facts)
            list(watched(replay, film(seed, 6, sag=sag, interval=20)))
            measures = replay.check.report.measures
            if measures and measures.height and measures.progress > 0.85:
                found[sag].append((100 - measures.height.percent - 100 * sag, measures.height.percent_uncertainty))
    print(
        "| slump | of | measured | within 5 points | within its uncertainty | median error | worst |\n"
        + "|---" * 7
        + "|"
    )
    for sag, rows in found.items():
        errors, doubts = np.abs(np.reshape(rows, (-1, 2))).T
        figures = len(rows), (errors <= 5).sum(), (errors <= doubts).sum(), *np.quantile(errors, (0.5, 1)).round(1)
        print("", f"{sag:.0%}", len(seeds), *figures, "", sep=" | ")


def names(seeds):
    """Plates of 2 to 12 through the whole judge, with a frame every 20 s. One part fails, and the first alert counts."""
    models, tally = Models(edgeinfer.load("con4vit-food")), Counter()
    for seed in seeds:
        code = gcode_of_plate(seed, count := 2 + seed % 11)
        design, rng = read_design([code]), np.random.default_rng([seed, 8])

        def scene(run, fault=None, part=None, code=code, seed=seed):
            return GcodePrint(code, seed, run, fault, failing=part, size=(480, 360), field=260)

        placement = place_camera(scene(0).taps(rng), 4 / 3, scene(0).bed)
        before = kept(
            f"plate-{seed}", lambda code=code: shots(scene(1), len(code), interval=20, lasting=360 / scene(1).pace)
        )
        for fault in ("fallen", "slump", "spaghetti"):
            part = int(rng.integers(count))
            after = kept(
                f"plate-{seed}-{fault}",
                lambda code=code, fault=fault, part=part: shots(scene(1, fault, part), len(code), 720, 20, 0.5, 200),
            )
            replay = informed(Replay(models, SPEC), design=design, placement=placement)
            alert = next((alert for number, alert in watched(replay, before + after) if number >= len(before)), None)
            named = "no alert" if alert is None else "no name" if not alert.part else "wrong"
            tally[named := "right" if alert and alert.part == f"part_{part}" else named] += 1
            print(f"plate {seed} of {count}, {fault}: {named}", alert.cause if alert else "", flush=True)
    print(dict(tally))


def short(seeds):
    """A job of 55 s, with a frame every 2 s, that collapses halfway."""
    tally = Counter()
    for seed in seeds:
        facts, runs = known(seed, SHORT), [film(seed, run, seconds=SHORT, interval=2) for run in range(3)]
        after = film(seed, 2, "slump", 0.5, seconds=SHORT, interval=2)
        try:
            jobs = [learned(runs[:2])]
        except EdgeinferError:
            jobs = []
        for name, frames in (("good", runs[2]), ("collapsed", runs[2][: -len(after)] + after)):
            design = signals(informed(CheckReplay(DesignCheck(), spec=SPEC), **facts), frames)
            job = signals(CheckReplay(RepeatCheck(), jobs, SPEC), frames)
            told = {"G-code warned": design, "job alerted": job, "job paused": "pause" in job, "either": design | job}
            tally.update({f"{name}: {what}": int(bool(did)) for what, did in told.items()})
    print(f"Of {len(seeds)}:", dict(tally))


def reading(_):
    """200 MB of a wavy vase."""

    def chunks():
        turn = np.linspace(0, 2 * np.pi, 2000)
        xy = 110 + (70 + 9 * np.sin(23 * turn)) * np.array([np.cos(turn), np.sin(turn)])
        layer = "".join(f"G1 X{x:.3f} Y{y:.3f} E.01234\n" for x, y in xy.T).encode()
        yield b"M83\nG1 F6000\n"
        for number in range(200 * 10**6 // len(layer) + 1):
            yield b"G1 Z%.2f\n" % (0.06 * number) + layer

    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    size = read_design(chunks()).size
    more = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    print(f"{size / 1e6:.0f} MB took {time.process_time() - began:.0f} s of CPU, and {more:.0f} MB more memory")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["slumps", "names", "short", "reading"])
    parser.add_argument("--jobs", type=int, default=11)
    parser.add_argument("--first", type=int, default=100)
    args = parser.parse_args()
    globals()[args.what](range(FIRST_UNSEEN_SEED + args.first, FIRST_UNSEEN_SEED + args.first + args.jobs))
