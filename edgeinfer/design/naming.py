"""Which part a suspicious place belongs to. No name is better than a wrong one, since the owner may skip that part."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

_NEARER = 0.55  # than the next part, by their middles
_STRAYING = 0.15  # of the suspicion: what may lie well away from the part that is named


def part_at(logits: np.ndarray, parts: Sequence[np.ndarray], aspect: float, slack: float) -> int | None:
    """`parts` are points of each, in shares of the picture. `slack` is how far off they may be, in picture heights."""
    rows, columns = np.nonzero(logits > max(0, logits.max() / 3))
    shown = {number: part * (aspect, 1) for number, part in enumerate(parts) if len(part)}
    if not len(rows) or not shown:
        return None
    places = np.column_stack([(columns + 0.5) / logits.shape[1] * aspect, (rows + 0.5) / logits.shape[0]])
    weights, cell = logits[rows, columns] / logits[rows, columns].sum(), 1 / logits.shape[0]
    middles = {number: (part.min(0) + part.max(0)) / 2 for number, part in shown.items()}
    distances = {number: float(np.linalg.norm(weights @ places - middle)) for number, middle in middles.items()}
    best, *others = sorted(distances, key=lambda number: distances[number])
    radius = float(np.linalg.norm(np.ptp(shown[best], axis=0))) / 2
    is_away = np.linalg.norm(places - middles[best], axis=1) > 1.5 * radius + 1.5 * cell + slack
    is_clear = not others or distances[best] + slack < _NEARER * distances[others[0]]
    return best if is_clear and distances[best] < radius + cell and weights @ is_away < _STRAYING else None
