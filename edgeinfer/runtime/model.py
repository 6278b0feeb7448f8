"""A loaded model: a picture in, a prediction out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from edgeinfer.backend import accelerated_by
from edgeinfer.errors import EdgeinferError, one_line, require_range
from edgeinfer.runtime import fields, score_map, segmenting
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
from edgeinfer.runtime.numpy_ops import OPERATORS
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.runtime.scale import Scale, as_it_is
from edgeinfer.runtime.stages import build_stage
from edgeinfer.runtime.volumes import Volumes

OK, DEFECT = "ok", "defect"


class Model:
    def __init__(self, file: ModelFile, *, threads: int = 1, backend: str | None = None) -> None:
        self.file = file
        self.backend = backend or ("onnxruntime" if accelerated_by("onnxruntime") else "numpy")
        self.turn: Callable[[], AbstractContextManager[object]] = nullcontext
        """Held round each run of the network, where watches share the processor."""
        manifest = file.manifest
        if "job" in manifest:
            raise EdgeinferError(f"{file.origin} is a learned job, not a model: give it as --job")
        try:
            self.name = str(manifest["name"])
            self.labels = tuple(map(str, manifest["labels"]))
            self.may_pause = manifest.get("may_pause") is True
            self.thresholds = {name: float(value) for name, value in manifest.get("thresholds", {}).items()}
            self._inputs = [ImageInput(**spec) for spec in manifest["inputs"]]
            self.input = max(self._inputs, key=lambda spec: spec.height * spec.width)
            self._roles: dict[str, str] = dict(manifest["outputs"])
            self.segments = "pixel_logits" in self._roles
            self.is_for_prints = set(self.labels) == {OK, DEFECT} and manifest.get("use") != "lab"
            self.scale = Scale(**manifest.get("scale", {}))
            self.volumes = Volumes(**manifest["volumes"]) if "volumes" in manifest else None
            self.tiles = fields.Tiles(**manifest["tiles"]) if "tiles" in manifest else None
            self.bit_depth: int | None = manifest.get("bit_depth")
            self._stages = [
                (stage["inputs"], stage["outputs"], build_stage(file, stage, self.backend, threads))
                for stage in manifest["stages"]
            ]
            self._check_wiring()
            self.second_look: Model | None = None
            """A slower and stronger detector in the same file."""
            if SECOND_LOOK in manifest:
                inner = {"name": self.name, "labels": self.labels} | manifest[SECOND_LOOK]
                if SECOND_LOOK in inner or "places" not in self._roles.keys() & inner["outputs"].keys():
                    raise ValueError("it takes two looks, each with a score map")
                self.second_look = Model(ModelFile(inner, file.members, file.origin), threads=threads, backend=backend)
            self.input_size = (self.second_look or self).input.size_for if self.is_for_prints else as_it_is
            """How large a picture must be decoded for `predict`."""
        except EdgeinferError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise EdgeinferError(f"{file.origin} is damaged ({type(error).__name__}: {one_line(error)})") from error

    @property
    def both_thresholds(self) -> tuple[dict[str, float], dict[str, float] | None]:
        return self.thresholds, self.second_look.thresholds if self.second_look else None

    def _check_wiring(self) -> None:
        written = {spec.name for spec in self._inputs}
        for reads, writes in [*(stage[:2] for stage in self._stages), (self._roles.values(), ())]:
            if missing := set(reads) - written:
                raise ValueError(f"no stage writes {', '.join(sorted(missing))}")
            written.update(writes)
        if not self._roles.keys() & {"places", "logits", "probabilities", "pixel_logits"} or len(set(self.labels)) < 2:
            raise ValueError("it names no scores or too few labels")
        if "places" in self._roles and self.labels != (OK, DEFECT):
            raise ValueError(f"a detector's labels are {OK} and {DEFECT}")
        if not all(0 < threshold < 1 for threshold in self.thresholds.values()):
            raise ValueError("a threshold is not between 0 and 1")
        if self.bit_depth not in (None, *range(8, 17)) or len(self.labels) != len(set(self.labels)):
            raise ValueError("its bit depth is not 8 to 16, or a label is repeated")
        if self.tiles and (len(self.labels) != 2 or self.tiles.stride > min(self.input.height, self.input.width)):
            raise ValueError("tiles need two labels, and a stride within the input")
        if self.segments and (len(self.labels) > 255 or not self.input.step):
            raise ValueError("a segmenter needs a step, and at most 255 labels")

    def predict(self, rgb: np.ndarray, *, microns_per_pixel: float | None = None) -> Prediction:
        """Judge one uint8 picture of any size: (height, width, 3) in RGB order, RGBA, or grey.

        `microns_per_pixel` brings it to the scale of a model that works in tiles.
        """
        self.check_scale(microns_per_pixel)
        if self.segments:
            pixels = self.volumes.checked(rgb) if self.volumes else _as_rgb(rgb)
            mask = segmenting.mask_of(self.scale.applied(pixels, microns_per_pixel), self.input, self.pixel_logits)
            return segmenting.summary(mask, pixels.shape[:2], self.labels, microns_per_pixel)
        if self.tiles:
            field = self.scale.applied(_as_rgb(rgb), microns_per_pixel)
            if not fields.is_one_patch(field, self.input, scale_is_stated=microns_per_pixel is not None):
                return self.tiles.examine(field, self.input, self.labels, self._whole, self.thresholds.get("review", 0))
        return self.together(self._whole(rgb), self.second_look.predict(rgb).places if self.second_look else None)

    def together(self, first: Prediction, second_map: np.ndarray | None) -> Prediction:
        if first.places is None or second_map is None:
            return first
        return self.interpret({"places": score_map.merged(first.places, second_map)[None, None]})

    def check_scale(self, microns_per_pixel: float | None) -> None:
        if microns_per_pixel is not None:
            require_range("microns per pixel", microns_per_pixel, 0.001, 10_000)
            if self.scale.microns_per_pixel is None:
                raise EdgeinferError(f"{self.name} states no scale of its own, so it cannot use microns per pixel")

    def _whole(self, rgb: np.ndarray) -> Prediction:
        return self.interpret(self.run(self.prepare(rgb)))

    def pixel_logits(self, tile: np.ndarray) -> np.ndarray:
        """(classes, height, width), for a tile whose sides are whole steps."""
        logits = self.run({self.input.name: self.input.at_size(tile, (len(tile), tile.shape[1]))})["pixel_logits"]
        if logits.shape != (1, len(self.labels), *tile.shape[:2]):
            raise EdgeinferError(f"{self.file.origin} does not give a score for each label and pixel")
        return logits[0]

    def prepare(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        rgb = _as_rgb(rgb)
        return {spec.name: spec.prepare(rgb) for spec in self._inputs}

    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The first look's outputs by role: places, features, logits, probabilities or pixel_logits."""
        tensors = dict(inputs)
        try:
            with self.turn():
                for reads, writes, stage in self._stages:
                    tensors.update(zip(writes, stage([tensors[name] for name in reads]), strict=True))
        except Exception as error:
            raise EdgeinferError(f"{self.file.origin} cannot run: {one_line(error)}") from error
        return {role: tensors[name] for role, name in self._roles.items()}

    def interpret(self, outputs: dict[str, np.ndarray]) -> Prediction:
        grid = outputs["places"][0, 0] if "places" in outputs else None
        if grid is not None:
            values = np.array([score_map.probability(score_map.pool(grid))])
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
        label = max(scores, key=scores.__getitem__)
        return Prediction(label, scores, grid, review=scores[label] < self.thresholds.get("review", 0))


def _as_rgb(picture: np.ndarray) -> np.ndarray:
    picture = np.asarray(picture)
    shaped = picture[..., None] if picture.ndim == 2 else picture
    if picture.dtype != np.uint8 or shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or not picture.size:
        raise EdgeinferError(
            f"a picture must be a uint8 array of (height, width, 3), not {picture.dtype} {picture.shape}"
        )
    return np.repeat(shaped, 3, 2) if shaped.shape[2] == 1 else shaped[..., :3]
