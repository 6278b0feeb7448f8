"""Tell a running watch to mute, resume, or take the last alert as a false alarm."""

from __future__ import annotations

import argparse

from edgeinfer.cli import common
from edgeinfer.watch import control


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("command", choices=[command.replace("_", "-") for command in control.COMMANDS])
    common.add_identity(parser)
    common.add_json(parser)


def run(args: argparse.Namespace) -> int:
    state = control.send(args.data or control.default_folder(args.name), args.command.replace("-", "_"))
    if args.json:
        common.print_json(state)
    elif args.command != "status":
        common.tell(f"{args.name}: {args.command} accepted")
    else:
        score = None if state["score"] is None else f"score {state['score']:.2f}"
        details = [state["state"].replace("_", " "), score, state["reason"], state.get("muted") and "muted"]
        common.tell(f"{args.name}: {', '.join(filter(None, details))}")
    return 0
