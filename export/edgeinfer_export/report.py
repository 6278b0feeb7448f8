"""One self-contained HTML file of headings, notes, tables, plots and pictures."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from edgeinfer import __version__
from edgeinfer.files import write_atomically

matplotlib.rcParams["text.parse_math"] = False  # a folder's name may hold dollar signs
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("edgeinfer_export", "."), autoescape=True)


def _embedded(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


class Report:
    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append({"heading": text})

    def note(self, text: str) -> None:
        self._blocks.append({"note": text})

    def table(self, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        self._blocks.append({"columns": columns, "rows": rows})

    def plot(self, figure: Figure, description: str) -> None:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=110)
        self._blocks.append({"plot": _embedded(buffer.getvalue(), "png"), "description": description})

    def gallery(self, pictures: Sequence[tuple[bytes, str]], *, large: bool = False) -> None:
        shown = [(_embedded(jpeg, "jpeg"), caption) for jpeg, caption in pictures]
        self._blocks.append({"gallery": shown, "large": large})

    def extend(self, other: Report) -> None:
        self._blocks += other._blocks

    def save(self, path: Path) -> None:
        page = _TEMPLATES.get_template("report.html").render(
            title=self._title, blocks=self._blocks, version=__version__
        )
        write_atomically(path, page.encode(errors="replace"))
