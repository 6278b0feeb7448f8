"""The Con4ViT paper's experiment on kaggle_ender3: its random 80:20 split, and splits by print beside it.

python benchmarks/paper_experiment.py DATA [--epochs 30]
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from edgeinfer_export.con4vit import paper
from edgeinfer_export.datasets import folds, read_stills
from edgeinfer_export.evaluation.metrics import measure
from edgeinfer_export.training import Run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--epochs", type=int, default=paper.EPOCHS)
parser.add_argument("--folds", type=int, default=4, help="how many of the four splits by print to run")
parser.add_argument("--work", type=Path, default=Path("runs"))
args = parser.parse_args()

stills = [still for still in read_stills(args.data) if still.source == "kaggle_ender3"]
truth, groups = np.array([still.defect for still in stills]), np.array([still.group for still in stills])
splits = {"random": np.random.default_rng(0).permutation(len(stills)) < len(stills) // 5}
splits |= {f"by print {number}": held for number, held in enumerate(folds(groups, truth, 4)[: args.folds], 1)}
for name, held in splits.items():
    train = [still for still, out in zip(stills, held, strict=True) if not out]
    checkpoint = args.work / f"paper-{name.replace(' ', '-')}-{args.epochs}.pt"
    network = paper.train(train, Run(paper.steps_for(len(train), args.epochs), checkpoint=checkpoint))
    with torch.no_grad():
        images = paper.load_images([still for still, out in zip(stills, held, strict=True) if out])
        scores = torch.cat([network(batch).softmax(1)[:, 1] for batch in images.split(32)]).numpy()
    figures = ", ".join(
        f"{metric} {value:.4f}" for metric, value in measure(truth[held], scores).items() if value is not None
    )
    left_out = "" if name == "random" else f" of {' and '.join(sorted(set(groups[held])))}"
    print(f"{name} ({held.sum()} frames{left_out}, {truth[held].mean():.0%} defect): {figures}", flush=True)
