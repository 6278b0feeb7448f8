"""Every case, in the order shown."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping

import edgeinfer
from edgeinfer.bench import kernel_cases, kernel_runs, lab_runs, model_runs, scene, watch_runs
from edgeinfer.bench.peers import ShuffleNet
from edgeinfer.bench.timing import Result
from edgeinfer.runtime.modelfile import shipped_models
from edgeinfer.settings.spec import DEFAULT_MODELS


def kernel_results(seconds: float) -> Iterator[Result]:
    for case in (*kernel_cases.image_cases(scene.picture()), *kernel_cases.capsule_cases()):
        yield kernel_runs.measure(case, seconds)


def model_results(seconds: float, beside: Mapping[str, str] | None = None) -> Iterator[Result]:
    """`beside` gives more print models, by title."""
    yield from _print_results({name: name for name in DEFAULT_MODELS.values()} | dict(beside or {}), 10 * seconds)
    for name in shipped_models():
        if name not in DEFAULT_MODELS.values() and not edgeinfer.load(name).is_for_prints:
            yield from lab_runs.measure(name, seconds)


def watch_results(seconds: float, beside: Mapping[str, str] | None = None) -> Iterator[Result]:
    if sys.platform == "linux":  # it reads /proc
        jpegs, has_peer = [scene.jpeg(seed) for seed in range(3)], ShuffleNet.if_installed() is not None
        yield from watch_runs.measure(DEFAULT_MODELS["filament"], beside or {}, jpegs, seconds, with_peer=has_peer)


def results_of(name: str, seconds: float) -> Iterator[Result]:
    model = edgeinfer.load(name)
    return _print_results({model.name: name}, 5 * seconds) if model.is_for_prints else lab_runs.measure(name, seconds)


def _print_results(models: Mapping[str, str], seconds: float) -> Iterator[Result]:
    return model_runs.measure(models, [scene.jpeg(seed) for seed in range(2)], ShuffleNet.if_installed(), seconds)
