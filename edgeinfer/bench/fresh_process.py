"""The process that `startup` times: python -m edgeinfer.bench.fresh_process [--model NAME] JPEG...

It prints a line at the first look's first verdict, and after the last one its peak memory in MB.
"""

from __future__ import annotations

import argparse
import re
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_FRAMES = 4


def _judge_with(model: str | None) -> Callable[[bytes], Any]:
    if model is None:
        from edgeinfer.bench.peers import PlainWay

        plain = PlainWay.if_installed()
        if plain is None:
            sys.exit("the plain way needs OpenCV and ONNX Runtime")
        return plain.judge
    from edgeinfer.detect.judge import Judge
    from edgeinfer.runtime.model import Model
    from edgeinfer.runtime.modelfile import ModelFile
    from edgeinfer.sources.frames import Frame

    judge = Judge(Model(ModelFile.open(model).without_second_look()))
    return lambda jpeg: (reason := judge.judge(Frame(jpeg), 0).cannot_see) and sys.exit(reason)


def _peak_mb() -> float:
    # On Linux, getrusage starts from the parent's peak.
    status = Path("/proc/self/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s*(\d+) kB", status.read_text())):
        return int(peak[1]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", help="without it, the plain way")
    parser.add_argument("jpegs", nargs="+", type=Path)
    args = parser.parse_args()
    judge = _judge_with(args.model)
    for index in range(_FRAMES):
        judge(args.jpegs[index % len(args.jpegs)].read_bytes())
        if index == 0:
            print("verdict", flush=True)
    print(_peak_mb())


if __name__ == "__main__":
    main()
