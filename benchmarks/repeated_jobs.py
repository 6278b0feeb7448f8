"""Jobs of paste rendered from their G-code, printed well, badly and upset: on a first run, and after two good runs.

python -m benchmarks.repeated_jobs [--jobs 11] [--first 200] [--good 4]

Jobs 0 to 199 are for tuning. A job takes 12 minutes, with a frame every 10 s and the default settings.
"""

import argparse
import copy
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from edgeinfer_export.evaluation.informed import informed
from edgeinfer_export.evaluation.replay import CheckReplay
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.optics import through_webcam
from edgeinfer_export.render.runs import CLOG
from edgeinfer_export.render.scene import FAULTS

from benchmarks.food_runs import FILE, film, known, watched
from edgeinfer.detect.conformity import DesignCheck
from edgeinfer.detect.repeat import RepeatCheck
from edgeinfer.errors import EdgeinferError
from edgeinfer.settings.spec import FOOD, WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import decode
from edgeinfer.teach.footage import Footage, Shot
from edgeinfer.teach.jobs import learn_job

IN_TIME, UPSET_FRAMES = 120, 15
ALL_FAULTS = (*FAULTS["paste"], CLOG)


def nudged(rgb, _):
    height, width = rgb.shape[:2]
    warp = cv2.getRotationMatrix2D((width / 2, height / 2), 3, 1) + np.array([[0, 0, 0.03 * width], [0, 0, 0]])
    return cv2.warpAffine(rgb, warp, (width, height), borderMode=cv2.BORDER_REFLECT)


def tinted(rgb, factors):
    return np.clip(rgb * factors, 0, 255).astype(np.uint8)


UPSETS = {
    "dim and noisy": lambda rgb, rng: through_webcam(rgb, rng, exposure=0.75, noise=8),
    "brighter": lambda rgb, rng: through_webcam(rgb, rng, exposure=1.35),
    "warm lamp": lambda rgb, _: tinted(rgb, (1.15, 1, 0.8)),
    "light from one side": lambda rgb, _: tinted(rgb, np.linspace(0.75, 1.25, rgb.shape[1])[:, None]),
    "nudged camera": nudged,
    "soft focus": lambda rgb, rng: through_webcam(rgb, rng, blur=1.5),
}


def learned(films, fingerprints=()):
    runs = []
    for frames in films:
        shots = [Shot(at, Frame(jpeg), told.progress, told.progress) for at, (_, told, jpeg) in enumerate(frames)]
        runs.append(Footage(Path(), shots, len(shots), np.divide(*shots[0].rgb().shape[1::-1]), FILE, []))
    return learn_job("job", runs, fingerprints=fingerprints)


def signals(replay, frames):
    return {"pause" if alert.action == "pause" else "warning" for _, alert in watched(replay, frames)}


def upset(frames, change):
    rng = np.random.default_rng(0)
    return [(seconds, status, change(decode(jpeg), rng)) for seconds, status, jpeg in frames]


def trials(begin, goods, branches):
    """Each trial's name and signals. One that is the first good run up to some point carries on from a copy of it."""
    replay, before = begin(), set()
    shared = {id(fact): fact for fact in replay.episode.facts.values()}
    for frame in goods[0]:
        for name, frames in branches.items():
            if frames[0][0] == frame[0]:
                yield name, signals(copy.deepcopy(replay, shared.copy()), frames)
        before |= signals(replay, [frame])
    yield "good", before
    for frames in goods[1:]:
        yield "good", signals(begin(), frames)


def one_job(seed, count):
    """Each trial's name, with the design check's signals and the learned job's."""
    facts, spec = known(seed) | {"design_may_pause": True}, WatchSpec(material=FOOD)
    try:
        jobs = [learned([film(seed, 0), film(seed, 1)], (facts["design"].fingerprint,))]
    except EdgeinferError:
        jobs = []
    goods = [film(seed, 2 + run) for run in range(count)]
    onsets = np.random.default_rng([seed, 4]).uniform(0.25, 0.7, len(ALL_FAULTS))
    branches = {fault: film(seed, 2, fault, onset, IN_TIME) for fault, onset in zip(ALL_FAULTS, onsets, strict=True)}
    later = goods[0][len(goods[0]) // 2 :][:UPSET_FRAMES]
    branches |= {f"good, then {name}": upset(later, change) for name, change in UPSETS.items()}
    by_design = trials(lambda: informed(CheckReplay(DesignCheck(), spec=spec), **facts), goods, branches)
    by_job = trials(lambda: informed(CheckReplay(RepeatCheck(), jobs, spec), **facts), goods, branches)
    found = [(name, one, other) for (name, one), (_, other) in zip(by_design, by_job, strict=True)]
    return (jobs[0].doubt or "validated") if jobs else "refused", found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=11)
    parser.add_argument("--first", type=int, default=200)
    parser.add_argument("--good", type=int, default=4, help="good runs of each job")
    args, results = parser.parse_args(), defaultdict(list)
    for number in range(args.first, args.first + args.jobs):
        standing, found = one_job(FIRST_UNSEEN_SEED + number, args.good)
        for name, design, job in found:
            for row in (name, "all faults") if name in ALL_FAULTS else (name,):
                results[row].append((design, job, design | job))
        wrong = [(name, design, job) for name, design, job in found if bool(design | job) != (name in ALL_FAULTS)]
        print(f"job {number}: {standing}; wrong: {wrong}", flush=True)
    print(f"\nAlerts within {IN_TIME} s, and in brackets the pauses, once the design check is trusted.\n")
    print("| run | of | G-code alone | learned job alone | both |\n" + "|---" * 5 + "|")
    for name in sorted(results, key=lambda name: (name not in ALL_FAULTS, name)):
        columns = zip(*results[name], strict=True)
        counts = [f"{sum(map(bool, runs))} ({sum('pause' in told for told in runs)})" for runs in columns]
        print("", name, len(results[name]), *counts, "", sep=" | ")


if __name__ == "__main__":
    main()
