"""What a farm does while it runs: it takes its watches' pulse, says when it is overloaded, and reads its file again."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from edgeinfer.errors import EdgeinferError
from edgeinfer.farm import watchdog
from edgeinfer.farm.config import Farm, read_farm, urls_of_the_environment
from edgeinfer.farm.running import RunningFarm
from edgeinfer.settings.spec import WatchSpec

_STEP_SECONDS = 1.0
_WHY_POSTPONED = {
    "material": "{file} no longer says food for {names}, where food is being printed",
    "notify": "{file} no longer gives the notification URLs of {names}, where a print is running",
}
_UNTIL_IT_ENDS = "The old settings stay until that print ends. If this is a mistake, mend the file and reload it"


class _Postponed(NamedTuple):
    kept: WatchSpec
    wanted: WatchSpec
    why: str


class Runner:
    def __init__(self, running: RunningFarm) -> None:
        self._running, self._events = running, running.events
        self._postponed: dict[str, _Postponed] = {}
        self._pulsed_at = -watchdog.PULSE_SECONDS

    def run(self, stop: threading.Event, reload: threading.Event) -> None:
        """Until `stop`, or until all that it watches were recordings and have ended."""
        while not stop.is_set() and self._running.is_running:
            if reload.is_set():
                reload.clear()  # first, so that a request which comes meanwhile gets a reading of its own
                self.reload()
            self.step()
            stop.wait(_STEP_SECONDS)

    def step(self) -> None:
        running, now = self._running, time.monotonic()
        self._events.problem("load", running.schedule.review(now))
        if now - self._pulsed_at >= watchdog.PULSE_SECONDS:
            self._pulsed_at = now
            pulses = [watch.pulse() for watch in running.watches.values()]  # all: that is when each reports a stall
            if all(pulses):
                watchdog.feed()
        if self._postponed and (ended := self._postponed.keys() - running.printing.keys()):
            self._catch_up(ended)

    def reload(self) -> None:
        """The file may be half written, and yet be valid."""
        running, path = self._running, self._running.farm.path
        try:
            with watchdog.long_work():
                farm, printing = read_farm(path, may_be_empty=running.may_be_empty and path.exists()), running.printing
                if printing and not farm.specs:
                    raise EdgeinferError(f"{path} names no watch, but a print is running on {', '.join(printing)}")
                self._apply_around_prints(farm, printing)
        except EdgeinferError as error:
            self._events.problem("reload", f"{error}; the watches that run go on")
        else:
            self._events.problem("reload", None)
            self._events.emit("reloaded", watches=running.names)

    def _apply_around_prints(self, farm: Farm, printing: dict[str, WatchSpec]) -> None:
        before, wanted = self._running.farm, {str(spec.name): spec for spec in farm.specs}
        postponed, silenced = {}, []
        for old in before.specs:
            if (new := wanted.get(name := str(old.name))) is None:
                continue
            is_food = name in printing and printing[name].is_food  # which its model may imply
            if is_food and not new.is_food and (old.is_food or new.model_name != old.model_name):
                postponed[name] = _Postponed(old, new, "material")
            elif _loses_its_phone(old, new, before) and name in printing:
                postponed[name] = _Postponed(old, new, "notify")
            elif _loses_its_phone(old, new, before):
                silenced.append(old)
        kept = {name: one.kept for name, one in postponed.items()}
        try:
            self._running.apply(replace(farm, specs=list((wanted | kept).values())))
        finally:
            if self._running.farm is not before:  # it has been taken, even if some watch would not start
                self._postpone(postponed)
                self._tell_of_silence(silenced)

    def _catch_up(self, ended: set[str]) -> None:
        """A watch that has been changed on the page meanwhile stays as it was set there."""
        farm = self._running.farm
        due = {name: one for name, one in self._postponed.items() if name in ended and one.kept in farm.specs}
        self._postpone({name: one for name, one in self._postponed.items() if name not in ended})
        specs = [due[str(spec.name)].wanted if spec.name in due else spec for spec in farm.specs]
        with watchdog.long_work(), self._events.reporting("reload"):
            self._running.apply(replace(farm, specs=specs))
            self._tell_of_silence([old for old, new, _ in due.values() if _loses_its_phone(old, new, farm)])

    def _postpone(self, postponed: dict[str, _Postponed]) -> None:
        self._postponed = postponed
        for part, words in _WHY_POSTPONED.items():
            names = ", ".join(name for name, one in postponed.items() if one.why == part)
            why = words.format(file=self._running.farm.path.name, names=names)
            self._events.problem(part, f"{why}. {_UNTIL_IT_ENDS}" if names else None)

    def _tell_of_silence(self, specs: list[WatchSpec]) -> None:
        """Each phone hears once, however many printers it has lost."""
        by_phone = defaultdict(list)
        for spec in specs:
            by_phone[spec.notify].append(spec)
        for alike in by_phone.values():
            names, file = ", ".join(str(spec.name) for spec in alike), self._running.farm.path.name
            why = f"{file} has lost the notification URLs of {names}, so no more notices will be sent to them"
            self._running.lost.caution(alike[0], f"{why}. If this is a mistake, mend the file and reload it")


def _loses_its_phone(old: WatchSpec, new: WatchSpec, before: Farm) -> bool:
    """As when its `notify` line is cut off, which leaves none or those it inherits. New URLs are the owner's choice."""
    return bool(set(old.notify) - set(new.notify)) and new.notify in (
        (),
        before.shared.notify,
        urls_of_the_environment(),
    )
