"""A loaded model: a picture in, a prediction out."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from edgeinfer.backend import accelerated_by
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.runtime import places
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.numpy_ops import OPERATORS
from edgeinfer.runtime.stages import build_stage

OK, DEFECT = "ok", "defect"


@dataclass(frozen=True)
class Prediction:
    label: str
    scores: dict[str, float]
    places: np.ndarray | None = field(default=None, repr=False, compare=False)
    """A defect logit for each place, as rows and columns over the whole picture, if the model gives them."""


class Model:
    def __init__(self, file: ModelFile, *, threads: int = 1, backend: str | None = None) -> None:
        self.file = file
        self.backend = backend or ("onnxruntime" if accelerated_by("onnxruntime") else "numpy")
        manifest = file.manifest
        try:
            self.name = str(manifest["name"])
            self.labels = tuple(map(str, manifest["labels"]))
            self.may_pause = manifest.get("may_pause") is True
            self.thresholds = {name: float(value) for name, value in manifest.get("thresholds", {}).items()}
            self._inputs = [ImageInput(**spec) for spec in manifest["inputs"]]
            self.input_size = max(self._inputs, key=lambda spec: spec.height * spec.width).size_for
            self._roles: dict[str, str] = dict(manifest["outputs"])
            self._stages = [
                (stage["inputs"], stage["outputs"], build_stage(file, stage, self.backend, threads))
                for stage in manifest["stages"]
            ]
            self._check_wiring()
        except EdgeinferError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise EdgeinferError(f"{file.origin} is damaged ({type(error).__name__}: {one_line(error)})") from error

    def _check_wiring(self) -> None:
        written = {spec.name for spec in self._inputs}
        for reads, writes in [*(stage[:2] for stage in self._stages), (self._roles.values(), ())]:
            if missing := set(reads) - written:
                raise ValueError(f"no stage writes {', '.join(sorted(missing))}")
            written.update(writes)
        if not self._roles.keys() & {"places", "logits", "probabilities"} or len(set(self.labels)) < 2:
            raise ValueError("it names no scores or too few labels")
        if "places" in self._roles and self.labels != (OK, DEFECT):
            raise ValueError(f"a detector's labels are {OK} and {DEFECT}")
        if not all(0 < threshold < 1 for threshold in self.thresholds.values()):
            raise ValueError("a threshold is not between 0 and 1")

    def predict(self, rgb: np.ndarray) -> Prediction:
        """Judge one uint8 picture of any size: (height, width, 3) in RGB order, RGBA, or grey."""
        return self.interpret(self.run(self.prepare(rgb)))

    def prepare(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        rgb = _as_rgb(rgb)
        return {spec.name: spec.prepare(rgb) for spec in self._inputs}

    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The model's outputs by role: places, features, logits or probabilities."""
        tensors = dict(inputs)
        try:
            for reads, writes, stage in self._stages:
                tensors.update(zip(writes, stage([tensors[name] for name in reads]), strict=True))
        except Exception as error:
            raise EdgeinferError(f"{self.file.origin} cannot run: {one_line(error)}") from error
        return {role: tensors[name] for role, name in self._roles.items()}

    def interpret(self, outputs: dict[str, np.ndarray]) -> Prediction:
        grid = outputs["places"][0, 0] if "places" in outputs else None
        if grid is not None:
            values = np.array([places.probability(places.pool(grid))])
        elif "logits" in outputs:
            logits = outputs["logits"].ravel().astype(float)
            values = OPERATORS["Sigmoid" if len(logits) == 1 else "Softmax"](logits)
        else:
            values = outputs["probabilities"].ravel()
        if len(values) == 1:  # a single output is the second label's
            values = np.array([1 - values[0], values[0]])
        if len(values) != len(self.labels):
            raise EdgeinferError(f"{self.file.origin} gives {len(values)} scores for {len(self.labels)} labels")
        if not np.isfinite(values).all():
            raise EdgeinferError(f"{self.file.origin} gives scores that are not numbers")
        scores = dict(zip(self.labels, values.tolist(), strict=True))
        return Prediction(max(scores, key=scores.__getitem__), scores, grid)


def _as_rgb(picture: np.ndarray) -> np.ndarray:
    picture = np.asarray(picture)
    shaped = picture[..., None] if picture.ndim == 2 else picture
    if picture.dtype != np.uint8 or shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or not picture.size:
        raise EdgeinferError(
            f"a picture must be a uint8 array of (height, width, 3), not {picture.dtype} {picture.shape}"
        )
    return np.repeat(shaped, 3, 2) if shaped.shape[2] == 1 else shaped[..., :3]
