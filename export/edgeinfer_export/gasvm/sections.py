"""The layers' ranking and the searches, in a report."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from edgeinfer_export.gasvm.selecting import Selection
from edgeinfer_export.report import Report


def add_layers(
    report: Report, order: list[str], ranking: dict[str, np.ndarray], searched: list[tuple[Selection, float]]
) -> None:
    report.heading("Layers")
    best = next(iter(ranking.values()))
    report.note(
        f"Balanced accuracy with all of a layer's maps, over {len(best)} splits of the training part. p is from "
        "Wilcoxon's test against the best layer; the splits overlap, so it overstates. The searches' fitness is "
        "one minus the squared hinge loss, cross-validated inside the training part, and val chooses among them."
    )
    figure = Figure((10, 4), layout="constrained")
    axes, kept = figure.subplots(), {selection.layer for selection, _ in searched}
    means, spreads = [ranking[layer].mean() for layer in order], [ranking[layer].std() for layer in order]
    axes.bar(order, means, yerr=spreads, color=["tab:orange" if layer in kept else "tab:blue" for layer in order])
    axes.set(ylabel="balanced accuracy", xmargin=0.01)
    axes.tick_params("x", rotation=90, labelsize=7)
    report.plot(figure, "Each layer's balanced accuracy, with the searched layers in orange")
    rows = []
    for one, on_val in searched:
        scores = ranking[one.layer]
        p = f"{stats.wilcoxon(best, scores).pvalue:.2g}" if np.any(best != scores) else "-"
        figures = (f"{value:.3f}" for value in (one.fitness, on_val))
        rows.append([one.layer, f"{scores.mean():.3f}", p, len(one.maps), *figures, f"{one.seconds:.0f}"])
    report.table(["layer", "all maps", "p", "maps selected", "fitness", "val", "seconds"], rows)
    figure = Figure((10, 3.2), layout="constrained")
    axes = figure.subplots()
    for one, _ in searched:
        generations = np.arange(1, len(one.history) + 1)
        (line,) = axes.plot(generations, one.history[:, 0], label=one.layer)
        axes.plot(generations, one.history[:, 1], color=line.get_color(), linewidth=0.5, alpha=0.5)
    axes.set(xlabel="generation", ylabel="fitness: best, and mean")
    axes.legend(loc="lower right", fontsize=8)
    report.plot(figure, "Best and mean fitness by generation")
