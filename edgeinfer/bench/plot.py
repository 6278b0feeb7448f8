"""Speedups as a bar chart."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from edgeinfer.bench.table import figure
from edgeinfer.bench.timing import Result
from edgeinfer.errors import EdgeinferError
from edgeinfer.files import write_atomically


def format_of(path: Path) -> str:
    name = path.suffix[1:].lower()
    if name not in ("png", "svg", "pdf"):
        raise EdgeinferError(f"cannot plot to {path}: the name must end in .png, .svg or .pdf")
    return name


def save(results: Sequence[Result], cpu: str, path: Path) -> None:
    bars = [(result, result.speedup) for result in results if result.speedup and result.peak_mb is None]
    if not bars:
        raise EdgeinferError("there is nothing to plot, because no peer is installed")
    chart = Figure(figsize=(10, 1.2 + 0.3 * len(bars)), layout="constrained")
    axes = chart.subplots()
    speedups = [speedup for _, speedup in bars]
    colours = ["#2a7ab0" if speedup >= 1 else "#c8553d" for speedup in speedups]
    axes.barh([result.case for result, _ in bars], [speedup - 1 for speedup in speedups], 0.7, left=1, color=colours)
    for place, (result, speedup) in enumerate(bars):
        label = f"{figure(speedup, 'x')}  {result.peer}"
        axes.annotate(label, (max(speedup, 1), place), (4, 0), textcoords="offset points", va="center", fontsize=9)
    axes.set(xscale="log", xlim=(min(*speedups, 1) / 1.2, max(*speedups, 1) * 4), ylim=(len(bars) - 0.4, -0.6))
    axes.set(xlabel="times as fast as the fastest peer", title=f"One core of {cpu}")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter("")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    chart.savefig(buffer, format=format_of(path), dpi=110)
    write_atomically(path, buffer.getvalue())
