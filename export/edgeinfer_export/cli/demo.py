"""Show the whole chain on this machine: a failing print pauses a real OctoPrint, and MQTT hears of it."""

from __future__ import annotations

import argparse
import importlib.util
import signal
from pathlib import Path

from edgeinfer.errors import needs_extra


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        type=Path,
        metavar="PATH",
        help="a folder or video, at 30 s of print time a frame (a rendered print)",
    )
    parser.add_argument("--keep", action="store_true", help="leave OctoPrint up to look at")


def run(args: argparse.Namespace) -> int:
    with needs_extra("demo"):
        for module in ("octoprint", "amqtt"):
            if importlib.util.find_spec(module) is None:
                raise ModuleNotFoundError(name=module)
        from edgeinfer_export.demo.story import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that OctoPrint is shut down then too
    return 0 if run_demo(args.source, args.keep) else 1
