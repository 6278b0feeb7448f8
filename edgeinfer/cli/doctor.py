"""Check the back end, the camera, the printer, the broker and notifications, and name the fix for what fails."""

from __future__ import annotations

import argparse

from edgeinfer import checks
from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError
from edgeinfer.pausing.moves import DEFAULT_MODELS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", nargs="?", metavar="SOURCE", help="the camera, as for watch (the printer's webcam)")
    common.add_model(parser, None)
    common.add_json(parser)
    common.add_notify(parser)
    common.add_printer(parser)
    common.add_broker(parser)


def run(args: argparse.Namespace) -> int:
    def printer() -> str | None:
        found = common.printer_from(args)
        return checks.printer(found) if found else None

    def camera() -> str | None:
        found = common.printer_from(args)
        source = args.source or (found.webcam().url if found else None)
        return checks.camera(source) if source else None

    def broker() -> str | None:
        found = common.broker_from(args)
        return checks.broker(found) if found else None

    steps = {
        "back end": (checks.back_end, ""),
        "model": (lambda: checks.model(args.model or DEFAULT_MODELS[args.material]), ""),
        "printer": (printer, "give --moonraker or --octoprint"),
        "camera": (camera, "give a SOURCE or a printer"),
        "broker": (broker, "give --mqtt"),
        "notify": (lambda: checks.notifications(common.notify_from(args)), "give --notify, to send a test"),
    }
    failed = False
    for name, (check, how_to_enable) in steps.items():
        try:
            finding = check()
            status, detail = ("ok", finding) if finding else ("skipped", how_to_enable)
        except EdgeinferError as error:
            status, detail, failed = "FAILED", str(error), True
        except ImportError:
            status, detail = "skipped", "fix the back end first"
        if args.json:
            common.print_json({"check": name, "status": status.lower(), "detail": detail})
        else:
            common.tell(f"{name:<9}{status:<8}{detail}")
    return int(failed)
