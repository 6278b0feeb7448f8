"""Rendered paste: slumps as measured, the failed part as named, and short jobs.

python -m benchmarks.design_measures slumps|names|short [--jobs 11] [--first 200]

Jobs 0 to 199 are for tuning.
"""

import argparse
import copy
from collections import Counter
from functools import partial

import numpy as np
from edgeinfer_export.evaluation.informed import informed
from edgeinfer_export.evaluation.replay import CheckReplay
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.gcode import GcodePrint, gcode_of_plate

from benchmarks.food_runs import film, kept, known, shots, watched
from benchmarks.repeated_jobs import learned, signals
from edgeinfer.design.placing import place_camera
from edgeinfer.design.reading import read_design
from edgeinfer.detect.check import CALM_LOGIT, GRID, Scene
from edgeinfer.detect.conformity import DesignCheck
from edgeinfer.detect.repeat import RepeatCheck
from edgeinfer.errors import EdgeinferError
from edgeinfer.settings.spec import FOOD, WatchSpec

SPEC, SAGS, SHORT = WatchSpec(material=FOOD), (0, 0.05, 0.15, 0.5), 55


def slumps(seeds):
    """A frame of 640x480 every 20 s. The whole print is so much lower than designed, and spreads as it is loaded."""
    found = {sag: [] for sag in SAGS}
    for seed in seeds:
        facts = known(seed)
        for sag in SAGS:
            replay = informed(CheckReplay(DesignCheck(), spec=SPEC), **facts)
            list(watched(replay, film(seed, 6, sag=sag, interval=20, wide=640)))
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
    """Plates of 2 to 12, on which one part fails halfway, with a frame every 12 s.

    "Shown" gives the naming the fault's true place, as a perfect detector would. "Alert" is the design check's first.
    """
    tally = Counter()
    for seed in seeds:
        code = gcode_of_plate(seed, count := 2 + seed % 11)
        plate = partial(GcodePrint, code, seed, size=(400, 300), field=240)
        rng = np.random.default_rng([seed, 8])
        facts = {"design": read_design([code]), "placement": place_camera(plate(0).taps(rng), 4 / 3, plate(0).bed)}
        well = informed(CheckReplay(DesignCheck(), spec=SPEC), **facts)
        before = kept(f"plate-{seed}", partial(shots, plate(1), len(code), interval=12, lasting=360 / plate(1).pace))
        for _, alert in watched(well, before):
            tally[f"false {alert.level}"] += 1
            print(f"plate {seed} of {count}, while it was well: {alert.reason}")
        for fault in ("fallen", "slump", "spaghetti"):
            scene = plate(1, fault, failing=(part := int(rng.integers(count))))
            after = kept(f"plate-{seed}-{fault}", partial(shots, scene, len(code), 720, 12, 0.5, 120))
            replay = copy.deepcopy(well, {id(fact): fact for fact in facts.values()})
            alerts = [alert.part for _, alert in watched(replay, after)]
            named = {"shown": _named_when_shown(replay.check, scene, part, after[-1][0])}
            for how, name in (named | {"alert": alerts[0]} if alerts else named).items():
                tally[f"{how}: {'no name' if name is None else 'right' if name == f'part_{part}' else 'wrong'}"] += 1
            print(f"plate {seed} of {count}, {fault} of part_{part}: {named['shown']}, {alerts}", flush=True)
    print(f"Of {3 * len(seeds)}:", dict(sorted(tally.items())))


def _named_when_shown(check, scene, part, seconds):
    """The suspicious place is where the part's material now lies, or where it stood if it has fallen."""
    shares = scene.place_of(part, seconds * scene.pace / 720)
    cells = np.histogram2d(*shares.T[::-1], GRID, [(0, 1), (0, 1)])[0]
    logits = np.where(cells > 0.1 * cells.max(), 3.0, CALM_LOGIT)
    return check.part_at(Scene(None, seconds, None, None, None), logits)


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["slumps", "names", "short"])
    parser.add_argument("--jobs", type=int, default=11)
    parser.add_argument("--first", type=int, default=200)
    args = parser.parse_args()
    globals()[args.what](range(FIRST_UNSEEN_SEED + args.first, FIRST_UNSEEN_SEED + args.first + args.jobs))
