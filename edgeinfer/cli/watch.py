"""Watch a print and pause it when it fails, or judge a lab device's images; or a whole farm of both."""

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
from edgeinfer.events import Event, Events, Listener, in_words
from edgeinfer.pausing.moves import DEFAULT_MODELS
from edgeinfer.watch import control
from edgeinfer.watch.spec import ACTIONS, WatchSpec

if TYPE_CHECKING:
    from edgeinfer.runtime.model import Model
    from edgeinfer.sinks.opening import Outlets
    from edgeinfer.watch.loop import Watch

_LAB_ONLY = ("csv", "pictures", "once", "bit_depth", "microns_per_pixel")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="a folder, a video, an http:// or rtsp:// URL, /dev/videoN or picamera2 (the printer's webcam)",
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="a TOML file of many watches, in place of the rest")
    common.add_model(parser, None)
    parser.add_argument(
        "--interval",
        type=float,
        default=WatchSpec.interval,
        metavar="S",
        help="seconds between frames (%(default)g)",
    )
    parser.add_argument(
        "--action",
        choices=ACTIONS,
        default="pause",
        help="what to do to a printer on a defect; a cancelled print cannot be resumed (%(default)s)",
    )
    common.add_identity(parser, None)
    common.add_json(parser)
    common.add_notify(parser)
    common.add_alarm(parser)
    common.add_printer(parser)
    lab = common.add_instrument(parser)
    lab.add_argument("--csv", type=Path, metavar="FILE", help="where results are appended (in the data folder)")
    lab.add_argument("--pictures", type=Path, metavar="DIR", help="keep all heat maps and masks here")
    lab.add_argument("--once", action="store_true", help="judge what is there now, and end")
    mqtt = common.add_broker(parser)
    mqtt.add_argument("--home-assistant", action="store_true", help="announce this watch to Home Assistant")
    mqtt.add_argument("--remote-commands", action="store_true", help="obey the command topic")


def run(args: argparse.Namespace) -> int:
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if args.config is not None:
        return _watch_farm(args, stop)
    if args.source is None and not (args.moonraker or args.octoprint):
        raise EdgeinferError("give a SOURCE, a printer with --moonraker or --octoprint, or a farm with --config")
    settings, outlets = common.settings_from(args, action=args.action, interval=args.interval), _outlets(args)
    model = edgeinfer.load(args.model or DEFAULT_MODELS[args.material])
    return (_watch_print if model.is_for_prints else _watch_lab)(args, model, settings, outlets, stop)


def _outlets(args: argparse.Namespace) -> Outlets:
    from edgeinfer.sinks import notifications as notify
    from edgeinfer.sinks.mqtt.broker import check_name
    from edgeinfer.sinks.opening import Outlets

    broker, urls = common.broker_from(args), common.notify_from(args)
    if broker is None and (args.home_assistant or args.remote_commands):
        raise EdgeinferError("--home-assistant and --remote-commands need --mqtt")
    # A mistake ends the command now. Later, an outlet's trouble is only reported.
    if broker is not None:
        broker.client()
    if args.name is not None:
        check_name(args.name)
    notify.services(urls)
    return Outlets(broker, args.home_assistant, args.remote_commands, notify=urls)


def _printing(as_json: bool, *, named: bool = False) -> Listener:
    one_at_a_time = threading.Lock()

    def show(event: Event, _picture: bytes | None) -> None:
        with one_at_a_time:
            if as_json and event["event"] not in ("state", "sight"):
                common.print_json(event)
            elif not as_json and (words := in_words(event)):
                common.tell(f"{event['name']}: {words}" if named and "name" in event else words)

    return show


def _yield_to_the_printer() -> None:
    if hasattr(os, "nice"):
        os.nice(10)  # its own software may share this machine


def _watch_farm(args: argparse.Namespace, stop: threading.Event) -> int:
    from edgeinfer.farm.config import read_farm
    from edgeinfer.farm.running import run_farm

    configure(plain := argparse.ArgumentParser())
    for key, default in vars(plain.parse_args([])).items():
        if key not in ("config", "json") and getattr(args, key) != default:
            raise EdgeinferError(f"with --config, {key.replace('_', '-')} belongs in the file")
    farm = read_farm(args.config)
    _yield_to_the_printer()
    if not args.json:
        common.tell(f"watching {', '.join(entry.name for entry in farm.entries)}; Ctrl-C stops")
    for name, count in run_farm(farm, _printing(args.json, named=True), stop).items():
        _tell_undelivered(count, f"messages of {name}", kept=True)
    return 0


def _tell_undelivered(count: int, what: str, *, kept: bool) -> None:
    if count:
        fate = "they are kept for the next start" if kept else "give --data to keep such alerts for the next start"
        common.tell(f"edgeinfer: {count} {what} have not reached the broker: {fate}", error=True)


def _watch_lab(
    args: argparse.Namespace, model: Model, settings: WatchSpec, outlets: Outlets, stop: threading.Event
) -> int:
    from edgeinfer.lab.recorder import LabSettings
    from edgeinfer.lab.service import LabService

    if args.moonraker or args.octoprint:
        raise EdgeinferError(f"{model.name} is a lab model, and cannot watch a printer")
    name = args.name or "lab"
    folder = args.data or control.default_folder(name)
    listener = control.claim(folder)
    lab = LabSettings(**{key: getattr(args, key) for key in _LAB_ONLY})
    service = LabService(name, model, lab, Events(_printing(args.json)), folder, outlets)
    control.serve(listener, service.command)
    try:
        if not args.json:
            common.tell(f"{model.name}, for research and not diagnosis, appends to {service.recorder.csv.path}")
        service.outlets.wait_for_broker()
        service.run(args.source, settings.interval, stop)
    finally:
        _tell_undelivered(service.close(), "results", kept=True)
        control.release(listener)
    if not args.json:
        common.tell(f"{service.recorder.count} new results")
    return int(args.once and service.recorder.failures > 0)


def _watch_print(
    args: argparse.Namespace, model: Model, settings: WatchSpec, outlets: Outlets, stop: threading.Event
) -> int:
    from edgeinfer.sources.opening import is_recording
    from edgeinfer.watch.handle import Service

    if given := next((key for key in _LAB_ONLY if getattr(args, key)), None):
        raise EdgeinferError(f"--{given.replace('_', '-')} is for lab models, and {model.name} watches prints")
    name, printer = args.name or common.DEFAULT_NAME, common.printer_from(args)
    folder = args.data or (control.default_folder(name) if printer else None)
    listener = control.claim(folder) if folder else None
    if printer is not None:
        printer.status()
        if args.action != "warn" and not model.may_pause:
            common.tell(f"edgeinfer: {model.name} only warns until it is taught and validated", error=True)
        if args.action == "cancel":
            common.tell("edgeinfer: a cancelled print cannot be resumed: a false alarm will cost all of it", error=True)
    service = Service(name, model, settings, Events(_printing(args.json)), folder, printer, outlets)
    if listener is not None:
        control.serve(listener, service.commands.run)
    try:
        if args.source is not None and is_recording(args.source):
            scores = service.replay(Path(args.source), stop)
            seen = [score for score in scores if score is not None]
            if not args.json:
                highest = f"; the highest score was {max(seen):.2f}" if seen else ""
                common.tell(f"{len(seen)} of {len(scores)} frames judged{highest}")
            return 0
        webcam = printer.webcam() if printer is not None and args.source is None else None
        if webcam is not None:
            service.watch.judge.orientation = webcam.orientation
        return _follow(service.watch, args.source if webcam is None else webcam.url, stop, quiet=args.json)
    finally:
        _tell_undelivered(service.close(), "alerts", kept=folder is not None)
        if listener is not None:
            control.release(listener)


def _follow(watch: Watch, source: str, stop: threading.Event, quiet: bool) -> int:
    from edgeinfer.sources.opening import open_camera
    from edgeinfer.web import redacted

    camera = open_camera(source)
    _yield_to_the_printer()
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
