"""A loaded model: a picture in, a prediction out."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeinfer.backend import accelerated_by
from edgeinfer.errors import EdgeinferError, one_line, require_range
from edgeinfer.runtime import fields, score_map, segmenting, slides
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
from edgeinfer.runtime.novelty import UNLIKE, Novelty
from edgeinfer.runtime.numpy_ops import OPERATORS
from edgeinfer.runtime.prediction import Decision, Prediction
from edgeinfer.runtime.scale import Scale, as_it_is
from edgeinfer.runtime.stages import build_stage
from edgeinfer.runtime.volumes import Volumes
from edgeinfer.sources.specimens import files, stacks
from edgeinfer.sources.specimens.depth import Depth
from edgeinfer.sources.specimens.specimen import Specimen

OK, DEFECT = "ok", "defect"
Picture = np.ndarray | str | os.PathLike[str]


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
            self.decision = Decision(self.labels, self.thresholds.get("review", 0), self.thresholds.get("positive"))
            self.novelty = Novelty(**manifest["novelty"]) if "novelty" in manifest else None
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
        if "positive" in self.thresholds and len(self.labels) != 2:
            raise ValueError("a threshold for the positive label needs two labels")
        if self.bit_depth not in (None, *range(8, 17)) or len(self.labels) != len(set(self.labels)):
            raise ValueError("its bit depth is not 8 to 16, or a label is repeated")
        if self.tiles and (len(self.labels) != 2 or self.tiles.stride > min(self.input.height, self.input.width)):
            raise ValueError("tiles need two labels, and a stride within the input")
        if self.segments and (len(self.labels) > 255 or not self.input.step):
            raise ValueError("a segmenter needs a step, and at most 255 labels")

    def predict(
        self, rgb: Picture, *, microns_per_pixel: float | None = None, bit_depth: int | None = None
    ) -> Prediction:
        """Judge one picture of any size: a file, or uint8 (height, width, 3) in RGB order, RGBA, or grey.

        `microns_per_pixel` brings it to the scale of a model that works in tiles. `bit_depth` is for files.
        """
        found = next(self._predictions(rgb, microns_per_pixel, bit_depth))
        if found.page is not None:
            raise EdgeinferError(f"{rgb} holds several pictures: give it to predict_batch")
        return found

    def predict_batch(
        self, pictures: Iterable[Picture], *, microns_per_pixel: float | None = None, bit_depth: int | None = None
    ) -> list[Prediction]:
        """In order, with one prediction for each page of a file that has several."""
        listed = [pictures] if isinstance(pictures, str | os.PathLike) else pictures
        if isinstance(listed, np.ndarray) and listed.ndim == 3 and listed.shape[2] <= 4:
            raise EdgeinferError(f"an array of {listed.shape} is one picture: give it to predict, or put it in a list")
        return [found for one in listed for found in self._predictions(one, microns_per_pixel, bit_depth)]

    def _predictions(self, picture: Picture, microns: float | None, bit_depth: int | None) -> Iterator[Prediction]:
        self.check_scale(microns)
        if bit_depth is not None and not (isinstance(bit_depth, int) and 8 <= bit_depth <= 16):
            raise EdgeinferError(f"the bit depth is {bit_depth!r}: give a whole number from 8 to 16")
        if not isinstance(picture, str | os.PathLike):
            yield self._of_pixels(picture, microns)
            return
        try:
            for specimen in self.specimens(Path(picture).expanduser(), bit_depth):
                yield replace(self.examine(specimen, microns), source=os.fspath(picture))
        except EdgeinferError as error:
            raise EdgeinferError(f"{picture}: {error}") from error

    def specimens(self, path: Path, bit_depth: int | None) -> Iterator[Specimen]:
        depth = Depth(bit_depth, self.bit_depth)
        if self.volumes is not None:
            yield Specimen(self.volumes.as_picture(stacks.read_volumes(path, depth)))
        else:
            yield from files.specimens_in(path, depth, self.input_size if self.is_for_prints else None)

    def examine(
        self, specimen: Specimen, microns: float | None, progress: slides.Progress = lambda share: None
    ) -> Prediction:
        """The scale that is given comes before the file's own."""
        microns = microns or (specimen.microns_per_pixel if self.scale.microns_per_pixel else None)
        if self.tiles and not isinstance(slide := specimen.picture, np.ndarray):
            factor = self.scale.factor_for(slide.sizes[0], microns)
            fields.is_one_patch(
                tuple(round(side * factor) for side in slide.sizes[0]), self.input, scale_is_stated=True
            )
            found = slides.examine(slide, factor, self._scan, progress)
            if not microns and self.scale.microns_per_pixel:
                found = found.doubted("the slide does not state its scale: give it with --microns-per-pixel")
        else:
            found = self._of_pixels(specimen.pixels, microns)
        return replace(found, page=specimen.page)

    def _of_pixels(self, rgb: np.ndarray, microns: float | None) -> Prediction:
        rgb = self.volumes.checked(rgb) if self.volumes else _as_rgb(rgb)
        if self.tiles:
            field = self.scale.applied(rgb, microns)
            if not fields.is_one_patch(field.shape, self.input, scale_is_stated=microns is not None):
                (scan := self._scan(field.shape)).judge(field, slice(None), slice(None), fields.glass_of(field))
                return scan.result()
        if self.segments:
            mask = segmenting.mask_of(self.scale.applied(rgb, microns), self.input, self.pixel_logits)
            found = segmenting.summary(mask, rgb.shape[:2], self.labels, microns)
        else:
            found = self.together(
                self.of_whole(rgb), self.second_look.predict(rgb).places if self.second_look else None
            )
        return found.doubted(UNLIKE) if self.novelty and self.novelty.distance(rgb) > 1 else found

    def _scan(self, size: tuple[int, ...]) -> fields.Scan:
        assert self.tiles is not None
        return fields.Scan(size, self.input, self.tiles, self.decision, self.of_whole, self.novelty)

    def together(self, first: Prediction, second_map: np.ndarray | None) -> Prediction:
        if first.places is None or second_map is None:
            return first
        return self.interpret({"places": score_map.merged(first.places, second_map)[None, None]})

    def check_scale(self, microns_per_pixel: float | None) -> None:
        if microns_per_pixel is not None:
            require_range("microns per pixel", microns_per_pixel, 0.001, 10_000)
            if self.scale.microns_per_pixel is None:
                raise EdgeinferError(f"{self.name} states no scale of its own, so it cannot use microns per pixel")

    def of_whole(self, rgb: np.ndarray) -> Prediction:
        outputs = self.run(self.prepare(rgb))
        if self.file.manifest.get("mirrored") is True:
            other = self.run(self.prepare(rgb[:, ::-1]))
            outputs = {
                role: (one + other[role][..., :: -1 if one.ndim == 4 else 1]) / 2 for role, one in outputs.items()
            }
        return self.interpret(outputs)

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
        found = self.decision.of(values.tolist())
        if "class_maps" in outputs:  # of two labels the second's, as for tiles, and otherwise that of the label given
            maps, own = outputs["class_maps"][0], self.labels.index(found.label) if len(self.labels) > 2 else 1
            if maps.ndim != 3 or len(maps) != len(self.labels):
                raise EdgeinferError(f"{self.file.origin} does not give a map for each label")
            grid = maps[own] - np.delete(maps, own, 0).max(0)
        return found if grid is None else replace(found, places=grid)


def _as_rgb(picture: np.ndarray) -> np.ndarray:
    picture = np.asarray(picture)
    shaped = picture[..., None] if picture.ndim == 2 else picture
    if picture.dtype != np.uint8 or shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or not picture.size:
        raise EdgeinferError(
            f"a picture must be a uint8 array of (height, width, 3), not {picture.dtype} {picture.shape}"
        )
    return np.repeat(shaped, 3, 2) if shaped.shape[2] == 1 else shaped[..., :3]
