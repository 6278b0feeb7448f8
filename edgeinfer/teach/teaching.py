"""Teaches a detector its owner's printer, and checks the result on frames that it did not fit."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import DEFECT, Model
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile, array_bytes
from edgeinfer.runtime.patches import UNSEEN_LOGIT
from edgeinfer.runtime.score_map import pool
from edgeinfer.sources.images import decode, encode_jpeg
from edgeinfer.teach.head import Head, Places, fit_head

MAX_EXAMPLES = 400
MIN_TO_VALIDATE = 8  # different frames of each label
_EXAMPLE_SIDE = 640
ANCHORS = "anchors.npy"  # rows of features, then the base model's logit, then 1 if the place is faulty
SECOND_ANCHORS = f"{SECOND_LOOK}/{ANCHORS}"
_FOLDS = 4
_PASSES = 2  # more than a watch takes at once, since its blocks move from look to look
_MOST_FALSE_ALARMS, _MOST_MISSES = 0.1, 0.5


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
        manifest["stages"] = [stage for stage in manifest["stages"] if stage.get("kernel") != "place_head"]
    members = {name: data for name, data in file.members.items() if not name.startswith(("examples/", "head/"))}
    return ModelFile(manifest, members, file.origin)


def teach(
    model: Model, examples: list[Example], progress: Callable[[float], object] = lambda share: None
) -> tuple[ModelFile, Lesson]:
    """A taught model's own examples come first. A frame given twice counts once, with its latest label."""
    if ANCHORS not in model.file.members:
        raise EdgeinferError(f"{model.file.origin} cannot be taught: it is not a detector that scores by place")
    examples = list({example.jpeg: example for example in examples_in(model.file) + examples}.values())
    if not 0 < len(examples) <= MAX_EXAMPLES:
        raise EdgeinferError(f"there are {len(examples)} examples: teaching takes 1 to {MAX_EXAMPLES}")
    defects = np.array([example.label == DEFECT for example in examples])
    looks = [_Look(model, ANCHORS), *([_Look(model.second_look, SECOND_ANCHORS)] if model.second_look else [])]
    first, ranker = looks[0], None
    steps = len(examples) * len(looks)
    for done, example in enumerate(examples):
        progress(done / steps)
        first.add(example)
    if model.second_look and model.second_look.patches and defects.any():
        # The second look can learn, and later find, a new kind of failure only where it is sent to look.
        ranker = first.fit(np.ones_like(defects), defects)
    for second in looks[1:]:
        for done, (example, frame, grid) in enumerate(zip(examples, first.frames, first.grids, strict=True)):
            progress((len(examples) + done) / steps)
            second.add(example, np.maximum(frame.logits, ranker.correct(frame) if ranker else -np.inf).reshape(grid))

    def fit(chosen: np.ndarray) -> list[Head]:
        # Failures are left to the stronger features: weak ones would learn a shape or a colour from them.
        return [look.fit(chosen if look is looks[-1] else chosen & ~defects, defects) for look in looks]

    def is_called(frame: int, heads: list[Head]) -> bool:
        return any(pool(head.correct(look.frames[frame])) > 0 for look, head in zip(looks, heads, strict=True))

    # Neighbouring frames are near copies, so runs of them are left out together.
    fold = np.zeros(len(examples), int)
    for label in (defects, ~defects):
        fold[label] = np.arange(label.sum()) * _FOLDS // max(1, label.sum())
    after = None
    if len(set(fold)) > 1:
        heads = {part: fit(fold != part) for part in set(fold)}
        after = _errors([is_called(frame, heads[part]) for frame, part in enumerate(fold)], defects)
    before = _errors(np.any([[pool(frame.logits) > 0 for frame in look.frames] for look in looks], 0), defects)
    ok, defect = int((~defects).sum()), int(defects.sum())
    lesson = Lesson(ok, defect, before, after, _doubt(ok, defect, before, after))
    return _packed(untaught(model.file), fit(np.ones_like(defects)), ranker, examples, lesson), lesson


class _Look:
    """The examples, as one of the model's looks sees them."""

    def __init__(self, model: Model, anchors: str) -> None:
        self._model, table = model, model.file.array(anchors).astype(np.float32)
        self._anchors, self._faulty_anchors = Places(table[:, :-2], table[:, -2]), table[:, -1] > 0
        self.frames: list[Places] = []
        self.grids: list[tuple[int, ...]] = []

    def add(self, example: Example, ranking: np.ndarray | None = None) -> None:
        """A second look is given the first one's `ranking`."""
        model, rgb = self._model, decode(example.jpeg, self._model.input.size_for)
        outputs = model.run(model.prepare(rgb)) if ranking is None else model.look_after(rgb, ranking, _PASSES)
        features = outputs["features"][0].reshape(len(outputs["features"][0]), -1).T
        logits = outputs.get("base_places", outputs["places"])[0, 0]
        seen = logits[logits > UNSEEN_LOGIT] if model.patches else logits.ravel()
        self.frames.append(Places(features.astype(np.float16), seen))
        self.grids.append(logits.shape)

    def fit(self, chosen: np.ndarray, defects: np.ndarray) -> Head:
        if not chosen.any():
            return Head(np.zeros(self._anchors.features.shape[1], np.float32), 0)
        frames = [self.frames[index] for index in np.flatnonzero(chosen)]
        return fit_head(frames, defects[chosen], self._anchors, self._faulty_anchors)


def _errors(calls: Sequence[bool], defects: np.ndarray) -> Errors:
    called = np.array(calls)
    return Errors(int((called & ~defects).sum()), int((~called & defects).sum()))


def _doubt(ok: int, defect: int, before: Errors, after: Errors | None) -> str | None:
    if after is None or min(ok, defect) < MIN_TO_VALIDATE:
        return f"it takes at least {MIN_TO_VALIDATE} different frames of each label to tell"
    if after.false_alarms > _MOST_FALSE_ALARMS * ok or after.misses > _MOST_MISSES * defect:
        return "it is wrong too often on frames that it did not fit"
    if after.false_alarms + after.misses > before.false_alarms + before.misses:
        return "it does worse than before on frames that it did not fit"
    return None


def _packed(
    base: ModelFile, heads: list[Head], ranker: Head | None, examples: list[Example], lesson: Lesson
) -> ModelFile:
    manifest = base.manifest
    names = [f"examples/{hashlib.sha256(example.jpeg).hexdigest()[:20]}.jpg" for example in examples]
    members = base.members | {name: example.jpeg for name, example in zip(names, examples, strict=True)}

    def with_head(look: dict[str, Any], head: Head, folder: str, role: str = "places") -> dict[str, Any]:
        outputs, parameters = look["outputs"], {"weights": f"{folder}weights.npy", "bias": f"{folder}bias.npy"}
        members[parameters["weights"]] = array_bytes(head.weights)
        members[parameters["bias"]] = array_bytes(np.array(head.bias, np.float32))
        stage = {
            "kind": "kernel",
            "kernel": "place_head",
            "inputs": [outputs["features"], base_places := outputs.get("base_places", outputs["places"])],
            "outputs": [f"taught_{role}"],
            "parameters": parameters,
        }
        roles = {role: f"taught_{role}", "base_places": base_places}
        return {"stages": [*look["stages"], stage], "outputs": outputs | roles}

    changes = {"name": f"{manifest['name']}, taught", "may_pause": lesson.doubt is None, "results": asdict(lesson)}
    changes |= with_head(manifest, heads[0], "head/")
    if ranker:
        changes |= with_head(changes, ranker, "head/ranking/", "ranking")
    if second := manifest.get(SECOND_LOOK):
        changes[SECOND_LOOK] = second | with_head(second, heads[1], f"head/{SECOND_LOOK}/")
    taught = {
        "base": {key: manifest.get(key) for key in changes if key != "stages"},
        "examples": [{"file": name, "label": example.label} for name, example in zip(names, examples, strict=True)],
    }
    return ModelFile(manifest | changes | {"taught": taught}, members)
