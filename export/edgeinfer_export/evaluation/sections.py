"""The evaluation's part of a report."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure

from edgeinfer.detect import heatmap
from edgeinfer.runtime.model import DEFECT, OK
from edgeinfer.sources.images import encode_jpeg, read_image
from edgeinfer_export.evaluation import metrics, prints
from edgeinfer_export.evaluation.prints import PrintResult
from edgeinfer_export.evaluation.stills import Scored, SourceResult
from edgeinfer_export.report import Report

_MISTAKES_SHOWN, _MISTAKES_A_GROUP, _PRINTS_PLOTTED = 8, 2, 60
_COLUMNS = ("accuracy", "precision", "recall", "F1", "AUC", "ok called defect")


def add_stills(report: Report, results: list[SourceResult], scored: list[Scored]) -> None:
    report.heading("Stills")
    report.note(
        "A score above 0.5 is called a defect. Brackets hold 95% intervals from resampling whole groups (prints or "
        f"scenes); there are none for fewer than {metrics.MIN_GROUPS} groups."
    )
    rows = [[r.source, (~r.truth).sum(), r.truth.sum(), r.groups, *r.metrics.values()] for r in results]
    report.table(["source", OK, DEFECT, "groups", *_COLUMNS], rows)
    figure = Figure((10, 3.8), layout="constrained")
    curves, spread = figure.subplots(1, 2)
    for result in results:
        if result.metrics["auc"].value is not None:
            curves.plot(*metrics.roc(result.truth, result.scores), label=f" {result.source}")
    curves.set(title="ROC", xlabel="share of ok called defect", ylabel="share of defects found")
    if curves.lines:
        curves.legend(loc="lower right")
    else:
        curves.text(0.5, 0.5, "needs both labels", ha="center")
    pooled = results[-1]
    sides = [pooled.scores[~pooled.truth], pooled.scores[pooled.truth]]
    spread.hist(sides, np.linspace(0, 1, 21).tolist(), label=[OK, DEFECT], color=["tab:blue", "tab:red"])
    spread.axvline(0.5, color="grey", linestyle="--")
    spread.set(title="Scores", xlabel="defect score", ylabel="stills")
    spread.legend()
    report.plot(figure, "ROC curves by source, and a histogram of scores by label")
    for title, defect in (("Worst false alarms", False), ("Worst misses", True)):
        report.heading(title)
        if mistakes := _worst([one for one in scored if one.still.defect == defect]):
            report.gallery(
                [
                    (_marked(one), f"score {one.score:.2f}: {one.still.source}, {one.still.path.name}")
                    for one in mistakes
                ]
            )
        else:
            report.note("None.")


def _worst(scored: list[Scored]) -> list[Scored]:
    chosen: list[Scored] = []
    for one in sorted(scored, key=lambda one: -one.error):
        if one.error >= 0.5 and sum(other.still.group == one.still.group for other in chosen) < _MISTAKES_A_GROUP:
            chosen.append(one)
        if len(chosen) == _MISTAKES_SHOWN:
            break
    return chosen


def _marked(one: Scored) -> bytes:
    return encode_jpeg(
        heatmap.with_places(read_image(one.still.path, heatmap.showing_size), one.prediction.places), 480
    )


def add_prints(report: Report, results: list[PrintResult], pause_score: float) -> None:
    report.heading("Whole prints")
    report.note(prints.in_words(prints.totals(results)))
    report.note("A print without known timing is replayed at 30 s a frame, and left out of the rates.")
    columns = ["print", "frames", "not seen", "onset", "false warnings", "false pauses", "outcome"]
    rows = [
        [
            r.name,
            len(r.scores),
            r.scores.count(None),
            "-" if r.onset is None or not r.onset_is_known else r.onset,
            len(r.false_warnings),
            len(r.false_pauses),
            prints.outcome(r),
        ]
        for r in results
    ]
    report.table(columns, rows)
    shown = results[:_PRINTS_PLOTTED]
    across = min(4, len(shown))
    down = -(-len(shown) // across)
    figure = Figure((10, 0.4 + 1.7 * down), layout="constrained")
    for number, result in enumerate(shown, 1):
        axes = figure.add_subplot(down, across, number)
        axes.plot(np.array(result.scores, float), linewidth=1)
        axes.axhline(pause_score, color="grey", linestyle=":")
        if result.onset is not None and result.onset_is_known:
            axes.axvspan(result.onset, len(result.scores), color="tab:red", alpha=0.1)
        for frame in [*result.false_pauses, *([] if result.caught_at is None else [result.caught_at])]:
            axes.axvline(frame, color="tab:red")
        axes.set_title(result.name, fontsize=9)
        axes.set_ylim(0, 1.02)
        axes.tick_params(labelsize=8)
    figure.supxlabel(
        "Score by frame, before discounts. Dotted: pause threshold. Shaded: after the onset. Red line: a pause.",
        fontsize=9,
    )
    report.plot(figure, "Each print's score over its frames")
