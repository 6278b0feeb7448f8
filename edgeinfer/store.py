"""A versioned SQLite file, with the messages that the broker has not yet taken. SQLite survives a kill mid-write."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError, one_line

_UNSENT = "CREATE TABLE unsent (id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, payload TEXT NOT NULL);"


class Store:
    def __init__(self, path: Path | None, version: int, schema: str, most_unsent: int) -> None:
        """Without a path, nothing outlives the process."""
        self.place, self._most_unsent = str(path or "the history"), most_unsent
        self._lock = threading.Lock()
        with self._failing_clearly():
            self._database = sqlite3.connect(path or ":memory:", check_same_thread=False)
            found = self._database.execute("PRAGMA user_version").fetchone()[0]
            if found > version:
                raise EdgeinferError(f"{path} has format version {found}: upgrade edgeinfer to open it")
            if found == 0:
                self._database.executescript(f"BEGIN; {schema} {_UNSENT} PRAGMA user_version = {version}; COMMIT;")
            self._database.execute("PRAGMA foreign_keys = ON")

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise EdgeinferError(f"cannot use {self.place}: {one_line(error)}") from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._failing_clearly(), self._database:
            yield self._database

    def _execute(self, statement: str, *values: object) -> list[Any]:
        with self._transaction() as database:
            return database.execute(statement, values).fetchall()

    def queue(self, topic: str, payload: str) -> None:
        with self._transaction() as database:
            self._queue_in(database, topic, payload)

    def _queue_in(self, database: sqlite3.Connection, topic: str, payload: str) -> None:
        number = database.execute("INSERT INTO unsent (topic, payload) VALUES (?, ?)", (topic, payload)).lastrowid or 0
        database.execute("DELETE FROM unsent WHERE id <= ?", (number - self._most_unsent,))

    def unsent(self, after: int, most: int) -> list[tuple[int, str, str]]:
        return self._execute("SELECT id, topic, payload FROM unsent WHERE id > ? ORDER BY id LIMIT ?", after, most)

    def count_unsent(self, after: int = 0) -> int:
        return int(self._execute("SELECT count(*) FROM unsent WHERE id > ?", after)[0][0])

    def sent(self, number: int) -> None:
        self._execute("DELETE FROM unsent WHERE id = ?", number)
