"""Draws a design into a window of the picture, as the camera would see it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from edgeinfer.design.camera import DESCENDS, POSE_STEPS, Placement, carried, seen_from, sides
from edgeinfer.design.shape import NO_PART, Design
from edgeinfer.sources.view import Box

# A guess is a pose, and then: how far the bed is from where the file has it, the parts' height and width in times
# the design's, and the millimetres by which their edges lie further out.
POSE, BED, HEIGHT, WIDTH, SWELL = slice(0, 8), 8, 9, 10, 11
_STEPS = np.append(POSE_STEPS, [1e-2, 1e-3, 1e-3, 1e-2])
_PIXELS, _MOST_ENLARGED = 30_000, 1.5
_MARGIN, _LEAST_MARGIN = 16.0, 0.07  # mm; of the picture
_NUMBERS = 2**16  # more than a design has points
_MOST_LINES, _WIDEST_BEAD = 200, 7
_RING = np.array([(np.cos(turn), np.sin(turn), 0) for turn in np.arange(12) * np.pi / 6])
# A bar along X, behind and above the nozzle, in pieces since a lens bends it.
_GANTRY = [_RING[:, [2, 0, 1]] * 22 + (x, 27, 52) for x in (-120, -40, 40, 120)]
# Heights above the nozzle, and how far the head may reach from it there.
HOT_END, SYRINGE = ((3, 28), (70, 32)), ((1, 3), (8, 15), (20, 17), (150, 17))


@dataclass(frozen=True)
class Silhouette:
    mask: np.ndarray
    numbers: np.ndarray
    """Of the nearest point at each pixel of the mask, and a little beyond it. Elsewhere -1."""
    centres: np.ndarray
    """The same, at only the pixel in which a point's middle falls."""
    reach: int
    """The pixels from a bead's middle to its edge, at most."""


@dataclass(frozen=True)
class Contour:
    """Samples of a silhouette's edge."""

    numbers: np.ndarray
    normals: np.ndarray
    outward: np.ndarray
    """The pixels along the normal that a millimetre along X, Y and Z makes."""


class Projector:
    """Pixels are the window's, counted from the middle of its first."""

    def __init__(self, design: Design, placement: Placement, picture_width: int) -> None:
        self.design, self.bed, self._sides = design, placement.bed, sides(placement.aspect)
        self.window = window = _window(design, placement)
        extent = np.array([window.right - window.left, window.bottom - window.top])
        native = extent * picture_width * (1, 1 / placement.aspect)
        self.enlarged = min(_MOST_ENLARGED, float(np.sqrt(_PIXELS / native.prod())))
        width, height = self.size = tuple(np.maximum(native * self.enlarged, 8).round().astype(int).tolist())
        self.zoom = np.array([width, height]) / extent / self._sides
        self._middle = (0.5 - np.array(window[:2])) * self._sides * self.zoom - 0.5
        from_middle = np.zeros_like(design.points[:, :2])
        for number in range(len(design.names)):
            own = design.points[design.parts == number, :2]
            from_middle[design.parts == number] = own - own.mean(0)
        middles = design.points - (0, 0, design.layer_height / 2)
        self._beads = np.vstack([middles.T, from_middle.T]).astype(np.float32, "C")
        self.head = np.zeros(3)
        """Where the file has the nozzle now, which moves the bed."""

    def pixels(self, guess: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of points of the bed, with their depths. There may be many guesses."""
        shift = carried(self.bed, self.head) + guess[..., BED, None, None] * carried(self.bed, (1, 1, 1))
        xy, depth = seen_from(guess[..., POSE], points - shift.astype(points.dtype))
        return xy * self.zoom.astype(xy.dtype) + self._middle.astype(xy.dtype), depth

    def shaped(self, guess: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The middles of those beads."""
        width, height = (guess[..., value, None] for value in (WIDTH, HEIGHT))
        x, y, z, out_x, out_y = self._beads.take(numbers, 1)
        if len(numbers) > 1000:  # single precision is too coarse only for derivatives
            width, height = width.astype(np.float32), height.astype(np.float32)
        return np.stack([x + out_x * (width - 1), y + out_y * (width - 1), z * height], -2).swapaxes(-1, -2)

    def per_millimetre(self, guess: np.ndarray, points: np.ndarray) -> np.ndarray:
        """For each point, the pixels right and down that a step along X, Y and Z takes it."""
        moved = self.pixels(guess, (points[:, None] + np.vstack([np.zeros(3), np.eye(3)])).reshape(-1, 3))[0]
        moved = moved.reshape(-1, 4, 2)
        return moved[:, 1:] - moved[:, :1]

    def silhouette(self, guess: np.ndarray, numbers: np.ndarray, *, oldest: bool = False) -> Silhouette:
        """With `oldest`, each pixel tells of the first point to cover it instead of the nearest."""
        (width, height), points = self.size, self.shaped(guess, numbers)
        xy, depth = self.pixels(guess, points)
        x, y = np.rint(xy).astype(np.int32).T
        shown = (x >= 0) & (x < width) & (y >= 0) & (y < height) & (depth > 10)
        keys = np.full(height * width, -1, np.int32)
        nearness = (32000 - (numbers[shown] // 2 if oldest else 8 * depth[shown])).clip(1).astype(np.int32)
        np.maximum.at(keys, (y * width + x)[shown], nearness * _NUMBERS + numbers[shown].astype(np.int32))
        keys, reach = keys.reshape(height, width), np.ones(2)
        if shown.any():
            steps = self.per_millimetre(guess, points[shown][:: 1 + shown.sum() // 16])
            radii = np.maximum(self.design.radii + guess[SWELL], self.design.cell / 2)
            reach = np.linalg.norm(steps * radii[:, None], axis=1).mean(0)
        # A pixel too far and then back, which closes the holes between points.
        spread = _spread(keys, *np.minimum(reach + 0.8, _WIDEST_BEAD))
        nearest, centres = (np.where(one < 0, -1, one & (_NUMBERS - 1)) for one in (spread, keys))
        return Silhouette(shrunk(spread >= 0), nearest, centres, int(min(reach.max() + 1, _WIDEST_BEAD)))

    def contour(self, guess: np.ndarray, silhouette: Silhouette, usable: np.ndarray) -> Contour:
        mask = silhouette.mask
        edge = mask & ~shrunk(mask) & usable & (self.design.parts[silhouette.numbers] != NO_PART)
        edge[:2] = edge[-2:] = edge[:, :2] = edge[:, -2:] = False
        rows, columns = np.nonzero(edge)
        chosen = np.argsort(np.arange(len(rows)) * 0.618034 % 1)[:_MOST_LINES]
        rows, columns = rows[chosen, None], columns[chosen, None]
        down, across = np.mgrid[-2:3, -2:3].reshape(2, -1)
        normals = -(mask[rows + down, columns + across] @ np.stack([across, down], 1)).astype(float)
        lengths = np.linalg.norm(normals, axis=1)
        normals /= np.maximum(lengths, 1)[:, None]
        # The point that makes the edge is the outermost one near it, which need not be the nearest to the camera.
        far = silhouette.reach + 1
        down, across = np.mgrid[-far : far + 1, -far : far + 1].reshape(2, -1)
        centres = np.pad(silhouette.centres, far, constant_values=-1)
        near = centres.take((rows + far) * centres.shape[1] + columns + far + (down * centres.shape[1] + across))
        distances = (across**2 + down**2) - 2 * normals @ np.array([across, down])
        nearest = np.where(near >= 0, distances, np.inf).argmin(1)
        numbers = near[np.arange(len(near)), nearest]
        kept = (lengths > 6) & (numbers >= 0)
        steps = self.per_millimetre(guess, self.shaped(guess, numbers[kept]))
        return Contour(numbers[kept], normals[kept], (steps * normals[kept, None]).sum(2))

    def middles(self, guess: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        return self.pixels(guess, self.shaped(guess, numbers))[0]

    def edges(self, guess: np.ndarray, contour: Contour) -> np.ndarray:
        """Where the contour's samples lie."""
        reach = np.linalg.norm(contour.outward * self.design.radii * (1, 1, guess[HEIGHT]), axis=1)
        reach += guess[SWELL] * np.linalg.norm(contour.outward, axis=1)
        return self.middles(guess, contour.numbers) + reach[:, None] * contour.normals

    def slopes(self, guess: np.ndarray, contour: Contour) -> np.ndarray:
        """How far outwards each value of the guess moves each of them."""
        xy = self.middles(guess + np.vstack([np.zeros(len(guess)), np.diag(_STEPS)]), contour.numbers)
        slopes = ((xy[1:] - xy[0]) * contour.normals).sum(2).T / _STEPS
        slopes[:, SWELL] = np.linalg.norm(contour.outward, axis=1)
        return slopes

    def in_picture(self, pixels: np.ndarray) -> np.ndarray:
        """As shares of the whole picture."""
        return (pixels - self._middle) / self.zoom / self._sides + 0.5

    def box_of(self, mask: np.ndarray) -> Box:
        pixels = np.argwhere(mask if mask.any() else ~mask)[:, ::-1]
        return Box(*self.in_picture(np.array([pixels.min(0), pixels.max(0)])).ravel().tolist())

    def head_cover(self, guess: np.ndarray, nozzles: np.ndarray, outline: tuple[tuple[int, int], ...]) -> np.ndarray:
        """For each pixel, the share of those places of the nozzle at which the head may cover it."""
        rings = np.array([*(_RING * reach + (0, 0, height) for height, reach in outline), *_GANTRY])
        # The head stays over the middle of a bed that moves.
        at = nozzles + carried(self.bed, self.head - nozzles + guess[BED])
        xy = self.pixels(guess, (rings + at[:, None, None]).reshape(-1, 3))[0].clip(-2000, 2000)
        xy = xy.reshape(len(nozzles), len(rings), -1, 2)
        pairs = np.delete(np.concatenate([xy[:, :-1], xy[:, 1:]], 2), len(outline) - 1, 1)
        cover = np.zeros(self.size[::-1], np.float32)
        for hulls in np.take_along_axis(pairs, (pairs @ _RING[:, :2].T).argmax(2)[..., None], 2):
            picture = Image.new("L", self.size)
            draw = ImageDraw.Draw(picture)
            for hull in hulls:
                draw.polygon(hull.ravel().tolist(), fill=1)
            cover += np.asarray(picture)
        return cover / len(nozzles)


def _window(design: Design, placement: Placement) -> Box:
    """All that the print will ever cover, and some room round it."""
    left, front, right, back = design.bounds
    spans = (left - _MARGIN, right + _MARGIN), (front - _MARGIN, back + _MARGIN), (0, design.height + 3)
    corners = np.array(np.meshgrid(*(np.linspace(low, high, 3) for low, high in spans))).reshape(3, -1).T
    heads = [carried(placement.bed, (0, y, z)) for y, z in zip(design.travel, (0, design.height), strict=True)]
    if placement.bed == DESCENDS:
        corners[:, 2] = corners[:, 2].clip(0, 3)
    seen = np.concatenate([placement.project(corners, head) for head in heads])
    seen = seen[np.isfinite(seen[:, 0])]
    low, high = (
        (seen.min(0, initial=1) - _LEAST_MARGIN).clip(0, 0.9),
        (seen.max(0, initial=0) + _LEAST_MARGIN).clip(0, 1),
    )
    return Box(*low.tolist(), *np.maximum(high, low + 0.1).tolist())


def _spread(keys: np.ndarray, across: float, down: float) -> np.ndarray:
    """Each pixel takes the highest key in an ellipse round it."""
    rows = [keys]
    for _ in range(max(1, int(across))):
        wider = rows[-1].copy()
        np.maximum(wider[:, 1:], rows[-1][:, :-1], out=wider[:, 1:])
        np.maximum(wider[:, :-1], rows[-1][:, 1:], out=wider[:, :-1])
        rows.append(wider)
    spread = rows[-1].copy()
    for step in range(1, max(1, int(down)) + 1):
        row = rows[int(across * np.sqrt(max(0, 1 - (step / down) ** 2)))]
        np.maximum(spread[step:], row[:-step], out=spread[step:])
        np.maximum(spread[:-step], row[step:], out=spread[:-step])
    return spread


def grown(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    for step in range(pixels):
        before, mask = mask, mask.copy()
        mask[1:] |= before[:-1]
        mask[:-1] |= before[1:]
        before = mask.copy() if step % 2 else before  # every other step takes the corners, which keeps it round
        mask[:, 1:] |= before[:, :-1]
        mask[:, :-1] |= before[:, 1:]
    return mask


def shrunk(mask: np.ndarray, pixels: int = 1) -> np.ndarray:
    return ~grown(~mask, pixels)
