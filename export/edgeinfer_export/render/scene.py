"""One print from start to end, decided by its seed, with a fault whose place and onset are known."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer_export.render import faults, machine, parts, paste
from edgeinfer_export.render.beads import Beads, Lighting, Pinhole, draw_beads, draw_shadow
from edgeinfer_export.render.optics import through_webcam

FAULTS = {
    "filament": ("spaghetti", "detached", "blob", "layer_shift", "clump", "loops"),
    "paste": ("slump", "gap", "smear", "spaghetti"),
}
_SUPERSAMPLING = 2


@dataclass
class Rendered:
    rgb: np.ndarray
    faults: np.ndarray  # uint8: the share of each pixel, out of 255, that shows the fault


class Print:
    """Time runs from 0 to 1. The fault begins at `onset` and is fully grown `growth` later."""

    def __init__(
        self,
        seed: int,
        material: str = "filament",
        fault: str | None = None,
        *,
        onset: float = 0.5,
        growth: float = 0.25,
        size: tuple[int, int] = (320, 240),
        backdrop: np.ndarray | None = None,
        lookalikes: bool = True,
        strand: float | None = None,
        stringy: bool = False,
        from_the_edge: bool = False,
    ) -> None:
        """`backdrop` is a photograph to print in front of. `lookalikes` adds lattices, supports, cables and clips.

        `from_the_edge` puts the camera just above a bright bed.
        """
        if fault is not None and fault not in FAULTS[material]:
            raise EdgeinferError(f"{material} has no fault {fault!r}: choose from {', '.join(FAULTS[material])}")
        self._seed, self._fault, self._onset, self._growth, self._size = seed, fault, onset, growth, size
        self._strand = strand  # a full-grown tangle's length in mm, if not left to chance
        rng = np.random.default_rng(seed)
        width, height = (side * _SUPERSAMPLING for side in size)
        self._camera = Pinhole(
            width,
            height,
            elevation=np.radians(rng.uniform(*((4, 16) if from_the_edge else (8, 55)))),
            azimuth=rng.uniform(-0.6, 0.6),
            field=np.exp(rng.uniform(np.log(110), np.log(300))),
            origin=(rng.uniform(0.3, 0.7), rng.uniform(0.55, 0.8)),
        )
        lamp = np.array([rng.uniform(-1, 1), rng.uniform(-1, 0.1), rng.uniform(0.6, 1.3)])
        self._light = Lighting(lamp / np.linalg.norm(lamp), rng.uniform(0.3, 0.7), rng.choice([0.05, 0.2, 0.6]))
        self._is_paste = material == "paste"
        self._colour = paste.paste_colour(rng) if self._is_paste else parts.filament_colour(rng)
        if self._is_paste:
            self._part = parts.PrintedPart(paste.toolpath(rng, self._colour))
        else:
            self._part = parts.any_part(rng, self._colour, intricate=lookalikes)
        if stringy:
            self._part.walls = Beads.join([self._part.walls, parts.stringing(rng, self._part, self._colour)])
        self._on_bed = [parts.skirt(rng, self._part, self._colour)] if lookalikes and rng.random() < 0.4 else []
        self._cables = machine.cables(rng) if lookalikes and rng.random() < 0.7 else None
        self._head = (
            machine.PrintHead(rng, self._is_paste) if rng.random() < (0.8 if backdrop is None else 0.2) else None
        )
        self._bed_travel = rng.choice([0, 22])
        if backdrop is None:
            self._room, self._bed = machine.room(rng, self._camera), machine.bed_texture(rng)
            if from_the_edge and self._bed.mean() < 0.55:
                self._bed = np.abs(self._bed) ** np.float32(0.3)
            self._on_bed += [machine.clips(rng)] if lookalikes and rng.random() < 0.4 else []
        else:
            self._room, self._bed = cv2.resize(backdrop, (width, height)).astype(np.float32) / 255, np.empty(0)

    def frame(self, time: float) -> Rendered:
        """The scene at that moment, as a perfect camera would see it."""
        rng = np.random.default_rng([self._seed, int(time * 1e7)])
        camera, light = self._camera, self._light
        slide = self._slide(rng, time)
        extruded = self._extruded(time)
        canvas, shown = self._room.copy(), np.zeros(self._room.shape[:2], np.uint8)
        if self._cables is not None:
            draw_beads(canvas, shown, self._cables, camera, light)
        if self._bed.size:
            machine.draw_bed(canvas, camera, self._bed, slide)
        on_bed = Beads.join([extruded, *self._on_bed]).moved(slide)
        draw_shadow(canvas, on_bed, camera, light)
        draw_beads(canvas, shown, on_bed, camera, light)
        if self._head is not None:
            nozzle = self._nozzle(rng, time)
            before = canvas.copy()
            self._head.draw_body(canvas, camera, nozzle)
            shown[canvas[..., 0] != before[..., 0]] = 0
            draw_beads(canvas, shown, self._head.details.moved(nozzle), camera, light)
        if rng.random() < 0.02:
            draw_beads(canvas, shown, machine.hand(rng), camera, light)
        rgb = np.clip(cv2.resize(canvas, self._size, interpolation=cv2.INTER_AREA) * 255, 0, 255).astype(np.uint8)
        return Rendered(rgb, cv2.resize(shown * np.uint8(255), self._size, interpolation=cv2.INTER_AREA))

    def webcam_frame(self, time: float) -> np.ndarray:
        """The same through a webcam whose exposure and focus wander."""
        rng = np.random.default_rng([self._seed, int(time * 1e7), 1])
        blur = rng.uniform(0.3, 0.6) if rng.random() < 0.95 else rng.uniform(1, 2.5)
        return through_webcam(self.frame(time).rgb, rng, exposure=rng.normal(1, 0.04), blur=blur)

    def _slide(self, rng: np.random.Generator, time: float) -> np.ndarray:
        return np.array([0, rng.uniform(-1, 1) * self._bed_travel, 0])

    def _nozzle(self, rng: np.random.Generator, time: float) -> np.ndarray:
        return np.array([rng.uniform(-45, 45), 0, time * self._part.height + 1])

    def _extruded(self, time: float) -> Beads:
        if self._fault is None or time <= self._onset:
            return self._healthy(time)
        rng = np.random.default_rng([self._seed, 0, 2])  # the same fault in every frame, further grown
        grown = min(1.0, (time - self._onset) / self._growth)
        sound = self._healthy(self._onset)
        top = sound.centre[np.argsort(sound.centre[:, 2])[-rng.integers(1, min(len(sound), 200) + 1)]]
        match self._fault:
            case "layer_shift":
                offset = np.append(rng.uniform(3, 9, 2) * rng.choice([-1, 1], 2), 0)
                return faults.shifted(self._healthy(time), self._onset * self._part.height, offset)
            case "slump":
                return paste.slump(rng, self._healthy(time), 0.4 + 0.6 * grown)
            case "gap":
                return paste.gap(rng, self._part.walls, len(sound), len(self._healthy(time)))
            case "smear":
                added = paste.smear(rng, sound)
            case "clump":
                beside = top + np.append(rng.normal(0, (18, 6)) - (0, 16), 0)
                added = faults.clump(rng, beside, self._colour, rng.uniform(0.2, 0.42))
            case "loops":
                rim = sound.centre[sound.centre[:, 2] >= top[2] - 1]
                side = rim[(rim @ (rng.choice([-1, 1]), -0.3, 0)).argmax()]
                added = faults.loops(rng, side, self._colour, rng.uniform(0.25, 0.6))
            case "blob":
                added = faults.blob(rng, top, self._colour)
            case _:
                if self._fault == "detached":
                    sound, top = faults.toppled(sound, rng.uniform(0, 2 * np.pi)), top * (1, 1, 0.4)
                radius = 0.8 * float(sound.radius[0]) if self._is_paste else rng.uniform(0.17, 0.48)
                added = faults.tangle(
                    rng, top + np.append(rng.normal(0, (9, 5)) - (0, 8), 0), self._colour, radius, self._strand
                )
        return Beads.join([sound, added[: int(len(added) * grown) + 1]])

    def _healthy(self, time: float) -> Beads:
        if self._is_paste:
            return self._part.walls[: int(time * len(self._part.walls)) + 1]
        return self._part.up_to(max(time * self._part.height, self._part.walls.centre[:, 2].min() + 0.5))
