"""Time each kernel and each shipped model beside the fastest peer installed."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path

from edgeinfer.cli import common
from edgeinfer.errors import needs_extra
from edgeinfer.files import write_atomically

_SECONDS_A_CASE, _CASES_A_WATCH = 0.4, 150


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_json(parser)
    parser.add_argument("--model", metavar="NAME|FILE", help="time this model alone; a lab's beside its float32 twin")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also draw the speedups, as .png, .svg or .pdf")
    parser.add_argument(
        "--report", type=Path, metavar="FILE", help="also write the closing summary, to paste into a report"
    )


def run(args: argparse.Namespace) -> int:
    from edgeinfer.bench import machine, suite, table

    if args.plot:
        with needs_extra("report"):
            from edgeinfer.bench import plot
        plot.format_of(args.plot)

    everything = itertools.chain(
        suite.kernel_results(_SECONDS_A_CASE),
        suite.model_results(_SECONDS_A_CASE),
        suite.watch_results(_CASES_A_WATCH * _SECONDS_A_CASE),
    )
    cases = suite.results_of(args.model, 5 * _SECONDS_A_CASE) if args.model else everything
    if not args.json:
        common.tell(
            "Medians of five repeats, on one thread; print frames are 720p. A first call compiles or loads a kernel."
        )
        common.tell(
            "ShuffleNetV2 has random weights. A watch's time is from its start to its first verdict; watches take 90 s."
        )
        common.tell(table.HEADER)
    results = []
    for result in cases:
        results.append(result)
        if args.json:
            common.print_json(result.as_json() | {"machine": machine.describe()})
        else:
            common.tell(table.row(result))

    # Last, because a Pi's temperature and throttling matter after the load.
    facts = machine.describe()
    summary = table.for_a_report(results, facts)
    if not args.json:
        for line in ["", "To paste into a report:", *summary]:
            common.tell(line)
    if args.report:
        write_atomically(args.report, "\n".join([*summary, ""]).encode())
    if args.plot:
        plot.save(results, facts["cpu"], args.plot)
    return 0
