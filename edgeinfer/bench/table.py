"""Results as text for people."""

from __future__ import annotations

from typing import Any

from edgeinfer.bench.timing import Result

_ROW = "{:<42}{:>8}  {:<21}{:>8}{:>9}  {}"
HEADER = _ROW.format("case", "ms", "fastest peer", "ms", "speedup", "").rstrip()


def figure(value: float | None, unit: str = "") -> str:
    """Three significant digits, without an exponent."""
    return "-" if value is None else f"{float(f'{value:.3g}'):,.10g}{unit}"


def row(result: Result) -> str:
    extras = [
        ("copy {} ms", result.copy_ms),
        ("first call +{} ms", result.compile_ms),
        ("peak {} MB", result.peak_mb),
        ("peer {} MB", result.peer_peak_mb),
    ]
    notes = ", ".join(text.format(figure(value)) for text, value in extras if value is not None)
    cells = figure(result.ms), result.peer or "none installed", figure(result.peer_ms), figure(result.speedup, "x")
    return _ROW.format(result.case, *cells, notes).rstrip()


def machine_lines(machine: dict[str, Any]) -> list[str]:
    lines = [
        f"{machine['cpu']} ({machine['architecture']}), {machine['threads']} thread of {machine['cores']} cores, "
        f"back end {machine['back_end']}",
        ", ".join(f"{name} {version}" for name, version in machine["versions"].items()),
    ]
    if "celsius" in machine:
        lines.append(f"temperature: {machine['celsius']:.0f} C")
    if "throttling" in machine:
        lines.append(f"throttling: {', '.join(machine['throttling']) or 'none'}")
    return lines
