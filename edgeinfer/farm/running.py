"""Starts every watch of a farm, and keeps the schedule until they end."""

from __future__ import annotations

import threading
import time

import numpy as np

import edgeinfer
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Event, Events, Listener
from edgeinfer.farm.config import Entry, Farm, blaming
from edgeinfer.farm.schedule import Schedule
from edgeinfer.farm.stations import Station
from edgeinfer.lab.analyser import Analyser
from edgeinfer.runtime.model import Model

_REVIEW_SECONDS, _CLOSING_SECONDS = 0.5, 15.0


def run_farm(farm: Farm, listener: Listener, stop: threading.Event) -> dict[str, int]:
    """Returns how many messages have not reached the broker, by watch."""
    models: dict[str, Model] = {}
    for entry in farm.entries:
        with blaming(farm.path), blaming("watch", entry.name, "model"):
            if entry.model not in models:
                models[entry.model] = _warmed(edgeinfer.load(entry.model))
            _check_fit(entry, models[entry.model])
    schedule, stations, threads = Schedule(farm.workers), [], []
    events = Events(listener)
    try:
        for at, entry in enumerate(farm.entries):
            with blaming(farm.path), blaming("watch", entry.name):
                stations.append(Station(entry, models[entry.model], _named(entry.name, listener), schedule.pace()))
            model = models[entry.model]
            if entry.printer and entry.settings.action != "warn" and not model.may_pause:
                stations[-1].events.problem("model", f"{model.name} only warns until it is taught and validated")
            delay = min(entry.settings.interval, 5) * at / len(farm.entries)  # so that frames do not all come at once
            threads.append(threading.Thread(target=stations[-1].run, args=(stop, delay), name=entry.name, daemon=True))
            threads[-1].start()
        while any(thread.is_alive() for thread in threads) and not stop.wait(_REVIEW_SECONDS):
            events.problem("load", schedule.review(time.monotonic()))
    finally:
        stop.set()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
    return {station.entry.name: station.undelivered for station in stations if station.undelivered}


def _warmed(model: Model) -> Model:
    if model.is_for_prints:  # compile now, or the first frames would look like an overload
        model.predict(np.zeros((180, 320, 3), np.uint8))
    return model


def _check_fit(entry: Entry, model: Model) -> None:
    if model.is_for_prints and (entry.lab.csv or entry.lab.pictures):
        raise EdgeinferError(f"{model.name} watches prints, and csv and pictures are for lab models")
    if not model.is_for_prints and entry.printer is not None:
        raise EdgeinferError(f"{model.name} is a lab model, and cannot watch a printer")
    if not model.is_for_prints:
        Analyser(model, entry.lab.bit_depth, entry.lab.microns_per_pixel)


def _named(name: str, listener: Listener) -> Events:
    def with_name(event: Event, picture: bytes | None) -> None:
        listener(event | {"name": name}, picture)

    return Events(with_name)
