"""Watch a print and pause it when it fails, or judge a lab device's images; or a whole farm of both."""

from __future__ import annotations

import _thread
import argparse
import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from edgeinfer.cli import common
from edgeinfer.errors import EdgeinferError
from edgeinfer.farm import watchdog
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.sinks.output import Output

if TYPE_CHECKING:
    from edgeinfer.dashboard.server import Server
    from edgeinfer.watch.handle import Handle

_BROKEN_PIPE = 141
_ENDING_POLL_SECONDS = 0.05


def configure(parser: argparse.ArgumentParser) -> None:
    common.add_config(parser, "a TOML file of many watches, in place of the settings below")
    common.add_json(parser)
    common.add_settings(parser)
    common.add_dashboard(parser).add_argument("--dashboard", action="store_true", help="serve the dashboard too")


def run(args: argparse.Namespace, *, may_be_empty: bool = False) -> int:
    stop, reload, output = threading.Event(), threading.Event(), Output(args.json, named=args.config is not None)
    signal.signal(signal.SIGTERM, _setting(stop))
    with contextlib.ExitStack() as stack:
        if args.config is not None:
            stack.enter_context(_on_hang_up(reload))
        starting = stack.enter_context(contextlib.ExitStack())
        starting.enter_context(watchdog.long_work())
        stack.callback(output.close)
        server = stack.enter_context(_dashboard(args))
        if args.config is not None:
            common.refuse_settings_beside_config(args)
            return _watch_farm(args, output, stop, reload, server, may_be_empty, starting.close)
        return _watch_one(common.spec_from(args), output, stop, server, args.json, starting.close)


def _dashboard(args: argparse.Namespace) -> contextlib.AbstractContextManager[Server | None]:
    """Flask and waitress are imported only here."""
    if not args.dashboard:
        if args.listen or args.password_file or args.viewer_password_file or args.allow_host:
            raise EdgeinferError("--listen, --allow-host and the password files are for --dashboard")
        return contextlib.nullcontext()
    from edgeinfer.dashboard.access import Access
    from edgeinfer.dashboard.server import Server

    access = Access.from_options(args.listen, args.password_file, args.viewer_password_file, args.allow_host)
    return contextlib.closing(Server(access))


def _setting(event: threading.Event) -> Callable[..., object]:
    """A signal's handler runs on the main thread, which may hold the event's lock just then: so another sets it."""
    return lambda *_: _thread.start_new_thread(event.set, ())


@contextlib.contextmanager
def _on_hang_up(event: threading.Event) -> Iterator[None]:
    before = signal.signal(signal.SIGHUP, _setting(event))
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, before)


def _yield_to_the_printer() -> None:
    os.nice(10)  # its own software may share this machine. Threads that start later inherit this


def _watch_farm(
    args: argparse.Namespace,
    output: Output,
    stop: threading.Event,
    reload: threading.Event,
    server: Server | None,
    may_be_empty: bool,
    started: Callable[[], object],
) -> int:
    from edgeinfer.farm.config import read_farm
    from edgeinfer.farm.runner import Runner
    from edgeinfer.farm.running import RunningFarm
    from edgeinfer.farm.unwatched import STOPPED

    farm = read_farm(args.config, may_be_empty=may_be_empty)
    _yield_to_the_printer()
    running = RunningFarm(farm, output, lambda: output.catch_up(stop), server.attach if server else None)
    try:
        if server is not None:
            server.start(running)
            output({"event": "serving", "url": server.url})
        if running.names and not args.json:
            output.say(f"watching {', '.join(running.names)}; Ctrl-C stops")
        started()
        Runner(running).run(stop, reload)
    finally:
        if server is not None:
            server.close()
        for name, count in running.close(STOPPED).items():
            _tell_undelivered(output, count, f"messages of {name}", kept=True)
    output.catch_up(stop)
    return 0


def _watch_one(
    spec: WatchSpec,
    output: Output,
    stop: threading.Event,
    server: Server | None,
    quiet: bool,
    started: Callable[[], object],
) -> int:
    if not (spec.source or spec.camera or spec.has_printer):
        raise EdgeinferError("give a SOURCE, a printer with --moonraker or --printer, or a farm with --config")
    from edgeinfer.farm.unwatched import STOPPED, unless_replayed
    from edgeinfer.printers.base import Disconnected
    from edgeinfer.printers.registry import open_printer
    from edgeinfer.sinks import opening
    from edgeinfer.sources.opening import is_recording
    from edgeinfer.watch.starting import check_fit, load_model, start

    opening.check(spec)  # a mistake ends the command now. Later, a sink's trouble is only reported
    check_fit(spec, model := load_model(spec))
    printer = open_printer(spec)
    if printer is not None and not (spec.notify or spec.mqtt):  # with nobody to tell, an error is the only way
        with contextlib.suppress(Disconnected):  # the address is right, and the printer may be switched on later
            printer.status()
    if printer is not None and spec.action == "cancel":
        output.say("edgeinfer: a cancelled print cannot be resumed: a false alarm will cost all of it", error=True)
    _yield_to_the_printer()
    ends = spec.once or (model.is_for_prints and is_recording(spec.source or ""))
    # With no file to read again, a terminal that hangs up means stop, unless nohup says otherwise.
    with contextlib.nullcontext() if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else _on_hang_up(stop):
        watch = start(
            spec,
            output,
            model=model,
            printer=printer,
            patient=False,
            between_frames=lambda: output.catch_up(stop),
            attach=server.attach if server else lambda watch: None,
        )
        try:
            if server is not None:
                server.start(None)
                output({"event": "serving", "url": server.url})
            if not (quiet or (ends and model.is_for_prints)):
                output.say(watch.introduction)
            started()
            pulsed_at = -watchdog.PULSE_SECONDS
            while watch.is_running and not stop.is_set() and not (ends and output.broken):
                if time.monotonic() - pulsed_at >= watchdog.PULSE_SECONDS:
                    pulsed_at = time.monotonic()
                    if watch.pulse():
                        watchdog.feed()
                stop.wait(_ENDING_POLL_SECONDS if ends else watchdog.PULSE_SECONDS)
        finally:
            what = "alerts" if model.is_for_prints else "results"
            unsent = watch.close(unless_replayed(spec, STOPPED))
            _tell_undelivered(output, unsent, what, kept=watch.spec.data is not None)
    if watch.failure is not None:
        raise watch.failure
    status = _sum_up(watch, output, quiet)
    output.catch_up(stop)
    return _BROKEN_PIPE if ends and output.broken else status


def _sum_up(watch: Handle, output: Output, quiet: bool) -> int:
    from edgeinfer.watch.lab import LabWatch

    if not quiet and (summary := watch.summary):
        output.say(summary)
    return int(isinstance(watch, LabWatch) and watch.spec.once and watch.recorder.failures > 0)


def _tell_undelivered(output: Output, count: int, what: str, *, kept: bool) -> None:
    if count:
        fate = "they are kept for the next start" if kept else "give --data to keep such alerts for the next start"
        output.say(f"edgeinfer: {count} {what} have not reached the broker: {fate}", error=True)
