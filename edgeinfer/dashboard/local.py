"""The sites whose watches run in this process: one watch that was started with flags, or a farm with its file."""

from __future__ import annotations

import contextlib
import hashlib
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from edgeinfer.dashboard.desk import Desk
from edgeinfer.dashboard.form import FieldError
from edgeinfer.dashboard.lab_desk import LabDesk
from edgeinfer.dashboard.print_desk import PrintDesk
from edgeinfer.dashboard.site import Changes, Site
from edgeinfer.errors import EdgeinferError
from edgeinfer.farm.config import parse_farm
from edgeinfer.farm.editing import FarmFile
from edgeinfer.farm.running import RunningFarm
from edgeinfer.files import write_atomically
from edgeinfer.watch.handle import Handle
from edgeinfer.watch.lab import LabWatch
from edgeinfer.watch.prints import PrintWatch
from edgeinfer.watch.setting import FARM
from edgeinfer.watch.spec import SETTINGS, WatchSpec


class Desks(dict[str, Desk]):
    def attach(self, watch: Handle) -> None:
        """Before the watch starts. One that is being started again keeps its old desk until then."""
        assert isinstance(watch, PrintWatch | LabWatch)
        self[watch.name] = PrintDesk(watch) if isinstance(watch, PrintWatch) else LabDesk(watch)


class LocalSite(Site):
    surface = FARM

    def __init__(self, desks: Desks) -> None:
        self._desks = desks

    def desks(self) -> list[Desk]:
        return list(self._desks.values())

    def _desk(self, name: str) -> Desk:
        if name not in self._desks:
            raise EdgeinferError("there is no printer of this name")
        return self._desks[name]

    def grid(self) -> list[dict[str, Any]]:
        return [desk.brief() for desk in self.desks()]

    def ask(self, name: str, question: str, **arguments: Any) -> Any:
        return self._desk(name).answer(question, **arguments)


class SingleSite(LocalSite):
    note = "This watch was started with flags, so a change lasts only until it stops. `edgeinfer serve` keeps them."

    def spec(self, name: str) -> WatchSpec:
        return self._desk(name).watch.spec

    def change(self, name: str, changes: Changes) -> None:
        watch = self._desk(name).watch
        values = {key: getattr(WatchSpec, key) if value is None else value for key, value in changes.items()}
        if not watch.can_take(changed := replace(watch.spec, **values)):
            fixed = next((key for key in values if not SETTINGS[key].live), next(iter(values)))
            raise FieldError(fixed, "this takes a new start: change the flag, or use `edgeinfer serve`")
        watch.configure(changed)


class FarmSite(LocalSite):
    can_add = True

    def __init__(self, desks: Desks, running: RunningFarm) -> None:
        super().__init__(desks)
        self.running, self._editing = running, threading.Lock()

    def desks(self) -> list[Desk]:
        named = {spec.name for spec in self.running.farm.specs}
        return [desk for desk in super().desks() if desk.watch.name in named]

    def _desk(self, name: str) -> Desk:
        self.spec(name)
        return super()._desk(name)

    def problems(self) -> list[str]:
        return list(self.running.events.problems.values())

    def spec(self, name: str) -> WatchSpec:
        for spec in self.running.farm.specs:
            if spec.name == name:
                return spec
        raise EdgeinferError("there is no printer of this name")

    def change(self, name: str, changes: Changes) -> None:
        self._edit(lambda file: file.change(name, changes))

    def add(self, name: str, changes: Changes, certificate: str | None) -> None:
        if certificate is not None:
            changes = changes | {"ca_file": f"certificates/{hashlib.sha256(certificate.encode()).hexdigest()[:16]}.pem"}
            write_atomically(self.running.farm.path.parent / changes["ca_file"], certificate.encode())
        self._edit(lambda file: file.add(name, changes))

    def remove(self, name: str) -> None:
        self._edit(lambda file: file.remove(name))
        self._desks.pop(name, None)

    def _edit(self, edit: Callable[[FarmFile], None]) -> None:
        """The file is read afresh, since the owner may have edited it too."""
        with self._editing:
            before = self.running.farm
            edit(file := FarmFile(before.path))
            farm = parse_farm(file.text(), before.path, may_be_empty=True)
            file.save()
            try:
                self.running.apply(farm)
            except EdgeinferError:
                file.put_back()
                with contextlib.suppress(EdgeinferError):
                    self.running.apply(before)
                raise
