"""The input of a look at chosen patches only. Training and inference both use this one definition."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.light import Illumination

UNSEEN_LOGIT = -10.0
PIXELS, POSITIONS, NEIGHBOURS = "pixels", "positions", "neighbours"
_MOST_PATCHES = 4096


@dataclass(frozen=True)
class Patches:
    """The picture is cut into a grid of the input's steps, and `blocks` squares of `block` patches a side are seen."""

    input: ImageInput
    block: int
    blocks: int
    positions: np.ndarray = field(repr=False, compare=False)
    """(rows, columns, channels): the network's position embeddings, which are stretched over the picture."""

    def __post_init__(self) -> None:
        if not (self.input.step and 0 < self.blocks * self.block**2 <= _MOST_PATCHES and self.block > 0):
            raise ValueError(f"a look at patches needs a step, and 1 to {_MOST_PATCHES} of them")
        if self.positions.ndim != 3 or min(self.positions.shape[:2]) < 2:
            raise ValueError("its positions are not a grid")

    def grid_for(self, height: int, width: int) -> tuple[int, int]:
        rows, columns = self.input.size_for(height, width)
        return rows // self.input.step, columns // self.input.step

    def next_block(self, interest: np.ndarray, taken: np.ndarray) -> tuple[slice, slice]:
        """The most interesting square that has no patch in `taken`, which it is then added to."""
        totals = np.where(taken, -1e6, interest)
        for _ in range(2):
            sums = np.cumsum(totals, 0, float)
            sums[self.block :] -= sums[: -self.block].copy()
            totals = sums[self.block - 1 :].T
        top, left = divmod(int(totals.argmax()), totals.shape[1])
        taken[square := np.s_[top : top + self.block, left : left + self.block]] = True
        return square

    def chosen(self, interest: np.ndarray, taken: np.ndarray | None = None) -> np.ndarray:
        """The best blocks by one map of the grid's shape."""
        taken = np.zeros(interest.shape, bool) if taken is None else taken
        return self.cells([self.next_block(interest, taken) for _ in range(self.blocks)])

    @staticmethod
    def cells(squares: Sequence[tuple[slice, slice]]) -> np.ndarray:
        """(patches, 2): each one's row and column, block after block."""
        return np.concatenate([np.mgrid[square].reshape(2, -1).T for square in squares])

    def inputs(self, rgb: np.ndarray, cells: np.ndarray) -> dict[str, np.ndarray]:
        grid = self.grid_for(*rgb.shape[:2])
        return {
            PIXELS: self.pixels(rgb, cells, grid)[None],
            POSITIONS: self.embedded((cells + 0.5) / grid)[None],
            NEIGHBOURS: neighbours(cells)[None],
        }

    def pixels(self, rgb: np.ndarray, cells: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
        """A row for each patch, with its channels last. Only the blocks are resized."""
        step, block, picture = self.input.step, self.block, Image.fromarray(np.ascontiguousarray(rgb))
        height, width = rgb.shape[:2]
        squares = [
            picture.resize(
                (block * step,) * 2,
                Image.Resampling.BICUBIC,
                (
                    left * width / grid[1],
                    top * height / grid[0],
                    (left + block) * width / grid[1],
                    (top + block) * height / grid[0],
                ),
            )
            for top, left in cells[:: block**2].tolist()
        ]
        levels = np.stack(list(map(np.asarray, squares))).reshape(-1, block, step, block, 3 * step).swapaxes(2, 3)
        rows = Illumination.of(rgb).evened(levels.reshape(-1, 3)).reshape(len(cells), -1)
        rows -= np.tile(np.array(self.input.mean, np.float32), step**2)
        rows /= np.tile(np.array(self.input.std, np.float32), step**2)
        return rows

    def embedded(self, centres: np.ndarray) -> np.ndarray:
        """The positions of patches whose `centres` are given as shares of the picture, interpolated linearly."""
        size = np.array(self.positions.shape[:2])
        exact = np.clip(centres * size - 0.5, 0, size - 1)
        before = np.minimum(exact.astype(int), size - 2)
        (row, column), (down, across) = before.T, (exact - before).astype(np.float32).T[..., None]
        upper, lower = (
            self.positions[at, column] * (1 - across) + self.positions[at, column + 1] * across for at in (row, row + 1)
        )
        return upper * (1 - down) + lower * down


def neighbours(cells: np.ndarray) -> np.ndarray:
    """(..., patches, patches): 1 where two touch."""
    down, across = (np.abs(at[..., None] - at[..., None, :]) for at in (cells[..., 0], cells[..., 1]))
    return (np.maximum(down, across) == 1).astype(np.float32)


def on_grid(runs: list[dict[str, np.ndarray]], cells: np.ndarray, grid: tuple[int, int]) -> dict[str, np.ndarray]:
    """Joins outputs of (1, channels, 1, patches). Logits become maps, and features follow those maps' order."""
    seen, first = np.unique(cells[:, 0] * grid[1] + cells[:, 1], return_index=True)
    outputs = {role: np.concatenate([run[role] for run in runs], 3)[..., first] for role in runs[0]}
    for role in outputs.keys() - {"features"}:
        logits, outputs[role] = outputs[role], np.full((1, 1, *grid), UNSEEN_LOGIT, np.float32)
        outputs[role].flat[seen] = np.maximum(logits, UNSEEN_LOGIT + 1)
    return outputs
