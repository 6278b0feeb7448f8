"""The failing training prints, each judged by a model trained without it, in two folds.

python benchmarks/left_out_prints.py DATA [--steps 3600]
"""

import argparse
from pathlib import Path

from edgeinfer_export.con4vit import detector, pipeline
from edgeinfer_export.datasets import CHOOSING_SPLITS, prints_beside, read_stills, train_and_dev
from edgeinfer_export.evaluation import prints
from edgeinfer_export.training import Run

from edgeinfer.runtime.model import Model
from edgeinfer.watch.spec import WatchSpec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--steps", type=int, default=3600)
parser.add_argument("--work", type=Path, default=Path("runs"))
args = parser.parse_args()

train, dev = train_and_dev(read_stills(args.data))
listed = prints_beside(args.data)
failing = [whole for whole in listed if whole.split == "train" and whole.defect]
dev_prints = [whole for whole in listed if whole.split in CHOOSING_SPLITS]
results = []
for fold in range(2):
    held = failing[fold::2]
    run = Run(args.steps, checkpoint=args.work / f"fold{fold}-{args.steps}.pt")
    groups = frozenset(whole.group for whole in held)
    recipe, cache = detector.RECIPES["filament"], args.work / "cache"
    model = Model(pipeline.shipped_configuration("fold", train, dev, dev_prints, recipe, run, cache, left_out=groups))
    print(f"fold {fold}: dev AUC {model.file.manifest['results']['auc_int8']}, thresholds {model.thresholds}")
    for whole in held:
        results.append(result := prints.replay_print(model, WatchSpec(), whole))
        peak = max(score or 0 for score in result.scores[result.onset :])
        print(f"  {result.name}: {prints.outcome(result)}; peak score {peak:.2f}", flush=True)
print(prints.in_words(prints.totals(results)))
