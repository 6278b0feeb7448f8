"""The deployments whose watches run in this process: one watch that was started with flags, or a farm with its file."""

from __future__ import annotations

import contextlib
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edgeinfer.dashboard.deployment import WHOLE_FARM, Changes, Deployment, LastChange, Undo, with_changes
from edgeinfer.dashboard.form import FieldError
from edgeinfer.dashboard.lab_api import LabApi
from edgeinfer.dashboard.print_api import PrintApi
from edgeinfer.dashboard.watch_api import WatchApi
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.farm.config import Farm, KeyMistake, parse_farm
from edgeinfer.farm.editing import FarmFile, contents
from edgeinfer.farm.running import RunningFarm
from edgeinfer.files import unused_path, write_atomically
from edgeinfer.settings.setting import FARM
from edgeinfer.settings.spec import SETTINGS, WatchSpec
from edgeinfer.watch import control
from edgeinfer.watch.handle import Handle
from edgeinfer.watch.lab import LabWatch
from edgeinfer.watch.prints import PrintWatch

Moves = list[tuple[Path, Path]]


class WatchApis(dict[str, WatchApi]):
    def attach(self, watch: Handle) -> None:
        """Before the watch starts. One that is being started again keeps its old api until then."""
        assert isinstance(watch, PrintWatch | LabWatch)
        self[watch.name] = PrintApi(watch) if isinstance(watch, PrintWatch) else LabApi(watch)


class LocalDeployment(Deployment):
    surface = FARM

    def __init__(self, apis: WatchApis) -> None:
        self._apis = apis

    def apis(self) -> list[WatchApi]:
        return list(self._apis.values())

    def _api(self, name: str) -> WatchApi:
        if name not in self._apis:
            raise EdgeinferError("there is no printer of this name")
        return self._apis[name]

    def grid(self) -> list[dict[str, Any]]:
        return [api.brief() for api in self.apis()]

    def ask(self, name: str, question: str, **arguments: Any) -> Any:
        return self._api(name).answer(question, **arguments)


class SingleDeployment(LocalDeployment):
    note = "This watch was started without a farm's file, so a change lasts only until it stops."

    def spec(self, name: str) -> WatchSpec:
        return self._api(name).watch.spec

    def _apply(self, name: str, changes: Changes) -> Undo:
        watch = self._api(name).watch
        if not watch.can_take(changed := with_changes(before := watch.spec, changes)):
            fixed = next((key for key in changes if not SETTINGS[key].live), next(iter(changes)))
            raise FieldError(fixed, "this takes a new start, so change it where the watch is started")
        watch.configure(changed)
        return lambda: watch.configure(before)


class FarmDeployment(LocalDeployment):
    can_add = True

    def __init__(self, apis: WatchApis, running: RunningFarm) -> None:
        super().__init__(apis)
        self.running, self._editing = running, threading.Lock()
        self._read: tuple[bytes | None, Farm | None] = None, None

    def apis(self) -> list[WatchApi]:
        named = {spec.name for spec in self.running.farm.specs}
        return [api for api in super().apis() if api.watch.name in named]

    def _api(self, name: str) -> WatchApi:
        if name not in self.running.names:
            raise EdgeinferError("there is no printer of this name")
        return super()._api(name)

    def problems(self) -> list[str]:
        return list(self.running.events.problems.values())

    def live(self, name: str) -> dict[str, Any]:
        if name != WHOLE_FARM:
            live, load = super().live(name), self.running.events.problems.get("load")
            return live | {"problems": {**live.get("problems", {}), "load": load}} if load else live
        watches = [api.watch.snapshot() for api in self.apis() if isinstance(api, PrintApi)]
        sharing = [one for one in watches if one.spec.notify == self.running.farm.shared.notify]
        problems = {part: words for one in sharing for part, words in one.problems.items()}
        return {"problems": problems, "broker_connected": any(one.broker_connected for one in watches)}

    def notify_scope(self, name: str) -> str | None:
        farm = self._on_disk()
        own = [str(spec.name) for spec in farm.specs if spec.notify != farm.shared.notify]
        if name in own:
            return "This printer has URLs of its own in the farm's file, so it does not use the farm's."
        return "These are for all printers" + (f", except those with their own: {', '.join(own)}." if own else ".")

    def _on_disk(self) -> Farm:
        """The owner may have edited the file. While it has a mistake, the farm that runs stands in."""
        running, (known, farm) = self.running.farm, self._read
        with contextlib.suppress(EdgeinferError):
            if (data := contents(running.path)) != known:
                farm = None
                with contextlib.suppress(EdgeinferError):
                    farm = parse_farm(data, running.path, may_be_empty=True)
                self._read = data, farm
        return farm or running

    def spec(self, name: str) -> WatchSpec:
        farm = self._on_disk()
        if name == WHOLE_FARM:
            return farm.shared
        for spec in (*farm.specs, *self.running.farm.specs):
            if spec.name == name:
                return spec
        raise EdgeinferError("there is no printer of this name")

    def others(self, name: str | None) -> list[WatchSpec]:
        return [spec for spec in self._on_disk().specs if spec.name != name]

    def has_records(self, name: str) -> bool:
        return (self._on_disk().folder_of(name) / "history.sqlite").exists()

    def keep_certificate(self, text: str) -> Path:
        name = f"certificates/{hashlib.sha256(text.encode()).hexdigest()[:16]}.pem"
        write_atomically(path := self.running.farm.path.absolute().parent / name, text.encode())
        return path

    def _apply(self, name: str, changes: Changes) -> Undo:
        new = changes.get("name") or name

        def edit(file: FarmFile) -> None:
            file.change(None if name == WHOLE_FARM else name, {key: changes[key] for key in changes if key != "name"})
            if new != name:
                file.rename(name, new)

        if new == name:
            return self._edit(edit)
        farm = self._on_disk()
        return self._edit(edit, [*self._clearing(new), (farm.folder_of(name), farm.folder_of(new))], {name: new})

    def _clearing(self, name: str) -> Moves:
        folder = self._on_disk().folder_of(name)
        control.require_unused(folder)
        return [(folder, _aside(folder))] if folder.exists() else []

    def add(self, name: str, changes: Changes, keeps_records: bool) -> None:
        undo = self._edit(lambda file: file.add(name, changes), [] if keeps_records else self._clearing(name))
        self._last_change = LastChange(f"added {name}", undo)

    def remove(self, name: str) -> None:
        self._last_change = LastChange(f"removed {name}", self._edit(lambda file: file.remove(name)))

    def _edit(
        self, edit: Callable[[FarmFile], None], moves: Moves | None = None, renamed: dict[str, str] | None = None
    ) -> Undo:
        """The watches' folders are moved while no watch has them open."""
        back, moved = {new: old for old, new in (renamed or {}).items()}, Moves()

        def move(wanted: Moves) -> None:
            for source, target in wanted:
                _move(source, target)
                moved.insert(0, (target, source))

        with self._editing:
            before = self.running.farm
            edit(file := FarmFile(before.path))
            try:
                farm = parse_farm(after := file.text(), before.path, may_be_empty=True)
                self.running.check(farm)
                file.save()
                try:
                    self.running.apply(farm, renamed, lambda: move(moves or []))
                except EdgeinferError:
                    with contextlib.suppress(EdgeinferError):
                        self.running.apply(before, back, lambda: move(list(moved)))
                    file.put_back()
                    raise
            except KeyMistake as mistake:
                raise EdgeinferError(mistake.cause) from mistake
            self._read = after, farm
            for gone in self._apis.keys() - set(self.running.names):
                del self._apis[gone]

        def restore(now: FarmFile) -> None:
            if now.before != after:
                raise EdgeinferError(f"{before.path.name} has been edited by hand since, so this cannot be undone")
            now.begin_with(file.before)

        return lambda: self._edit(restore, moved, back)


def _aside(folder: Path) -> Path:
    """No watch's own folder has a dot in its name."""
    return unused_path(folder.with_name(f"{folder.name[:200]}.earlier"))


def _move(source: Path, target: Path) -> None:
    """Nothing is overwritten."""
    try:
        if source.exists():
            if target.exists():
                target.rename(_aside(target))
            source.rename(target)
    except OSError as error:
        raise EdgeinferError(f"cannot move the records in {source}: {one_line(error)}") from error
