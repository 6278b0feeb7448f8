"""Changes to a farm's file that keep the owner's comments and layout."""

from __future__ import annotations

import contextlib
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.farm.config import MAX_BYTES, parse_farm
from edgeinfer.files import write_atomically
from edgeinfer.watch.spec import SETTINGS

Table = MutableMapping[str, Any]


class FarmFile:
    def __init__(self, path: Path) -> None:
        """It need not exist yet."""
        self._path, self._before, self._mode = path.resolve(), b"", 0o600  # it will hold secrets
        try:
            with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
                self._before, self._mode = file.read(MAX_BYTES + 1), self._path.stat().st_mode & 0o777
        except OSError as error:
            raise EdgeinferError(f"cannot read {path}: {one_line(error)}") from error
        try:
            parse_farm(self._before, path, may_be_empty=True)
            self._document = tomlkit.parse(self._before.decode("utf-8-sig").replace("\r\n", "\n"))
        except (EdgeinferError, TOMLKitError) as error:
            raise EdgeinferError(f"{path.name} has a mistake, which must be mended by hand first: {error}") from error

    def add(self, name: str, changes: dict[str, Any]) -> None:
        watches = self._document.setdefault("watch", tomlkit.table(is_super_table=True))
        if name in watches:
            raise EdgeinferError("there is already a printer of this name")
        watches[name] = {key: _plain(value) for key, value in changes.items() if value is not None}

    def remove(self, name: str) -> None:
        self._watch(name)
        del self._document["watch"][name]  # type: ignore[union-attr]

    def change(self, name: str, changes: dict[str, Any]) -> None:
        """None takes a key out. The broker is the whole farm's."""
        if "mqtt" in changes and changes["mqtt"] is None:
            changes = {key: None for key, one in SETTINGS.items() if (one.farm_key or "").startswith("mqtt.")} | {
                key: value for key, value in changes.items() if not (SETTINGS[key].farm_key or "").startswith("mqtt.")
            }
        for setting, value in changes.items():
            section, _, key = (SETTINGS[setting].farm_key or f"watch.{setting}").rpartition(".")
            if section == "mqtt" and section not in self._document:
                if value is None:
                    continue
                self._document[section] = tomlkit.table()
            table: Any = self._watch(name) if section == "watch" else self._document.get(section, self._document)
            key = key.replace("_", "-") if key.replace("_", "-") in table else key
            if value is not None:
                table[key] = _plain(value)
            elif key in table:
                del table[key]

    def _watch(self, name: str) -> Table:
        watches = self._document.get("watch", {})
        if name not in watches:
            raise EdgeinferError(f"{self._path.name} no longer has this printer")
        table: Table = watches[name]
        return table

    def text(self) -> bytes:
        text = tomlkit.dumps(self._document)
        return (text.replace("\n", "\r\n") if b"\r\n" in self._before else text).encode()

    def save(self) -> None:
        write_atomically(self._path, self.text(), self._mode)

    def put_back(self) -> None:
        write_atomically(self._path, self._before, self._mode)


def _plain(value: Any) -> Any:
    return [_plain(item) for item in value] if isinstance(value, tuple | list) else value
