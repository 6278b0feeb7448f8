"""The end of every classifier's run: the one look at the test part, the report and the two model files."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from edgeinfer.runtime.model import Model
from edgeinfer_export.lab import sections
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.exporting import Twins
from edgeinfer_export.lab.judging import judged
from edgeinfer_export.lab.reading import each_picture
from edgeinfer_export.lab.samples import SPLITS, TEST, VAL
from edgeinfer_export.packing import backend_gap
from edgeinfer_export.report import Report

_COPIES_LISTED, _COMPARED = 50, 16


@dataclass
class Outcome:
    twins: Twins
    summary: str
    details: Report
    baselines: dict[str, np.ndarray] = field(default_factory=dict)
    """Other models' scores on the test part."""
    lines: list[str] = field(default_factory=list)
    """The method's own results, for the terminal."""


def finish(outcome: Outcome, data: Dataset, output: Path) -> list[str]:
    twins, test = outcome.twins, data.part(TEST)
    files = list({data.samples[at].path: data.samples[at] for at in test}.values())
    result = judged({"int8": Model(twins.int8), "float32": Model(twins.float32)}, each_picture(files, data.bit_depth))
    groups = {data.samples[at].path: str(data.groups[at]) for at in test}
    result.samples = [replace(sample, group=groups[sample.path]) for sample in result.samples]
    result.scores |= outcome.baselines
    estimates = result.estimates()
    gap = backend_gap(twins.int8, list(data.pixels[data.part(VAL)[:_COMPARED]]))

    report = Report(f"Training of {output.stem}")
    report.note(f"{outcome.summary} {sections.RESEARCH}")
    _add_data(report, data)
    report.heading("The test part")
    report.note(f"ONNX Runtime and the NumPy back end differ by at most {gap:.4f} in a score, on val images.")
    sections.add_scores(report, result, estimates)
    report.extend(outcome.details)
    results = {kind: {name: one.value for name, one in estimates[kind].items()} for kind in ("int8", "float32")}
    twins.describe(results={"test_images": len(test), **results, "back_end_gap": gap})
    twins.save(output)
    report.save(output.with_suffix(".html"))
    return outcome.lines + [
        f"test, {title}: accuracy {found['accuracy']}, balanced {found['balanced_accuracy']}, AUC {found['auc']}"
        for title, found in estimates.items()
    ]


def _add_data(report: Report, data: Dataset) -> None:
    report.heading("Data")
    rows = [
        [name, len(set(data.groups[data.part(name)])), *np.bincount(data.truth[data.part(name)])] for name in SPLITS
    ]
    report.table(["part", "groups", *data.labels], rows)
    report.note(copies_in_words(data) or "No image is a copy of another.")
    if leaks := data.leaks[:_COPIES_LISTED]:
        pairs = [[f"{data.samples[at]} ({data.split[at]})" for at in pair] for pair in leaks]
        report.table(["image", "its copy"], pairs)


def copies_in_words(data: Dataset) -> str:
    if data.leaks:
        one, other = (f"{data.samples[at]} ({data.split[at]})" for at in data.leaks[0])
        return (
            f"Duplicates across the stated splits flatter the scores: {len(data.leaks)} pairs, "
            f"such as {one} and {other}."
        )
    return f"Duplicates, each kept within one part: {len(data.copies)} pairs." if data.copies else ""
