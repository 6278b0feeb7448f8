"""Save frames of your own prints, to teach and evaluate with."""

from __future__ import annotations

import argparse
import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError, require_range
from edgeinfer.files import unused_path, write_atomically
from edgeinfer.printers.base import IDLE, PRINTING, Printer
from edgeinfer.printers.registry import open_printer
from edgeinfer.sources.view import Orientation

if TYPE_CHECKING:
    from edgeinfer.sources.frames import Frame

_LONGEST_SIDE = 1280


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="as for watch (the printer's webcam)")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="each print gets a new folder there"
    )
    parser.add_argument("--interval", type=float, default=30, metavar="S", help="seconds between frames (%(default)g)")
    parser.add_argument(
        "--frames", type=common.at_least(1), default=5000, metavar="N", help="stop after so many (%(default)s)"
    )
    common.add_settings(parser, "printer", "material", "lift", "park", "ca_file")


def run(args: argparse.Namespace) -> int:
    from edgeinfer.detect.picture import why_unusable
    from edgeinfer.sources.images import encode_jpeg
    from edgeinfer.sources.opening import is_recording, replay

    require_range("--interval", args.interval, 0.01, 3600)
    printer, source, orientation = open_printer(common.spec_from(args)), args.source, Orientation()
    if source is None:
        if printer is None:
            raise EdgeinferError("give a SOURCE, or a printer with --moonraker or --octoprint")
        if not (webcams := printer.cameras()):
            raise EdgeinferError("the printer has no webcam: give the camera's URL as SOURCE")
        webcam = webcams[0]
        source, orientation = webcam.url, webcam.orientation
    frames = (
        (frame for _, _, frame in replay(Path(source), None, args.interval))
        if is_recording(source)
        else _live(source, printer, args.interval)
    )
    folder, saved = None, 0
    with contextlib.suppress(KeyboardInterrupt):
        for frame in frames:
            if frame is None:
                folder = None
                continue
            try:
                rgb = frame.rgb()
                if reason := why_unusable(rgb):
                    raise EdgeinferError(reason)
            except EdgeinferError as error:
                common.tell(f"skipped a frame: {error}", error=True)
                continue
            if folder is None:
                folder = unused_path(args.output / time.strftime("print-%Y%m%d-%H%M%S"))
                common.tell(f"recording to {folder}; Ctrl-C stops")
            write_atomically(folder / f"{saved:05d}.jpg", encode_jpeg(orientation.apply(rgb), _LONGEST_SIDE, 92))
            saved += 1
            if saved == args.frames:
                break
    common.tell(f"saved {saved} frames")
    return 0


def _live(source: str, printer: Printer | None, interval: float) -> Iterator[Frame | None]:
    """Frames while printing, and None between prints."""
    from edgeinfer.sources.opening import open_camera

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with contextlib.closing(open_camera(source)) as camera:
        first: Frame | None = camera.newest()
        while not stop.is_set():
            try:
                state = printer.status().state if printer else PRINTING
                if state in (PRINTING, IDLE):
                    yield (first or camera.newest()) if state == PRINTING else None
            except EdgeinferError as error:
                common.tell(f"skipped a frame: {error}", error=True)
            first = None
            stop.wait(interval)
