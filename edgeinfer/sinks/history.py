"""Alerts with their pictures, and what a restarted watch must remember, in one SQLite file."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgeinfer.errors import EdgeinferError
from edgeinfer.store import Store

VERSION = 1
MAX_ALERTS = 200  # and as many again that have the owner's feedback
MAX_UNSENT = 10_000
_SCHEMA = """
CREATE TABLE alerts (id TEXT PRIMARY KEY, record TEXT NOT NULL, picture BLOB, feedback TEXT, feedback_order INTEGER);
CREATE TABLE frames (alert TEXT NOT NULL REFERENCES alerts ON DELETE CASCADE, jpeg BLOB NOT NULL);
CREATE TABLE memory (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"""

Record = dict[str, Any]


class History(Store):
    def __init__(self, path: Path | None = None) -> None:
        super().__init__(path, VERSION, _SCHEMA, MAX_UNSENT)

    def add(self, record: Record, picture: bytes | None, frames: Sequence[bytes]) -> None:
        """A warning that becomes a defect keeps its id, and replaces itself. Without a picture, the old one stays."""
        with self._transaction() as database:
            database.execute(
                "INSERT INTO alerts (id, record, picture) VALUES (?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE "
                "SET record = excluded.record, picture = coalesce(excluded.picture, picture)",
                (record["id"], json.dumps(record), picture),
            )
            if picture is not None:
                database.execute("DELETE FROM frames WHERE alert = ?", (record["id"],))
            database.executemany("INSERT INTO frames VALUES (?, ?)", [(record["id"], frame) for frame in frames])
            for kept in ("feedback IS NULL", "feedback IS NOT NULL"):
                newest = f"SELECT id FROM alerts WHERE {kept} ORDER BY rowid DESC LIMIT {MAX_ALERTS}"
                database.execute(f"DELETE FROM alerts WHERE {kept} AND id NOT IN ({newest})")

    def amend(self, record: Record) -> None:
        self._execute("UPDATE alerts SET record = ? WHERE id = ?", json.dumps(record), record["id"])

    def alerts(self, most: int = 2 * MAX_ALERTS) -> list[Record]:
        """Newest first, by order of arrival: a Pi's clock may jump."""
        rows = self._execute("SELECT record, feedback FROM alerts ORDER BY rowid DESC LIMIT ?", most)
        return [json.loads(record) | {"feedback": feedback} for record, feedback in rows]

    def picture(self, alert: str) -> bytes:
        for (picture,) in self._execute("SELECT picture FROM alerts WHERE id = ?", alert):
            return bytes(picture or b"")
        raise EdgeinferError("there is no such alert")

    def give_feedback(self, alert: str, feedback: str | None) -> None:
        self.picture(alert)
        order = "(SELECT coalesce(max(feedback_order), 0) + 1 FROM alerts)"
        self._execute(f"UPDATE alerts SET feedback = ?, feedback_order = {order} WHERE id = ?", feedback, alert)

    def with_feedback(self, most: int) -> list[tuple[str, str]]:
        """Id and feedback, the latest feedback first."""
        return self._execute(
            "SELECT id, feedback FROM alerts WHERE feedback IS NOT NULL ORDER BY feedback_order DESC LIMIT ?", most
        )

    def frames(self, alert: str) -> list[bytes]:
        return [
            bytes(jpeg) for (jpeg,) in self._execute("SELECT jpeg FROM frames WHERE alert = ? ORDER BY rowid", alert)
        ]

    def remember(self, name: str, value: Record | None) -> None:
        self._execute("INSERT OR REPLACE INTO memory VALUES (?, ?)", name, json.dumps(value))

    def recall(self, name: str) -> Record | None:
        return next(
            (json.loads(value) for (value,) in self._execute("SELECT value FROM memory WHERE name = ?", name)), None
        )
