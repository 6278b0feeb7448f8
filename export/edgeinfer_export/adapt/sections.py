"""The report of an adaptation."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from edgeinfer.lab.pictures import overlay
from edgeinfer.runtime.volumes import as_seen
from edgeinfer.sources.images import encode_jpeg
from edgeinfer_export.adapt.diagnostics import Diagnostics
from edgeinfer_export.adapt.preparing import Prepared
from edgeinfer_export.evaluation import metrics
from edgeinfer_export.report import Report
from edgeinfer_export.vessels.crops import warp

_SHOWN, _SIDE = 3, 520


def add_ground(report: Report, eyes: Sequence[Prepared]) -> None:
    report.heading("Ground")
    rows = [
        [one.eye.name, len(one.eye.views), one.ground.reason or f"on {one.eye.views[one.ground.anchor].path.name}"]
        for one in eyes
    ]
    registered = [one for one in eyes if one.ground.matrices]
    for title, wanted in (("Left out", False), ("Registered", True)):
        if chosen := [row for row, one in zip(rows, eyes, strict=True) if bool(one.ground.matrices) == wanted]:
            report.table([f"{title}: eye", "views", "anchor" if wanted else "why"], chosen)
    if registered:
        report.note("The anchor in green, and another view on it in magenta. Vessels that line up are single and grey.")
        report.gallery([(_blended(one), one.eye.name) for one in registered[: 2 * _SHOWN]], large=True)


def _blended(one: Prepared) -> bytes:
    at = one.ground.anchor
    other = int(at == 0)
    anchor, moved = (as_seen(one.eye.views[index].pixels)[..., 1] for index in (at, other))
    moved = warp(np.ascontiguousarray(moved), one.ground.between(other, at), anchor.shape)
    planes = np.dstack([moved, anchor, moved])
    return encode_jpeg((planes * (220 / np.percentile(planes, 99, (0, 1)).clip(1))).clip(0, 255).astype("u1"), _SIDE)


def add_integrated(report: Report, eyes: Sequence[Prepared], labels: tuple[str, ...]) -> None:
    report.heading("Integrate")
    report.note("The labels that the views give together. They are model-labelled.")
    shown = {one.eye.name: overlay(one.eye.views[0].pixels, one.labels[0], labels) for one in eyes[:_SHOWN]}
    report.gallery([(encode_jpeg(picture, _SIDE), name) for name, picture in shown.items()], large=True)


def add_diagnostics(
    report: Report, diagnostics: dict[str, Diagnostics], eyes: Sequence[Prepared], labels: tuple[str, ...]
) -> None:
    """The first is the source model's, and the last the adapted one's."""
    patients = np.array([one.eye.patient for one in eyes])
    rows = []
    for title, found in diagnostics.items():
        estimate = metrics.estimate(patients, found.by_eye, patients, lambda _, values: {"mean": values.mean()})
        rows.append([title, estimate["mean"], *(f"{share:.2%}" for share in found.shares.values())])
    report.table(["model", "agreement", *(f"share of {label}" for label in labels[1:])], rows)
    before, *_, after = diagnostics.values()
    for at, one in enumerate(eyes[:_SHOWN]):
        view = one.eye.views[0]
        shown = [as_seen(view.pixels), *(overlay(view.pixels, found.anchors[at], labels) for found in (before, after))]
        captions = (f"{one.eye.name}: {view.path.name}", "before", "after")
        report.gallery(list(zip((encode_jpeg(one, _SIDE) for one in shown), captions, strict=True)), large=True)
