"""The failing training prints, each judged by a second look that was trained without it, in two folds.

python benchmarks/left_out_prints.py DATA [--work runs]

The first look has learned from them all, so it is left out. The thresholds are the shipped model's.
"""

import argparse
from pathlib import Path

from edgeinfer_export.con4vit import second_look, teacher
from edgeinfer_export.con4vit.second_look_file import with_second_look
from edgeinfer_export.datasets import prints_beside, read_stills, train_and_dev
from edgeinfer_export.evaluation import prints
from edgeinfer_export.training import Run

from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
from edgeinfer.watch.spec import WatchSpec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--steps", type=int, default=800)
parser.add_argument("--work", type=Path, default=Path("runs"))
args = parser.parse_args()

shipped, cache = ModelFile.open("con4vit"), args.work / "cache"
recipe = second_look.Recipe(*(shipped.manifest[SECOND_LOOK]["provenance"][key] for key in ("rendered", "crops")))
located = teacher.locate(teacher.usable(train_and_dev(read_stills(args.data))[0]), cache)
sets = second_look.described(located, recipe, cache)
failing = [whole for whole in prints_beside(args.data) if whole.split == "train" and whole.defect]
results = []
for held in (failing[::2], failing[1::2]):
    head = second_look.train(sets, Run(args.steps), frozenset(whole.group for whole in held))
    file = with_second_look(shipped.without_second_look(), located.describer.graph, head, sets[0])
    file.manifest[SECOND_LOOK]["thresholds"] = shipped.manifest[SECOND_LOOK]["thresholds"]
    for whole in held:
        results.append(result := prints.replay_print(Model(file).second_look, WatchSpec(), whole))
        print(f"{result.name}: {prints.outcome(result)}; it ends at frame {len(result.scores) - 1}", flush=True)
print(prints.in_words(prints.totals(results)))
