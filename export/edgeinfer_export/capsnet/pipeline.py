"""From classes of images to a capsule network, beside its baselines."""

from __future__ import annotations

from edgeinfer_export.capsnet import recipe, studies
from edgeinfer_export.capsnet.exporting import files_of
from edgeinfer_export.capsnet.network import FRONT_ENDS, WIDTHS, Design
from edgeinfer_export.capsnet.sections import add_insides
from edgeinfer_export.evaluation import metrics
from edgeinfer_export.lab import measures, sections, splits
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.finishing import Outcome
from edgeinfer_export.lab.fitting import Job
from edgeinfer_export.lab.samples import TEST, TRAIN, VAL
from edgeinfer_export.report import Report


def run(
    data: Dataset, job: Job, *, front_end: str, width: str, by_the_paper: bool, epochs: int, folds: int, ablation: bool
) -> Outcome:
    if folds:
        splits.folds(data.truth, data.groups, folds, job.seed)  # refuses too few groups before the training
    train, val, test = (data.part(name) for name in (TRAIN, VAL, TEST))
    design, study = Design(FRONT_ENDS[front_end], *WIDTHS[width]), studies.Study(data, job, epochs, by_the_paper)
    network, curves = recipe.trained(design, data, train, job, "capsules", epochs, by_the_paper=by_the_paper, val=val)
    twins = files_of(network, measures.sharpness(recipe.lengths_of(network, data, val), data.truth[val]), data, job)
    summary = f'A {width} capsule network with the front end "{front_end}", trained for {epochs} epochs.'
    outcome = Outcome(twins, summary, Report(""), {studies.MEAN_COLOUR: studies.by_mean_colour(data, train, test)})
    sections.add_learning_curves(outcome.details, curves)
    add_insides(outcome.details, network, data)

    if folds:
        names = dict.fromkeys((front_end, "paper", *(FRONT_ENDS if ablation else ())))
        designs = {f"front end {name}": Design(FRONT_ENDS[name], *WIDTHS[width]) for name in names}
        by_fold = study.accuracy_by_fold(designs | {studies.PLAIN: studies.plain(design)}, folds)
        sections.add_folds(outcome.details, by_fold, studies.PLAIN, "accuracy")
        outcome.lines += [f"{folds} folds, {title}: {measures.across_folds(one)}" for title, one in by_fold.items()]
    if ablation:
        outcome.details.heading("Layer ablation")
        outcome.details.note("The paper's network with layers left out, each trained once and scored on the test part.")
        scores = {title: study.scores(title, one, train, test) for title, one in studies.ablations(design).items()}
        estimates = {
            title: metrics.estimate(data.truth[test], one, data.groups[test], measures.overall)
            for title, one in scores.items()
        }
        sections.add_estimates(outcome.details, estimates)
    return outcome
