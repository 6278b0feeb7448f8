"""Watch a camera, a video or a folder; raise an alarm, pause the printer and tell MQTT."""

from __future__ import annotations

import argparse
import os
import signal
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import edgeinfer
from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError
from edgeinfer.monitor import control
from edgeinfer.monitor.events import Event, Events, in_words
from edgeinfer.monitor.settings import ACTIONS, WatchSettings
from edgeinfer.printers.base import PRINTING
from edgeinfer.printers.profiles import DEFAULT_MODELS

if TYPE_CHECKING:
    from edgeinfer.monitor.watch import Watch


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a folder, a video, an http:// or rtsp:// URL, /dev/videoN or picamera2 (the printer's webcam)",
    )
    common.add_model(parser, None)
    parser.add_argument(
        "--interval",
        type=float,
        default=WatchSettings.interval,
        metavar="S",
        help="seconds between frames (%(default)g)",
    )
    parser.add_argument(
        "--action",
        choices=ACTIONS,
        default="pause",
        help="what to do to a printer on a defect; a cancelled print cannot be resumed (%(default)s)",
    )
    common.add_identity(parser)
    common.add_json(parser)
    common.add_alarm(parser)
    common.add_printer(parser)
    mqtt = common.add_broker(parser)
    mqtt.add_argument("--home-assistant", action="store_true", help="announce this watch to Home Assistant")
    mqtt.add_argument("--remote-commands", action="store_true", help="obey the command topic")


def run(args: argparse.Namespace) -> int:
    from edgeinfer.monitor.service import Service
    from edgeinfer.mqtt.broker import check_name
    from edgeinfer.sources.opening import is_recording

    settings = common.settings_from(args, action=args.action, interval=args.interval)
    printer, broker = common.printer_from(args), common.broker_from(args)
    if args.source is None and printer is None:
        raise EdgeinferError("give a SOURCE, or a printer with --moonraker or --octoprint")
    if broker is None and (args.home_assistant or args.remote_commands):
        raise EdgeinferError("--home-assistant and --remote-commands need --mqtt")
    check_name(args.name)
    folder = args.data or (control.default_folder(args.name) if printer else None)
    listener = control.claim(folder) if folder else None
    model = edgeinfer.load(args.model or DEFAULT_MODELS[args.material])
    if printer is not None:
        printer.status()
        if args.action != "warn" and not model.may_pause:
            common.tell(f"edgeinfer: {model.name} only warns until it is taught and validated", error=True)
        if args.action == "cancel":
            common.tell("edgeinfer: a cancelled print cannot be resumed: a false alarm will cost all of it", error=True)
    service = Service(args.name, model, settings, Events(_print_json if args.json else _print_words), folder, printer)
    if broker is not None:
        service.publish(broker, home_assistant=args.home_assistant, remote_commands=args.remote_commands)
    if listener is not None:
        control.serve(listener, service.commands.run)

    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        if args.source is not None and is_recording(args.source):
            if service.publisher is not None:
                service.publisher.wait_for_first_attempt(0.5)
            return _replay(service.watch, Path(args.source), stop, quiet=args.json)
        webcam = printer.webcam() if printer is not None and args.source is None else None
        if webcam is not None:
            service.watch.judge.orientation = webcam.orientation
        return _follow(service.watch, args.source if webcam is None else webcam.url, stop, quiet=args.json)
    finally:
        if undelivered := service.close():
            fate = (
                "they are kept for the next start" if folder else "give --data to keep such alerts for the next start"
            )
            common.tell(f"edgeinfer: {undelivered} alerts have not reached {broker}: {fate}", error=True)


def _print_json(event: Event, _picture: bytes | None) -> None:
    if event["event"] != "state":
        common.print_json(event)


def _print_words(event: Event, _picture: bytes | None) -> None:
    if words := in_words(event):
        common.tell(words)


def _replay(watch: Watch, path: Path, stop: threading.Event, quiet: bool) -> int:
    from edgeinfer.sources.opening import replay

    scores = []
    for index, seconds, frame in replay(path, watch.judge.settings.frame_seconds, watch.judge.settings.interval):
        watch.follow_printer()
        if stop.is_set() or watch.status is None or watch.status.state != PRINTING:
            break
        watch.see(index, seconds, frame)
        watch.alerts.wait()
        scores.append(watch.state()["score"])
    seen = [score for score in scores if score is not None]
    if not quiet:
        common.tell(
            f"{len(seen)} of {len(scores)} frames judged" + (f"; the highest score was {max(seen):.2f}" if seen else "")
        )
    return 0


def _follow(watch: Watch, source: str, stop: threading.Event, quiet: bool) -> int:
    from edgeinfer.sources.opening import open_camera
    from edgeinfer.web import redacted

    camera = open_camera(source)
    if hasattr(os, "nice"):
        os.nice(10)  # the printer's own software may share this machine
    if not quiet:
        common.tell(f"watching {redacted(source)} with {watch.judge.model.name}; Ctrl-C stops")
    if watch.printer is None:  # a wrong address ends the command; a camera that fails later is waited for
        watch.see(0, 0, camera.newest())
        stop.wait(watch.judge.settings.interval)
    else:
        with watch.events.reporting("camera"):
            camera.newest()
    watch.run(camera, stop)
    return 0
