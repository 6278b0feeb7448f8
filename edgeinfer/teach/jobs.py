"""Learns a job from its good runs, and measures each run against the others."""

from __future__ import annotations

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from edgeinfer.detect.job import Framing, GoodRuns, Job, Spread
from edgeinfer.detect.matching import Sight
from edgeinfer.detect.material import SURVEY, resampled
from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.images import decode
from edgeinfer.teach.footage import Footage, read_footage
from edgeinfer.teach.framing import frame_the_part

MAX_RUNS, MIN_FRAMES, MAX_FRAMES = 5, 15, 120
_ON_END = 5  # frames
_MOST_MEASURED = 40  # frames of each run
_LEAST_DEPARTURE, _MOST_DEPARTURE, _LEAST_LIKENESS = 0.02, 0.12, 0.5
_MOST_UNEVEN = 1.75
_ONE_RUN = 1.5  # a run is nearer to itself than the next will be
_BEGUN = 0.08  # of a job: until then there is hardly a part to be like


def read_runs(paths: list[Path]) -> list[Footage]:
    if not 0 < len(paths) <= MAX_RUNS:
        raise EdgeinferError(f"there are {len(paths)} runs: a job takes 1 to {MAX_RUNS}, and two are enough")
    return [read_footage(path, MAX_FRAMES) for path in paths]


def learn_job(name: str, runs: list[Footage], files: tuple[str, ...] = (), fingerprints: tuple[str, ...] = ()) -> Job:
    """`files` and `fingerprints` are what it is known by, besides those that the runs were recorded with."""
    for run in runs:
        if len(run.shots) < MIN_FRAMES:
            raise EdgeinferError(f"{run.path} has {len(run.shots)} usable frames: a run needs at least {MIN_FRAMES}")
        if abs(run.aspect / runs[0].aspect - 1) > 0.02:
            raise EdgeinferError(f"{runs[0].path} and {run.path} have pictures of different shapes: use one camera")
    surveys = [[resampled(shot.rgb(), SURVEY).astype(np.uint8) for shot in run.shots] for run in runs]
    side = min(max(run.shots[0].rgb().shape) for run in runs)
    framing = replace(frame_the_part(surveys, runs[0].aspect), side=side)
    by_printer = all(run.has_progress for run in runs)
    progress = [shot.progress if by_printer else shot.share for run in runs for shot in run.shots]
    pictures = [window_of(shot.rgb(), framing) for run in runs for shot in run.shots]
    files = tuple(dict.fromkeys(filter(None, (*files, *(run.file for run in runs)))))
    job = Job(name, framing, pictures, np.array(progress, float), Spread(0, 0, 0), files, by_printer)

    of_run = np.repeat(np.arange(len(runs)), [len(run.shots) for run in runs])
    spreads = [_spread(job, of_run == number) for number in range(len(runs))]
    worst = Spread(
        max(_LEAST_DEPARTURE, *(spread.departure for spread in spreads)) * (_ONE_RUN if len(runs) == 1 else 1),
        min(spread.likeness for spread in spreads),
        max(spread.lag for spread in spreads),
    )
    repeated = len(set(pictures)) < 0.75 * len(pictures)
    fingerprints = tuple(dict.fromkeys(filter(None, (*fingerprints, *(run.fingerprint for run in runs)))))
    identities = tuple(run.identity for run in runs if run.identity)
    return replace(
        job, spread=worst, doubt=_doubt(spreads, worst, repeated), fingerprints=fingerprints, runs=identities
    )


def window_of(rgb: np.ndarray, framing: Framing) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(framing.cut(rgb).round().astype(np.uint8)).save(buffer, "JPEG", quality=95, subsampling=0)
    return buffer.getvalue()


def _spread(job: Job, own: np.ndarray) -> Spread:
    """One run against the others, or against itself if it is alone."""
    good_runs, others, found = GoodRuns(job), own if own.all() else ~own, []
    indices = np.flatnonzero(own)
    step = 0.75 * np.ptp(job.progress[own]) / len(indices)
    for index in indices[np.unique(np.linspace(0, len(indices) - 1, _MOST_MEASURED).round().astype(int))]:
        progress = job.progress[index]
        # The next run's frames will fall between these, even if these runs' fell at the very same moments.
        among = others & (np.abs(job.progress - progress) > step)
        sight = Sight.of(decode(job.pictures[index]).astype(np.float32), job.framing.colours)
        match, shown = good_runs.compare(sight, progress, among=among if among.any() else others)
        found.append((match.departure.max(), -match.likeness if progress > _BEGUN else -1, abs(progress - shown)))
    departure, unlikeness, lag = np.median(sliding_window_view(np.array(found), _ON_END, 0), 2).max(0).tolist()
    return Spread(departure, -unlikeness, lag)


def _doubt(spreads: list[Spread], worst: Spread, repeated: bool) -> str | None:
    if len(spreads) == 1 or repeated:
        return "it takes two different good runs to tell how much they may differ"
    if worst.likeness < _LEAST_LIKENESS or worst.departure > _MOST_DEPARTURE:
        return "its runs do not show the same part clearly enough"
    if worst.departure > _MOST_UNEVEN * max(_LEAST_DEPARTURE, min(spread.departure for spread in spreads)):
        return "one of its runs departs from the rest"
    return None
