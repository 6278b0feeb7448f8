"""Teaches a detector its owner's printer, and checks the result on frames that it did not fit."""

from __future__ import annotations

import copy
import hashlib
from dataclasses import asdict, dataclass

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import DEFECT, Model
from edgeinfer.runtime.modelfile import ModelFile, array_bytes
from edgeinfer.runtime.score_map import pool
from edgeinfer.sources.images import decode, encode_jpeg
from edgeinfer.teach.head import Head, Places, fit_head

MAX_EXAMPLES = 400
MIN_TO_VALIDATE = 8  # different frames of each label
_EXAMPLE_SIDE = 640
ANCHORS = "anchors.npy"  # rows of features, then the base model's logit, then 1 if the place is faulty
_FOLDS = 4
_MOST_FALSE_ALARMS, _MOST_MISSES = 0.1, 0.5
_HEAD_MEMBERS = {"weights": "head/weights.npy", "bias": "head/bias.npy"}


@dataclass(frozen=True)
class Example:
    jpeg: bytes
    label: str


@dataclass(frozen=True)
class Errors:
    false_alarms: int
    misses: int


@dataclass(frozen=True)
class Lesson:
    ok: int
    defect: int
    before: Errors
    after: Errors | None  # on frames left out of the fit, in turn; None if none could be
    doubt: str | None  # why it is not validated

    def summary(self) -> str:
        def wrong(errors: Errors) -> str:
            return (
                f"{errors.false_alarms} of {self.ok} ok frames called defect, "
                f"{errors.misses} of {self.defect} defects missed"
            )

        after = f" After, on frames left out of the fit: {wrong(self.after)}." if self.after else ""
        return f"Before: {wrong(self.before)}.{after} " + (
            f"Unvalidated: {self.doubt}." if self.doubt else "Validated."
        )


def as_example(rgb: np.ndarray, label: str) -> Example:
    return Example(encode_jpeg(rgb, _EXAMPLE_SIDE, 95), label)


def examples_in(file: ModelFile) -> list[Example]:
    return [
        Example(file.members[entry["file"]], entry["label"])
        for entry in file.manifest.get("taught", {}).get("examples", [])
    ]


def untaught(file: ModelFile) -> ModelFile:
    """The base model inside a taught one."""
    manifest = copy.deepcopy(file.manifest)
    if taught := manifest.pop("taught", None):
        manifest |= taught["base"]
        manifest["stages"].pop()
    members = {name: data for name, data in file.members.items() if not name.startswith(("examples/", "head/"))}
    return ModelFile(manifest, members, file.origin)


def teach(model: Model, examples: list[Example]) -> tuple[ModelFile, Lesson]:
    """A taught model's own examples come first. A frame given twice counts once, with its latest label."""
    if ANCHORS not in model.file.members:
        raise EdgeinferError(f"{model.file.origin} cannot be taught: it is not a detector that scores by place")
    examples = list({example.jpeg: example for example in examples_in(model.file) + examples}.values())
    if not 0 < len(examples) <= MAX_EXAMPLES:
        raise EdgeinferError(f"there are {len(examples)} examples: teaching takes 1 to {MAX_EXAMPLES}")
    frames = [_places(model, example) for example in examples]
    defects = np.array([example.label == DEFECT for example in examples])
    table = model.file.array(ANCHORS).astype(np.float32)

    def fit(chosen: np.ndarray) -> Head:
        anchors = Places(table[:, :-2], table[:, -2])
        return fit_head([frames[i] for i in np.flatnonzero(chosen)], defects[chosen], anchors, table[:, -1] > 0)

    # Neighbouring frames are near copies, so runs of them are left out together.
    fold = np.zeros(len(frames), int)
    for label in (defects, ~defects):
        fold[label] = np.arange(label.sum()) * _FOLDS // max(1, label.sum())
    after = None
    if len(set(fold)) > 1:
        heads = {part: fit(fold != part) for part in set(fold)}
        after = _errors([heads[part].correct(frame) for part, frame in zip(fold, frames, strict=True)], defects)
    before = _errors([frame.logits for frame in frames], defects)
    ok, defect = int((~defects).sum()), int(defects.sum())
    lesson = Lesson(ok, defect, before, after, _doubt(ok, defect, before, after))
    return _packed(untaught(model.file), fit(np.ones_like(defects)), examples, lesson), lesson


def _places(model: Model, example: Example) -> Places:
    outputs = model.run(model.prepare(decode(example.jpeg, model.input_size)))
    return Places(
        outputs["features"][0].reshape(len(outputs["features"][0]), -1).T,
        outputs.get("base_places", outputs["places"]).ravel(),
    )


def _errors(frames: list[np.ndarray], defects: np.ndarray) -> Errors:
    called = np.array([pool(logits) > 0 for logits in frames])
    return Errors(int((called & ~defects).sum()), int((~called & defects).sum()))


def _doubt(ok: int, defect: int, before: Errors, after: Errors | None) -> str | None:
    if after is None or min(ok, defect) < MIN_TO_VALIDATE:
        return f"it takes at least {MIN_TO_VALIDATE} different frames of each label to tell"
    if after.false_alarms > _MOST_FALSE_ALARMS * ok or after.misses > _MOST_MISSES * defect:
        return "it is wrong too often on frames that it did not fit"
    if after.false_alarms + after.misses > before.false_alarms + before.misses:
        return "it does worse than before on frames that it did not fit"
    return None


def _packed(base: ModelFile, head: Head, examples: list[Example], lesson: Lesson) -> ModelFile:
    manifest, outputs = base.manifest, base.manifest["outputs"]
    names = [f"examples/{hashlib.sha256(example.jpeg).hexdigest()[:20]}.jpg" for example in examples]
    stage = {
        "kind": "kernel",
        "kernel": "place_head",
        "inputs": [outputs["features"], outputs["places"]],
        "outputs": ["taught_places"],
        "parameters": _HEAD_MEMBERS,
    }
    changes = {
        "name": f"{manifest['name']}, taught",
        "may_pause": lesson.doubt is None,
        "outputs": outputs | {"places": "taught_places", "base_places": outputs["places"]},
        "results": asdict(lesson),
    }
    taught = {
        "base": {key: manifest.get(key) for key in changes},
        "examples": [{"file": name, "label": example.label} for name, example in zip(names, examples, strict=True)],
    }
    members = base.members | {name: example.jpeg for name, example in zip(names, examples, strict=True)}
    members[_HEAD_MEMBERS["weights"]] = array_bytes(head.weights)
    members[_HEAD_MEMBERS["bias"]] = array_bytes(np.array(head.bias, np.float32))
    return ModelFile(manifest | changes | {"stages": [*manifest["stages"], stage], "taught": taught}, members)
