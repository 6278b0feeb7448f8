"""A loaded model: a picture in, a prediction out."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeinfer.backend import chosen
from edgeinfer.errors import EdgeinferError, one_line, require_range
from edgeinfer.runtime import fields, score_map, segmenting, slides
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.likeness import Likeness
from edgeinfer.runtime.modelfile import SECOND_LOOK, ModelFile
from edgeinfer.runtime.novelty import Novelty
from edgeinfer.runtime.numpy_ops import OPERATORS
from edgeinfer.runtime.patches import NEIGHBOURS, PIXELS, POSITIONS, Patches, on_grid
from edgeinfer.runtime.prediction import REVIEW_BELOW, Decision, Prediction
from edgeinfer.runtime.scale import Scale, as_it_is, resized
from edgeinfer.runtime.sharpness import Sharpness
from edgeinfer.runtime.stages import build_stage
from edgeinfer.runtime.volumes import Volumes
from edgeinfer.sources.specimens import arrays, files, stacks
from edgeinfer.sources.specimens.channels import Asked, Channels
from edgeinfer.sources.specimens.depth import Depth
from edgeinfer.sources.specimens.specimen import Slide, Specimen

OK, DEFECT = "ok", "defect"
Picture = np.ndarray | str | os.PathLike[str]
WHOLE, FIXED = "whole", "fixed"
_SAME_SCALE = 1.05
_MICROSCOPIC, _MANY_PATCHES = 2.0, 4  # microns a pixel; times the input's side


class Model:
    def __init__(self, file: ModelFile, *, threads: int = 1, backend: str | None = None) -> None:
        self.file = file
        self.backend = backend or chosen()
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
            self.is_for_prints = set(self.labels) == {OK, DEFECT} and manifest.get("use") != "lab"
            review_below = self.thresholds.get("review", 0 if self.is_for_prints else REVIEW_BELOW)
            self.decision = Decision(self.labels, review_below, self.thresholds.get("positive"))
            self.likeness = Likeness(
                Novelty(**manifest["novelty"]) if "novelty" in manifest else None,
                Sharpness(**manifest["sharpness"]) if "sharpness" in manifest else None,
            )
            self._inputs = [ImageInput(**spec) for spec in manifest["inputs"]]
            self.input = max(self._inputs, key=lambda spec: spec.height * spec.width)
            self._roles: dict[str, str] = dict(manifest["outputs"])
            self.segments = "pixel_logits" in self._roles
            self.window: str | None = manifest.get("window")
            """A segmenter that takes only its input's size sees the WHOLE picture so, or FIXED tiles of it."""
            self.scale = Scale(**manifest.get("scale", {}))
            self.volumes = Volumes(**manifest["volumes"]) if "volumes" in manifest else None
            self.tiles = fields.Tiles(**manifest["tiles"]) if "tiles" in manifest else None
            self.bit_depth: int | None = manifest.get("bit_depth")
            self.channels = Channels.parse(manifest.get("channels"))
            self.patches: Patches | None = None
            """For a second look that sees only chosen patches."""
            if sparse := manifest.get("patches"):
                self.patches = Patches(self.input, sparse["block"], sparse["blocks"], file.array(sparse["positions"]))
            self._stages = [
                (stage["inputs"], stage["outputs"], build_stage(file, stage, self.backend, threads))
                for stage in manifest["stages"]
            ]
            self._check_wiring()
            self.second_look: Model | None = None
            """A slower and stronger detector in the same file."""
            if SECOND_LOOK in manifest:
                inner = {"name": self.name, "labels": self.labels} | manifest[SECOND_LOOK]
                if SECOND_LOOK in inner or self.patches or "places" not in self._roles.keys() & inner["outputs"].keys():
                    raise ValueError("it takes two looks, each with a score map")
                self.second_look = Model(ModelFile(inner, file.members, file.origin), threads=threads, backend=backend)
            self.input_size = (self.second_look or self).input.size_for if self.is_for_prints else as_it_is
            """How large a picture must be decoded for `predict`."""
        except EdgeinferError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            raise EdgeinferError(f"{file.origin} is damaged ({type(error).__name__}: {one_line(error)})") from error

    def _check_wiring(self) -> None:
        written = {PIXELS, POSITIONS, NEIGHBOURS} if self.patches else {spec.name for spec in self._inputs}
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
        if self.tiles and (len(self.labels) > 254 or self.tiles.stride > min(self.input.height, self.input.width)):
            raise ValueError("tiles need at most 254 labels, and a stride within the input")
        if self.segments and (len(self.labels) > 255 or not self.input.step or self.window not in (None, WHOLE, FIXED)):
            raise ValueError("a segmenter needs a step, a known window, and at most 255 labels")

    def predict(
        self,
        rgb: Picture,
        *,
        microns_per_pixel: float | None = None,
        bit_depth: int | None = None,
        channels: Asked = None,
    ) -> Prediction:
        """Judge one picture of any size: a file, or uint8 or uint16 (height, width, 3) in RGB order, RGBA, or grey.

        `microns_per_pixel` brings it to the scale of a model that works in tiles. `bit_depth` is how many of 16 bits
        are in use. `channels` are those to see as red, green and blue, by name or by number from 1.
        """
        with closing(self._predictions(rgb, microns_per_pixel, bit_depth, channels)) as each:
            found = next(each)
        if found.page is not None:
            raise EdgeinferError(f"{rgb} holds several pictures: give it to predict_batch")
        return found

    def predict_batch(
        self,
        pictures: Iterable[Picture],
        *,
        microns_per_pixel: float | None = None,
        bit_depth: int | None = None,
        channels: Asked = None,
    ) -> list[Prediction]:
        """In order, with one prediction for each page of a file that has several."""
        listed = [pictures] if isinstance(pictures, str | os.PathLike) else pictures
        if isinstance(listed, np.ndarray) and listed.ndim == 3 and listed.shape[2] <= 4:
            raise EdgeinferError(f"an array of {listed.shape} is one picture: give it to predict, or put it in a list")
        return [found for one in listed for found in self._predictions(one, microns_per_pixel, bit_depth, channels)]

    def _predictions(
        self, picture: Picture, microns: float | None, bit_depth: int | None, asked: Asked
    ) -> Generator[Prediction, None, None]:
        self.check_scale(microns)
        if bit_depth is not None and not (isinstance(bit_depth, int) and 8 <= bit_depth <= 16):
            raise EdgeinferError(f"the bit depth is {bit_depth!r}: give a whole number from 8 to 16")
        channels = self.channels_for(asked)
        if not isinstance(picture, str | os.PathLike):
            if not self.is_for_prints:
                is_mixed = asked is None and (rgb := np.asarray(picture)).dtype == np.uint8 and rgb.shape[2:] == (3,)
                picture = arrays.in_eight_bits(
                    picture, Depth(bit_depth, self.bit_depth), None if is_mixed else channels
                )
            yield replace(self._of_pixels(picture, microns), microns_per_pixel=microns)
            return
        try:
            for specimen in self.specimens(Path(picture).expanduser(), bit_depth, channels):
                yield replace(self.examine(specimen, microns), source=os.fspath(picture))
        except EdgeinferError as error:
            raise EdgeinferError(f"{picture}: {error}") from error

    def channels_for(self, asked: Asked) -> Channels | None:
        """Those that it was trained on, unless others are asked for."""
        if asked is not None and (self.is_for_prints or self.volumes):
            raise EdgeinferError(f"{self.name} does not take a microscope's pictures, so it cannot use channels")
        return Channels.parse(asked) or self.channels

    def specimens(self, path: Path, bit_depth: int | None, channels: Channels | None = None) -> Iterator[Specimen]:
        depth = Depth(bit_depth, self.bit_depth)
        if self.volumes is not None:
            yield Specimen(self.volumes.as_picture(stacks.read_volumes(path, depth)))
        else:
            yield from files.specimens_in(path, depth, channels, self.input_size if self.is_for_prints else None)

    def examine(
        self, specimen: Specimen, given: float | None, progress: slides.Progress = lambda share: None
    ) -> Prediction:
        """The scale that is given comes before the file's own."""
        microns = given or (specimen.microns_per_pixel if self.scale.microns_per_pixel else None)
        if isinstance(slide := specimen.picture, np.ndarray):
            found = self._of_pixels(slide, microns)
        else:
            found = self._of_slide(specimen, slide, microns, progress)
        stated = specimen.pixel_size[1] if specimen.pixel_size else None
        if given and stated and max(given, stated) > _SAME_SCALE * min(given, stated):
            found = found.doubted(
                f"it was judged at the given {given:g} microns a pixel, but its file says {stated:.4g}"
            )
        if stated and stated < _MICROSCOPIC and self._shrinks_to_one_patch(specimen.size):
            found = found.doubted("the whole field was shrunk to one patch, since the model does not work in tiles")
        return replace(found, page=specimen.page, microns_per_pixel=microns)

    def _shrinks_to_one_patch(self, size: tuple[int, ...]) -> bool:
        """Our own models have a record of their training images, which tells a wrong magnification."""
        is_whole = not (self.tiles or self.is_for_prints) and (not self.segments or self.window == WHOLE)
        return is_whole and not self.likeness.novelty and max(size) > _MANY_PATCHES * self.input.width

    def _of_slide(
        self, specimen: Specimen, slide: Slide, microns: float | None, progress: slides.Progress
    ) -> Prediction:
        if self.tiles or self.window == FIXED:
            factor = self.scale.factor_for(size := slide.sizes[0], microns)
            if self.tiles:
                fields.is_one_patch(tuple(round(side * factor) for side in size), self.input, scale_is_stated=True)
            found = slides.examine(slide, factor, microns, self._scan, progress)
            if not self.scale.microns_per_pixel:
                return found.doubted("the model states no scale, so the slide's own pixels were used")
            return found if microns else found.doubted("the slide does not state its scale: give --microns-per-pixel")
        if "wrapped" in self.file.manifest.get("provenance", {}):
            raise EdgeinferError(
                f"it is a whole slide, and {self.name} would see it as one patch: "
                "wrap the model again with --tiles and --microns-per-pixel"
            )
        found = self._of_pixels(specimen.pixels, microns)
        return found if self.segments else found.doubted("it is a whole slide, and was judged as one picture")

    def _of_pixels(self, rgb: np.ndarray, microns: float | None) -> Prediction:
        rgb = self.volumes.checked(rgb) if self.volumes else _as_rgb(rgb)
        if self.tiles:
            field = self.scale.applied(rgb, microns)
            if not fields.is_one_patch(field.shape, self.input, scale_is_stated=microns is not None):
                (scan := self._scan(field.shape)).judge(field, slice(None), slice(None), fields.glass_of(field))
                return scan.result(rgb.shape, microns)
        if self.segments:
            size = self.input.height, self.input.width
            scaled = resized(rgb, size) if self.window == WHOLE else self.scale.applied(rgb, microns)
            mask = segmenting.mask_of(scaled, self.input, self.pixel_logits, is_fixed=bool(self.window))
            found = segmenting.summary(mask, rgb.shape[:2], self.labels, microns)
        else:
            found = self._of_both_looks(rgb, self.second_look) if self.second_look else self.of_whole(rgb)
        return self.likeness.checked(found, *self.likeness.measured(rgb))

    def _scan(self, size: tuple[int, ...]) -> fields.Scan:
        if self.tiles is None:
            return fields.PixelScan(size, self.input, self.likeness, self.labels, self.pixel_logits)
        return fields.TileScan(size, self.input, self.tiles, self.likeness, self.decision, self.of_whole)

    def _of_both_looks(self, rgb: np.ndarray, second_look: Model) -> Prediction:
        first = self.run(self.prepare(rgb))
        second = second_look.look_after(rgb, ranking_in(first))
        second_look.interpret(second)  # refuses scores that are not numbers
        return self.interpret({"places": score_map.merged(first["places"][0, 0], second["places"][0, 0])[None, None]})

    def look_after(self, rgb: np.ndarray, ranking: np.ndarray, passes: int = 1) -> dict[str, np.ndarray]:
        """A second look's outputs for a picture on its own, which has only the first look's `ranking` to go by."""
        if self.patches is None:
            return self.run(self.prepare(rgb))
        interest = score_map.stretched(ranking, self.patches.grid_for(*rgb.shape[:2]))
        taken = np.zeros(interest.shape, bool)
        return self.look_at(rgb, [self.patches.chosen(interest, taken) for _ in range(passes)])

    def look_at(self, rgb: np.ndarray, passes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Runs once for each list of cells. Score maps cover the picture, and `features` only the places seen."""
        assert self.patches
        runs, cells = [self.run(self.patches.inputs(rgb, one)) for one in passes], np.concatenate(passes)
        return on_grid(runs, cells, self.patches.grid_for(*rgb.shape[:2]))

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
        if not self.is_for_prints and abs(values.sum() - 1) > 0.05:
            found = found.doubted("its scores do not add up to 1, so several labels may hold: wrap it with --only")
        if "class_maps" in outputs:  # of two labels the second's, as for tiles, and otherwise that of the label given
            maps, own = outputs["class_maps"][0], self.labels.index(found.label) if len(self.labels) > 2 else 1
            if maps.ndim != 3 or len(maps) != len(self.labels):
                raise EdgeinferError(f"{self.file.origin} does not give a map for each label")
            grid = maps[own] - np.delete(maps, own, 0).max(0)
        return found if grid is None else replace(found, places=grid)


def ranking_in(outputs: dict[str, np.ndarray]) -> np.ndarray:
    """Where a look's outputs advise looking: teaching can add places to that, but not take any away."""
    return np.max([outputs[role][0, 0] for role in outputs.keys() & {"places", "base_places", "ranking"}], 0)


def _as_rgb(picture: np.ndarray) -> np.ndarray:
    picture = np.asarray(picture)
    shaped = picture[..., None] if picture.ndim == 2 else picture
    if picture.dtype != np.uint8 or shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or not picture.size:
        raise EdgeinferError(
            f"a picture must be a uint8 array of (height, width, 3), not {picture.dtype} {picture.shape}"
        )
    return np.repeat(shaped, 3, 2) if shaped.shape[2] == 1 else shaped[..., :3]
