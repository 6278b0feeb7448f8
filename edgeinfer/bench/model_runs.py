"""A 720p JPEG to a verdict, stage by stage and as a whole. All run in one race, so ShuffleNetV2 has one time."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from edgeinfer.backend import accelerated_by
from edgeinfer.bench.peers import SHUFFLENET, ShuffleNet
from edgeinfer.bench.timing import Result, race
from edgeinfer.detect import cadence
from edgeinfer.detect.check import Models
from edgeinfer.detect.judge import Judge
from edgeinfer.detect.looks import SecondLook
from edgeinfer.detect.picture import why_unusable
from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import decode
from edgeinfer.watch.episode import Episode

FIRST_LOOK, BOTH_LOOKS = "JPEG to verdict", "JPEG through both looks"
ON_NCNN, ONNX_RUNTIME = ", ncnn", "ONNX Runtime"
Runs = dict[str, Callable[[], Any]]


def measure(
    models: Mapping[str, str], jpegs: Sequence[bytes], peer: ShuffleNet | None, seconds: float
) -> Iterator[Result]:
    """`models` gives each title's name or file. `jpegs` must differ, because the judge skips a repeated picture."""
    ours = {title: _our_runs(name, jpegs) for title, name in models.items()}
    every = ours | {SHUFFLENET: _peer_runs(peer, jpegs) if peer else {}}
    contenders = {f"{title}: {stage}": run for title, runs in every.items() for stage, run in runs.items()}
    times = race(contenders, seconds, time.process_time)  # a run is too long to escape a busy machine's other work
    for title, runs in ours.items():
        for stage in runs:
            case, every_seconds = f"{title}: {stage}", None
            if stage.endswith(ON_NCNN):
                peers = {ONNX_RUNTIME: times[case.removesuffix(ON_NCNN)]}
            else:
                peers = {SHUFFLENET: times[f"{SHUFFLENET}: {stage.replace(BOTH_LOOKS, FIRST_LOOK)}"]} if peer else {}
            if stage == BOTH_LOOKS:
                both, first = (statistics.median(times[f"{title}: {one}"]) for one in (BOTH_LOOKS, FIRST_LOOK))
                every_seconds = cadence.seconds_between((both - first) / 1000)
            yield Result.of(case, times[case], peers, second_look_every=every_seconds)


def _our_runs(name: str, jpegs: Sequence[bytes]) -> Runs:
    files = {FIRST_LOOK: ModelFile.open(name, second_look=False), BOTH_LOOKS: ModelFile.open(name)}
    if files[BOTH_LOOKS].manifest == files[FIRST_LOOK].manifest:
        del files[BOTH_LOOKS]
    model = Model(files[FIRST_LOOK])
    rgb = decode(jpegs[0], model.input.size_for)
    tensors = model.prepare(rgb)
    runs: Runs = {
        "decode": lambda: decode(jpegs[0], model.input.size_for),
        "check and resize": lambda: (why_unusable(rgb), model.prepare(rgb)),
        "network": lambda: model.run(tensors),
    }
    runs |= {stage: verdicts(Model(file), jpegs) for stage, file in files.items()}
    if model.backend == "onnxruntime" and accelerated_by("ncnn"):
        runs |= {stage + ON_NCNN: verdicts(Model(file, backend="ncnn"), jpegs) for stage, file in files.items()}
    return runs


def verdicts(model: Model, jpegs: Sequence[bytes]) -> Callable[[], None]:
    """Each call judges a frame with every look that the model has, as a replay does."""
    judge, episode, frames = Judge(), Episode(), enumerate(itertools.cycle(jpegs))
    spec, models = WatchSpec(), Models(model)

    def verdict() -> None:
        number, jpeg = next(frames)
        seconds = number * 2 * cadence.SECONDS
        found = judge.judge(Frame(jpeg), seconds, episode.situation(spec, models))
        episode.see(0, seconds, found, spec, spec.action)
        if reason := found.cannot_see:
            raise EdgeinferError(f"{model.name} did not judge the benchmark's picture: {reason}")
        if model.second_look and SecondLook.name not in [finding.check for finding in found.findings]:
            raise EdgeinferError(f"{model.name} took no second look at the benchmark's picture")

    verdict()  # the first of a print may look wider
    return verdict


def _peer_runs(peer: ShuffleNet, jpegs: Sequence[bytes]) -> Runs:
    jpeg, frames = jpegs[0], itertools.cycle(jpegs)
    bgr = peer.decode(jpeg)
    tensor = peer.prepare(bgr)
    return {
        "decode": lambda: peer.decode(jpeg),
        "check and resize": lambda: peer.prepare(bgr),
        "network": lambda: peer.run(tensor),
        FIRST_LOOK: lambda: peer.judge(next(frames)),
    }
