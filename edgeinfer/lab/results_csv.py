"""The CSV of results: one line each, written exactly once, with no text that a spreadsheet would run."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.events import printable
from edgeinfer.files import unused_path
from edgeinfer.lab.ledger import Result
from edgeinfer.runtime.model import Model

MAX_BYTES = 50 * 2**20  # well short of the million rows that a spreadsheet opens
MARK = b"\xef\xbb\xbf"  # without it, Excel misreads every name that is not ASCII
_FORMULA = ("=", "+", "-", "@")


def columns_for(model: Model) -> list[str]:
    figures = ["tiles", "empty_tiles", "positive_tiles"] if model.tiles else []
    figures += [f"{label}_pixels" for label in model.labels[1:] if model.segments]
    scores = [f"{'share' if model.segments else 'score'}_{label}" for label in model.labels]
    return ["id", "time", "source", "page", "label", "review", *scores, *figures, "picture", "error"]


def csv_line(cells: Sequence[object]) -> bytes:
    texts = [printable(str(cell)) for cell in cells]
    csv.writer(line := io.StringIO()).writerow("'" * text.lstrip().startswith(_FORMULA) + text for text in texts)
    return line.getvalue().encode()


class ResultsCsv:
    def __init__(self, path: Path, columns: list[str]) -> None:
        self.path, self._columns = path, columns
        self._header = csv_line(columns)
        self.append(None)

    def append(self, result: Result | None) -> None:
        """Calling it again with the same result, after a failure or a kill, writes only what is missing."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            if result is not None:
                self._rotate(self._row(result))
            with self.path.open("a+b") as file:
                self._start(file)
                if result is not None:
                    file.write(_missing(self._row(result), file))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise EdgeinferError(f"cannot write {self.path}: {one_line(error)}") from error

    def _rotate(self, row: bytes) -> None:
        """Only before a row of which nothing is written yet, or it would be in both files."""
        if self.path.is_file() and self.path.stat().st_size >= MAX_BYTES:
            with self.path.open("r+b") as file:
                is_new = _missing(row, file).endswith(row)
            if is_new:
                self.path.rename(unused_path(self.path.with_stem(f"{self.path.stem}-until-{date.today()}")))

    def _start(self, file: io.BufferedRandom) -> None:
        whole = MARK + self._header
        file.seek(0)
        first = file.readline(2 * len(whole))
        if whole.startswith(first):
            file.write(whole[len(first) :])
        elif _cells(first) != _cells(whole):
            raise EdgeinferError(
                f"{self.path} has other columns than this model's, or no commas between them: choose another CSV"
            )

    def _row(self, result: Result) -> bytes:
        scores = {
            f"{kind}_{label}": value for kind in ("score", "share") for label, value in result.get("scores", {}).items()
        }
        cells = (
            result.get("figures", {}) | scores | result | {"picture": result.get("heat_map") or result.get("mask", "")}
        )
        return csv_line([cells.get(column, "") for column in self._columns])


def _cells(line: bytes) -> list[str]:
    return next(csv.reader(line.decode("utf-8-sig", "replace").splitlines()[:1]), [])


def _missing(row: bytes, file: io.BufferedRandom) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - len(row) - 1))
    tail = file.read()
    if tail.endswith(row):
        return b""
    unfinished = tail.rpartition(b"\n")[2]
    return row[len(unfinished) :] if row.startswith(unfinished) else b"\r\n" + row
