"""Options and output that several commands share."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import printable
from edgeinfer.pausing.moves import DEFAULT_MODELS, FILAMENT, PauseProfile
from edgeinfer.sources.view import Box
from edgeinfer.watch.spec import WatchSpec

if TYPE_CHECKING:
    from edgeinfer.printers.moonraker import Moonraker
    from edgeinfer.printers.octoprint import OctoPrint
    from edgeinfer.sinks.mqtt.broker import Broker

DEFAULT_NAME = "printer"
_NOTIFY_VARIABLE = "EDGEINFER_NOTIFY"
_DEFAULTS = WatchSpec()


def print_json(value: Any) -> None:
    print(json.dumps(value), flush=True)


def tell(message: str, *, error: bool = False) -> None:
    print(printable(message), file=sys.stderr if error else sys.stdout, flush=True)


def at_least(least: int, most: int = 10**9) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        if int(text) > most:
            raise argparse.ArgumentTypeError(f"give {most} or less")
        return int(text)

    return whole_number


def refuse_overwriting(output: Path, *inputs: str | Path) -> None:
    if any(output.exists() and Path(path).exists() and output.samefile(path) for path in inputs):
        raise EdgeinferError(f"{output} is also an input: choose another output")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line, and nothing else")


def add_model(parser: argparse.ArgumentParser, default: str | None = "con4vit") -> None:
    parser.add_argument(
        "--model", default=default, metavar="NAME|FILE", help="a shipped model or a model file (con4vit)"
    )


def add_instrument(parser: argparse.ArgumentParser, *, scale: bool = True) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("lab images")
    group.add_argument(
        "--bit-depth", type=int, choices=range(8, 17), metavar="N", help="how many of a 16-bit image's bits are in use"
    )
    if scale:
        group.add_argument("--microns-per-pixel", type=float, metavar="UM", help="the images' scale")
    return group


def add_alarm(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("alarm")
    group.add_argument(
        "--sensitivity", type=float, default=_DEFAULTS.sensitivity, help="0 to 1; higher alarms sooner (%(default)s)"
    )
    group.add_argument(
        "--hold", type=float, default=_DEFAULTS.hold, metavar="S", help="seconds of evidence for a defect (%(default)g)"
    )
    group.add_argument(
        "--grace",
        type=float,
        default=_DEFAULTS.grace,
        metavar="S",
        help="seconds without alarms at the start (%(default)g)",
    )
    group.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="L,T,R,B",
        help="an area to ignore, from 0 to 1 of the camera's picture; may be repeated",
    )
    group.add_argument("--frame-seconds", type=float, metavar="S", help="the print time that one frame stands for")


def settings_from(args: argparse.Namespace, **more: Any) -> WatchSpec:
    boxes = tuple(map(Box.parse, args.ignore))
    return WatchSpec(
        sensitivity=args.sensitivity,
        hold=args.hold,
        grace=args.grace,
        ignore=boxes,
        frame_seconds=args.frame_seconds,
        **more,
    )


def add_printer(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("printer", "An API key, if one is needed, goes in EDGEINFER_API_KEY.")
    server = group.add_mutually_exclusive_group()
    server.add_argument(
        "--moonraker", metavar="URL", help="follow a Klipper printer, such as http://printer.local:7125"
    )
    server.add_argument("--octoprint", metavar="URL", help="follow a printer through OctoPrint's API")
    group.add_argument(
        "--material",
        choices=list(DEFAULT_MODELS),
        default=FILAMENT,
        help="food never has a temperature changed (%(default)s)",
    )
    group.add_argument(
        "--lift",
        type=float,
        default=PauseProfile.lift,
        metavar="MM",
        help="on Klipper, where no macro parks (%(default)g)",
    )
    group.add_argument("--no-park", action="store_true", help="lift only")


def printer_from(args: argparse.Namespace) -> Moonraker | OctoPrint | None:
    profile = PauseProfile(args.material, lift=args.lift, park=not args.no_park)
    if not (args.moonraker or args.octoprint):
        return None
    from edgeinfer.printers.api import KEY_VARIABLE
    from edgeinfer.printers.moonraker import Moonraker
    from edgeinfer.printers.octoprint import OctoPrint

    return (Moonraker if args.moonraker else OctoPrint)(
        args.moonraker or args.octoprint, os.environ.get(KEY_VARIABLE), profile
    )


def add_broker(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("MQTT", "A password can also go in EDGEINFER_MQTT_PASSWORD.")
    group.add_argument("--mqtt", metavar="URL", help="mqtt://[USER[:PASSWORD]@]HOST[:PORT], or mqtts:// for TLS")
    group.add_argument("--mqtt-ca", default="", metavar="FILE", help="the broker's CA certificate (the system's)")
    return group


def broker_from(args: argparse.Namespace) -> Broker | None:
    if not args.mqtt:
        return None
    from edgeinfer.sinks.mqtt.broker import PASSWORD_VARIABLE, Broker

    return Broker.parse(args.mqtt, password=os.environ.get(PASSWORD_VARIABLE, ""), ca_file=args.mqtt_ca)


def add_notify(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--notify",
        action="append",
        default=[],
        metavar="URL",
        help=f"an Apprise URL, such as ntfy://HOST/TOPIC; may be repeated, or given in {_NOTIFY_VARIABLE}",
    )


def notify_from(args: argparse.Namespace) -> tuple[str, ...]:
    return tuple(args.notify or os.environ.get(_NOTIFY_VARIABLE, "").split())


def add_identity(parser: argparse.ArgumentParser, name: str | None = DEFAULT_NAME) -> None:
    parser.add_argument("--name", default=name, help="this watch's name in topics and for `control` (printer, or lab)")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="its history and feedback (~/.local/state/edgeinfer/NAME)"
    )
