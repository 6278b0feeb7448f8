"""From classes of images to a capsule network, beside its baselines."""

from __future__ import annotations

from dataclasses import replace

from edgeinfer_export.capsnet import recipe, studies
from edgeinfer_export.capsnet.exporting import files_of
from edgeinfer_export.capsnet.network import FRONT_ENDS, WIDTHS, CapsuleDesign
from edgeinfer_export.capsnet.sections import add_insides
from edgeinfer_export.lab import choosing, measures, sections
from edgeinfer_export.lab.calibrating import Calibration
from edgeinfer_export.lab.comparing import Baseline, Protocol, compare
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.finishing import Outcome
from edgeinfer_export.lab.fitting import TrainingJob
from edgeinfer_export.lab.samples import TEST, TRAIN, VAL
from edgeinfer_export.report import Report


def run(
    data: Dataset,
    job: TrainingJob,
    general: Baseline,
    *,
    front_end: str,
    width: str,
    by_the_paper: bool,
    epochs: int,
    folds: int,
    ablation: bool,
    augment: str,
) -> Outcome:
    protocols = Protocol.asked_for(data, job.seed, folds, 0)
    train, val, test = (data.part(name) for name in (TRAIN, VAL, TEST))
    design = CapsuleDesign(FRONT_ENDS[front_end], *WIDTHS[width], recipe.side_for(by_the_paper))
    changes, why = recipe.MIRRORED, ""
    if not by_the_paper:
        changes, why = choosing.chosen(augment, changes, data, job.seed, recipe.trial(design, data, job, epochs))
    study = studies.Study(data, job, epochs, by_the_paper, changes)
    network, curves = recipe.trained(
        design, data, train, job, "capsules", epochs, by_the_paper=by_the_paper, changes=changes, val=val
    )
    twins = files_of(network, Calibration.fitted(recipe.lengths_of(network, data, val), data.truth[val]), data, job)
    summary = f'A {width} capsule network at {design.side} px with the front end "{front_end}"'
    summary = f"{summary}, trained for {epochs} epochs. {why}".strip()
    outcome = Outcome(twins, summary, Report(""), {studies.MEAN_COLOUR: studies.by_mean_colour(data, train, test)})
    outcome.lines += [why] * bool(why)
    sections.add_learning_curves(outcome.details, curves)
    add_insides(outcome.details, network, data)

    for protocol in protocols:
        names = dict.fromkeys((front_end, *(FRONT_ENDS if ablation else ())))
        designs = {f"front end {name}": replace(design, streams=FRONT_ENDS[name]) for name in names}
        methods = study.methods(designs | {studies.PLAIN: studies.plain(design)}, general)
        outcome.lines += compare(outcome.details, data, protocol, methods, studies.PLAIN)
    if ablation:
        outcome.details.heading("Layer ablation")
        outcome.details.note("The paper's network with layers left out, each trained once and scored on the test part.")
        scores = {title: study.scores(title, one, train, test) for title, one in studies.ablations(design).items()}
        estimates = {
            title: measures.estimated(data.truth[test], one, data.groups[test]) for title, one in scores.items()
        }
        sections.add_estimates(outcome.details, estimates)
    return outcome
