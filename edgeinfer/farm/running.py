"""A farm's running watches: started together, kept to one schedule, and brought in line with a changed file."""

from __future__ import annotations

import contextlib
import logging
import os
import resource
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Event, Events, Listener
from edgeinfer.farm.config import Farm, blaming
from edgeinfer.farm.schedule import Schedule
from edgeinfer.farm.unwatched import LostWatches, unless_replayed
from edgeinfer.printers.registry import address_of
from edgeinfer.runtime.model import Model
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.watch.handle import Handle
from edgeinfer.watch.starting import check_fit, load_model, start

_FILES_A_WATCH, _SPARE_FILES = 4, 100  # its control socket, printer, camera and broker
_log = logging.getLogger(__name__)


class RunningFarm:
    def __init__(
        self,
        farm: Farm,
        listener: Listener,
        between_frames: Callable[[], object] = lambda: None,
        attach: Callable[[Handle], object] | None = None,
    ) -> None:
        """A dashboard can `attach` itself to each watch. The farm then runs on without any, since some may be added."""
        self.farm, self.events, self.lost = farm, Events(listener), LostWatches(listener)
        self._attach, self.may_be_empty = attach, attach is not None
        self.watches: dict[str, Handle] = {}
        self._listener, self._between_frames = listener, between_frames
        self.schedule = Schedule(farm.workers)
        self._models: dict[tuple[str, int | None], Model] = {}
        self._model_of: dict[str, Model] = {}
        self._restarting: dict[str, WatchSpec] = {}
        """The watches that were closed in mid-print, and without a word, in order to be started again."""
        self._changing = threading.Lock()
        try:
            self.apply(farm)
        except BaseException:
            self.close()
            raise

    @property
    def names(self) -> list[str]:
        return [str(spec.name) for spec in self.farm.specs]

    @property
    def is_running(self) -> bool:
        return self.may_be_empty or any(watch.is_running for watch in self.watches.values())

    @property
    def printing(self) -> dict[str, WatchSpec]:
        """The watches that are in a print, each with the spec as it takes it."""
        return {name: watch.spec for name, watch in self.watches.items() if watch.is_printing}

    def check(self, farm: Farm) -> None:
        self._load_models(farm)

    def _retire(self, farm: Farm, renamed: Mapping[str, str] | None) -> None:
        """Closes the watches that cannot go on under this file."""
        models, wanted = self._load_models(farm), {spec.name: spec for spec in farm.specs}
        heirs = {name: name for name in self.watches} | dict(renamed or {})
        ending = {
            name: _loss(watch.spec, wanted.get(heirs[name]))
            for name, watch in self.watches.items()
            if name not in wanted or models[name] is not self._model_of[name] or not watch.can_take(wanted[name])
        }
        printing = self.printing
        self._restarting |= {heirs[name]: spec for name, spec in printing.items() if ending.get(name, "") is None}
        self._close(ending)
        self._model_of = models
        self._models = {key: model for key, model in self._models.items() if model in models.values()}

    def apply(
        self, farm: Farm, renamed: Mapping[str, str] | None = None, meanwhile: Callable[[], object] = lambda: None
    ) -> None:
        """A mistake that the file shows changes nothing. A watch is started again only if it has to be.

        `meanwhile` runs when the old watches have closed and the new have not started, so it can move folders.
        """
        with self._changing:
            self._retire(farm, renamed)
            meanwhile()
            self.farm, wanted = farm, {str(spec.name): spec for spec in farm.specs}
            self._allow_files(len(wanted))
            self.schedule.resize(farm.workers)
            mistakes = []
            for at, (name, spec) in enumerate(wanted.items()):
                try:
                    with blaming(farm.path), blaming("watch", name):
                        self._bring_in_line(name, spec, min(spec.interval, 5) * at / len(wanted))
                except EdgeinferError as error:
                    mistakes.append(error)
                    if name in self._restarting:
                        self.lost.tell(self._restarting[name], f"its watch cannot start again: {error}")
                self._restarting.pop(name, None)
            self._restarting.clear()  # those of a renaming that has been taken back
            if mistakes:
                raise mistakes[0]

    def _bring_in_line(self, name: str, spec: WatchSpec, delay: float) -> None:
        """`delay` keeps the watches' frames from all coming at once."""

        def with_name(event: Event, picture: bytes | None) -> None:
            self._listener(event | {"name": name}, picture)

        if name in self.watches:
            self.watches[name].configure(spec)
            return
        _log.info("starting %s", name)
        model, pace = self._model_of[name], self.schedule.pace
        between, attach = self._between_frames, self._attach or (lambda watch: None)
        watch = start(spec, with_name, model=model, pace=pace, delay=delay, between_frames=between, attach=attach)
        self.watches = self.watches | {name: watch}

    def _load_models(self, farm: Farm) -> dict[str, Model]:
        """Each once, and again when its file has changed."""
        loaded, by_watch = {}, {}
        for spec in farm.specs:
            with blaming(farm.path), blaming("watch", spec.name, "model"):
                key = spec.model_name, _stamp(spec.model_name)
                if key not in loaded:
                    loaded[key] = self._models.get(key) or load_model(spec)
                check_fit(spec, loaded[key])
                by_watch[str(spec.name)] = loaded[key]
        self._models |= loaded
        return by_watch

    def _allow_files(self, watches: int) -> None:
        needed, (allowed, most) = _FILES_A_WATCH * watches + _SPARE_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)
        if allowed != resource.RLIM_INFINITY and allowed < 4 * needed:
            with contextlib.suppress(OSError, ValueError):
                wanted = 4 * needed if most == resource.RLIM_INFINITY else min(4 * needed, most)
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
                allowed = wanted
        short = allowed != resource.RLIM_INFINITY and allowed < needed
        advice = f"{watches} watches need about {needed} open files, and {allowed} are allowed: raise `ulimit -n`"
        self.events.problem("open files", advice if short else None)

    def close(self, why: str | None = None) -> dict[str, int]:
        """Running prints' owners are told `why`. Returns how many messages have not reached the broker, by watch."""
        with self._changing, contextlib.closing(self.lost):
            while why and self._restarting:
                self.lost.tell(self._restarting.popitem()[1], why)
            return self._close(dict.fromkeys(self.watches, why))

    def _close(self, whys: dict[str, str | None]) -> dict[str, int]:
        """All at once, since each may wait for its printer or its broker."""
        ending = {name: self.watches[name] for name in whys}
        self.watches = {name: watch for name, watch in self.watches.items() if name not in ending}
        with ThreadPoolExecutor(max(1, len(ending))) as pool:
            counts = pool.map(
                lambda watch, why: watch.close(unless_replayed(watch.spec, why)), ending.values(), whys.values()
            )
        return {name: count for name, count in zip(ending, counts, strict=True) if count}


def _loss(spec: WatchSpec, wanted: WatchSpec | None) -> str | None:
    """Why a watch that is closed will not be back at the same printer."""
    if wanted is None:
        return "its watch was removed from the farm"
    return None if address_of(wanted) == address_of(spec) else "the farm's file no longer gives this printer's address"


def _stamp(model: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(model).st_mtime_ns
    return None
