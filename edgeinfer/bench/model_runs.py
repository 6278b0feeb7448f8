"""A 720p JPEG to the first look's verdict, stage by stage and as a whole, beside the plain way."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from edgeinfer.bench.peers import PLAIN_WAY, PlainWay
from edgeinfer.bench.timing import Result, race
from edgeinfer.detect.judge import Judge
from edgeinfer.detect.picture import why_unusable
from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import decode


def measure(name: str, jpegs: Sequence[bytes], plain: PlainWay | None, seconds: float) -> Iterator[Result]:
    """`jpegs` must differ from one another, because the judge skips a repeated picture."""
    model = Model(ModelFile.open(name).without_second_look())
    judge, frames = Judge(model), enumerate(itertools.cycle(jpegs))

    def verdict() -> None:
        second, jpeg = next(frames)
        if reason := judge.judge(Frame(jpeg), second).cannot_see:
            raise EdgeinferError(f"{name} did not judge the benchmark's picture: {reason}")

    rgb = decode(jpegs[0], model.input.size_for)
    tensors = model.prepare(rgb)
    stages: dict[str, Callable[[], Any]] = {
        "decode": lambda: decode(jpegs[0], model.input.size_for),
        "check and resize": lambda: (why_unusable(rgb), model.prepare(rgb)),
        "network": lambda: model.run(tensors),
        "JPEG to verdict": verdict,
    }
    plain_stages = _plain_stages(plain, jpegs[0]) if plain else [{}] * len(stages)
    for (stage, run), peers in zip(stages.items(), plain_stages, strict=True):
        times = race({"ours": run, **peers}, seconds)
        yield Result(f"{model.name}: {stage}", times.pop("ours"), times)


def _plain_stages(plain: PlainWay, jpeg: bytes) -> list[dict[str, Callable[[], Any]]]:
    bgr = plain.decode(jpeg)
    tensor = plain.prepare(bgr)
    stages = (
        lambda: plain.decode(jpeg),
        lambda: plain.prepare(bgr),
        lambda: plain.run(tensor),
        lambda: plain.judge(jpeg),
    )
    return [{PLAIN_WAY: stage} for stage in stages]
