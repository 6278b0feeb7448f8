"""Results as text for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from edgeinfer.bench.timing import Result, Spread

_ROW = "{:<46}{:>8}  {:<21}{:>8}{:>9}  {}"
HEADER = _ROW.format("case", "ms", "fastest peer", "ms", "speedup", "").rstrip()


def figure(value: float | None, unit: str = "") -> str:
    """Three significant digits, without an exponent."""
    return "-" if value is None else f"{float(f'{value:.3g}'):,.10g}{unit}"


def ranged(value: float | None, spread: Spread | None, unit: str = "") -> str:
    return figure(value, unit) + (f" ({figure(spread[0])} to {figure(spread[1])})" if spread else "")


def row(result: Result) -> str:
    extras = [
        ("copy {} ms", result.copy_ms),
        ("first call +{} ms", result.compile_ms),
        ("peak {} MB", result.peak_mb),
        ("peer {} MB", result.peer_peak_mb),
        ("CPU {} s a minute", result.cpu_seconds),
        ("peer {} s", result.peer_cpu_seconds),
        ("a second look every {} s", result.second_look_every),
    ]
    spreads = [("{}x to {}x", result.speedup_spread), ("CPU {} to {} s", result.cpu_spread)]
    if not result.speedup_spread:
        spreads.append(("{} to {} ms", result.ms_spread))
    notes = [text.format(figure(value)) for text, value in extras if value is not None]
    notes += [f"repeats {text.format(*map(figure, spread))}" for text, spread in spreads if spread]
    cells = figure(result.ms), result.peer or "none installed", figure(result.peer_ms), figure(result.speedup, "x")
    return _ROW.format(result.case, *cells, ", ".join(notes)).rstrip()


def for_a_report(results: Sequence[Result], machine: dict[str, Any]) -> list[str]:
    """Markdown, with no name or address of the machine."""
    lines = [f"- {line}" for line in machine_lines(machine)]
    for result in results:
        if result.case.endswith(("JPEG to verdict", "JPEG through both looks", "pixels to result")):
            against = f", {figure(result.speedup, 'x')} as fast as {result.peer}" * bool(result.peer)
            lines.append(f"- {result.case}: {figure(result.ms)} ms{against}")
            if result.second_look_every:
                lines.append(f"- this machine will take the second look every {result.second_look_every:.0f} s")
        elif result.cpu_seconds is not None:
            lines.append(
                f"- {result.case}: {figure(result.cpu_seconds)} s of CPU a minute, {figure(result.peak_mb)} MB, first "
                f"verdict after {figure(result.ms / 1000)} s{f'; the {result.note}' * bool(result.note)}"
            )
    return lines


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
