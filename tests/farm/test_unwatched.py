"""However a running print loses its watch, its owner's phone or systemd hears of it."""

import contextlib
import json
import os
import signal
import socket
import threading
from types import SimpleNamespace

import pytest
from edgeinfer_export.demo.camera import SnapshotServer
from edgeinfer_export.demo.loopback import wait_for

from edgeinfer import EdgeinferError
from edgeinfer.farm import runner, running, watchdog
from edgeinfer.farm.config import read_farm
from edgeinfer.watch import starting
from tests.support.printers.device import WebDevice
from tests.support.process import Running
from tests.support.servers import http_server

FED, LONG, USUAL = "WATCHDOG=1", "WATCHDOG_USEC=1200000000", "WATCHDOG_USEC=120000000"
FOOD = ['material = "food"']


@pytest.fixture
def shed(footage, tmp_path):
    """Three printers, of which a and b are printing, a farm's file for them, and a phone."""
    notices, path = [], tmp_path / "farm.toml"

    def phone(request):
        notices.append(json.loads(request.rfile.read(int(request.headers["Content-Length"]))))
        request.reply()

    def write(**watches):
        lines = ['data = "data"', "workers = 2", f'defaults = {{interval = 3600, notify = ["{notify}"]}}']
        for name, more in watches.items():
            settings = printers[name].settings | {"source": camera.url}
            lines += [f"[watch.{name}]", *(f'{key} = "{value}"' for key, value in settings.items()), *more]
        path.write_text("\n".join(lines))
        return path

    def told(words=""):
        unwatched = [one for one in notices if "not watched" in one["title"] and words in one["message"]]
        return sorted(one["title"].partition(":")[0] for one in unwatched)

    with contextlib.ExitStack() as stack:
        notify = stack.enter_context(http_server(phone)).replace("http", "json")
        camera = stack.enter_context(contextlib.closing(SnapshotServer(footage.showing_healthy())))
        printers = {name: stack.enter_context(WebDevice()) for name in "abc"}
        printers["a"].start()
        printers["b"].start()
        yield SimpleNamespace(
            notices=notices, write=write, told=told, path=path, printers=printers, camera=camera, notify=notify
        )


@pytest.fixture
def systemd(monkeypatch):
    """All that has come on systemd's socket."""
    messages, name = [], f"edgeinfer-test-{os.getpid()}"

    def listen():
        while message := receiver.recv(999):
            messages.append(message.decode())

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(f"\0{name}")
        (listener := threading.Thread(target=listen, daemon=True)).start()
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        monkeypatch.setenv("WATCHDOG_USEC", "120000000")
        yield messages
        receiver.sendto(b"", f"\0{name}")
        listener.join()


class Turns(runner.Runner):
    """A farm's loop, run in the test's own thread."""

    def until(self, holds):
        wait_for("the farm", lambda: self.step() or holds(), 120)


@contextlib.contextmanager
def running_farm(path, listener=lambda *_: None):
    with contextlib.closing(running.RunningFarm(read_farm(path), listener, attach=lambda _: None)) as farm:
        turns = Turns(farm)
        turns.until(lambda: set(farm.printing) == {"a", "b"} & set(farm.names))
        yield farm, turns


def test_a_reload_never_ends_a_prints_watch_in_silence(shed, monkeypatch):
    def cannot_start(*_, **__):
        raise EdgeinferError("the disk is full")

    with running_farm(shed.write(a=[], b=[], c=[])) as (farm, turns):
        for half_written in ("", 'data = "data"\n'):
            shed.path.write_text(half_written)
            turns.reload()
            assert "a print is running on a, b" in farm.events.problems["reload"] and len(farm.watches) == 3

        before = farm.watches["a"]
        shed.write(a=['hook_command = "not live"'], b=[])
        turns.reload()
        assert farm.watches["a"] is not before and not farm.events.problems and shed.told() == []

        turns.until(lambda: "a" in farm.printing)
        shed.write(a=[])
        monkeypatch.setattr(running, "start", cannot_start)
        turns.reload()
    assert (shed.told("the disk is full"), shed.told("removed"), shed.told()) == (["a"], ["b"], ["a", "b"])


def test_a_watch_that_loses_its_printers_address_says_so(shed):
    with running_farm(shed.write(a=[])) as (_, turns):
        shed.path.write_text(shed.path.read_text().replace("printer =", "# "))
        turns.reload()
    assert shed.told("no longer gives this printer's address") == ["a"]


def test_a_food_print_stays_food_until_it_ends(shed):
    with running_farm(shed.write(a=FOOD, c=FOOD)) as (farm, turns):
        before = farm.watches["a"]
        shed.write(a=[], c=[])
        for _ in range(2):
            turns.reload()
            assert farm.watches["a"] is before and before.spec.is_food and not farm.watches["c"].spec.is_food
            assert "no longer says food for a," in farm.events.problems["material"]
        shed.printers["a"].become("finished")
        turns.until(lambda: not farm.watches["a"].spec.is_food)
        assert not farm.events.problems
    assert shed.told() == []


def test_mending_the_file_calls_off_the_change_to_filament(shed):
    with running_farm(shed.write(a=FOOD)) as (farm, turns):
        for lines in ([], FOOD):
            shed.write(a=lines)
            turns.reload()
        shed.printers["a"].become("finished")
        turns.until(lambda: not farm.printing)
        turns.until(lambda: True)
        assert farm.watches["a"].spec.is_food and not farm.events.problems


def test_a_file_that_loses_only_notify_keeps_a_prints_phone_and_then_says_goodbye(shed):
    def goodbyes():
        return [one["message"].split(",")[0] for one in shed.notices if "has lost the notification" in one["message"]]

    events = []
    with running_farm(shed.write(a=[], c=[]), lambda event, _: events.append(event)) as (farm, turns):
        before = farm.watches["a"]
        shed.path.write_text(shed.path.read_text().replace(f', notify = ["{shed.notify}"]', ""))
        for _ in range(2):
            turns.reload()
            assert farm.watches["a"] is before and not farm.watches["c"].spec.notify
            assert "notification URLs of a, where a print is running" in farm.events.problems["notify"]
        wait_for("the idle printer's", goodbyes)
        shed.printers["a"].become("finished")
        turns.until(lambda: not farm.watches["a"].spec.notify)
        assert not farm.events.problems
    assert goodbyes() == [f"Farm.toml has lost the notification URLs of {name}" for name in "ca"]
    assert sum("has lost the notification" in str(event) for event in events) == 2


def test_other_notification_urls_are_the_owners_choice_and_apply_at_once(shed):
    with running_farm(shed.write(a=[])) as (farm, turns):
        shed.write(a=[f'notify = ["{shed.notify}/new"]'])
        turns.reload()
        assert farm.watches["a"].spec.notify == (f"{shed.notify}/new",) and not farm.events.problems
        turns.until(lambda: farm.printing)
        shed.write(a=[])  # its own line is cut off, and the defaults are somebody else's phone
        turns.reload()
        assert farm.watches["a"].spec.notify == (f"{shed.notify}/new",) and "notify" in farm.events.problems


def test_a_hang_up_is_not_lost_while_a_watch_is_down_or_the_file_is_being_applied(shed, monkeypatch):
    def start(spec, *arguments, **options):
        tries.append(spec.hook_command)
        if len(tries) == 1:
            shed.write(c=['hook_command = "second"'])
            reload.set()
            raise EdgeinferError("the disk is full")
        stop.set()
        return starting.start(spec, *arguments, **options)

    tries, stop, reload = [], threading.Event(), threading.Event()
    monkeypatch.setattr(runner, "_STEP_SECONDS", 0)
    with running_farm(shed.write(c=[])) as (farm, turns):
        monkeypatch.setattr(running, "start", start)
        shed.write(c=['hook_command = "first"'])
        reload.set()
        (thread := threading.Thread(target=turns.run, args=(stop, reload), daemon=True)).start()
        thread.join(60)
        assert (tries, list(farm.watches), farm.events.problems) == (["first", "second"], ["c"], {})


@pytest.mark.parametrize(("in_a_farm", "ending"), [(False, signal.SIGINT), (True, signal.SIGTERM)])
def test_stopping_tells_the_phone_and_until_then_systemd_is_fed(shed, systemd, tmp_path, in_a_farm, ending):
    printer = shed.printers["a"]
    alone = [shed.camera.url, "--name=a", "--printer", printer.settings["printer"], "--data", tmp_path / "a"]
    arguments = ["--config", shed.write(a=[], c=[])] if in_a_farm else [*alone, "--notify", shed.notify]
    with Running(
        "watch", "--json", *arguments, environment=os.environ | {"EDGEINFER_API_KEY": printer.secret}
    ) as watch:
        wait_for("the print", lambda: FED in systemd and "printing" in [one["state"] for one in watch.named("printer")])
        watch.process.send_signal(ending)
        watch.process.wait(60)
    assert shed.told("edgeinfer was stopped") == shed.told() == ["a"] and systemd[:3] == [LONG, USUAL, FED]


def test_a_farm_feeds_systemd_only_while_every_watch_has_a_pulse(shed, systemd, monkeypatch):
    monkeypatch.setattr(watchdog, "PULSE_SECONDS", 0)
    with running_farm(shed.write(a=[], c=[])) as (farm, turns):
        pulses = []
        for name, watch in farm.watches.items():
            watch.pulse = lambda name=name: pulses.append(name) or name == "c"
        for _ in range(2):
            turns.reload()
            turns.step()
        wait_for("the reloads' ends", lambda: systemd.count(USUAL) == 2)
        assert systemd[-4:] == [LONG, USUAL] * 2 and pulses == ["a", "c"] * 2

        shed.printers["a"].become("finished")
        shed.write()
        turns.until(lambda: not farm.printing)
        turns.reload()
        turns.until(lambda: systemd[-1] == FED)
        assert not farm.watches


def test_one_watch_without_a_pulse_does_not_feed_systemd(cli, shed, systemd, monkeypatch):
    def start(*arguments, **options):
        watch = original(*arguments, **options)
        watch.pulse = lambda: next(pulses, None) or bool(watch.stop.set())
        return watch

    original, pulses = starting.start, iter([True, True])
    monkeypatch.setattr(starting, "start", start)
    monkeypatch.setattr(watchdog, "PULSE_SECONDS", 0)
    cli("watch", shed.camera.url, "--json")
    with watchdog.long_work():
        wait_for("the end", lambda: systemd.count(LONG) == 2)
        assert systemd == [LONG, USUAL, FED, FED, LONG]


def test_an_older_unit_and_a_child_process_send_nothing(systemd, monkeypatch):
    for variable, value in [("WATCHDOG_USEC", ""), ("NOTIFY_SOCKET", ""), ("WATCHDOG_PID", "1")]:
        with monkeypatch.context() as patch:
            patch.setenv(variable, value)
            with watchdog.long_work():
                watchdog.feed()
    watchdog.feed()
    assert wait_for("ours", lambda: systemd) == [FED]
