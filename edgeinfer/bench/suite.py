"""Every case, in the order shown."""

from __future__ import annotations

from collections.abc import Iterator

from edgeinfer.bench import kernel_cases, kernel_runs, model_runs, scene, startup
from edgeinfer.bench.peers import PlainWay
from edgeinfer.bench.timing import Result
from edgeinfer.runtime.modelfile import shipped_models


def kernel_results(seconds: float) -> Iterator[Result]:
    for case in (*kernel_cases.image_cases(scene.picture()), *kernel_cases.capsule_cases()):
        yield kernel_runs.measure(case, seconds)


def model_results(seconds: float) -> Iterator[Result]:
    jpegs, plain = [scene.jpeg(seed) for seed in range(2)], PlainWay.if_installed()
    for name in shipped_models():
        yield from model_runs.measure(name, jpegs, plain, seconds)
    yield from startup.measure(shipped_models(), jpegs, with_plain_way=plain is not None)
