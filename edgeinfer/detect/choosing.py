"""Where the second look looks next. The first look advises, but has no veto."""

from __future__ import annotations

import numpy as np

from edgeinfer.detect.ignoring import joined
from edgeinfer.runtime.patches import UNSEEN_LOGIT, Patches
from edgeinfer.runtime.score_map import widened

_NEW_BLOCKS, _TURN_BLOCKS = 2, 1  # of each look; the others go to the most suspicious places
_WORTH_FOLLOWING = -1.5  # the second look's own logit
_FOLLOWED_FOR, _NEW_FOR = 3, 18  # looks: the head may hide it for a few, and a pause takes six
# In the first look's logits:
_FOLLOWING, _MOST_RISE, _MOST_CHANGE, _OUT_OF_BOUNDS = 4.0, 3.0, 4.0, -100.0
_PLAINLY_SUSPICIOUS, _IN_THE_JOB = -1.0, 1.5
_FOR_A_LOOK_MISSED, _FOR_A_LEVEL_CHANGED = 0.1, 0.1
_FORGETTING = 0.15  # of what a place is usually like, at each look


class PatchChoice:
    """For one view. Every map has the shape of the second look's grid."""

    def __init__(self, patches: Patches, watched: np.ndarray) -> None:
        self.patches, self.watched = patches, watched
        self._missed, self._followed, self._age = np.zeros((3, *watched.shape))
        self._usual: np.ndarray | None = None
        self._change = np.zeros(watched.shape)

    def passes(
        self, ranking: np.ndarray, levels: np.ndarray, count: int = 1, in_job: np.ndarray | bool = False
    ) -> list[np.ndarray]:
        """The cells for each run of the network, from the first look's logits and the picture's brightness.

        `in_job` is where the G-code puts the print. It only tips the choice, since the camera may have been bumped.
        """
        patches, now, is_followed = self.patches, np.stack([ranking, levels]), self._followed > 0
        usual = now if self._usual is None else self._usual
        self._usual = usual + _FORGETTING * (now - usual)
        rise, change = np.clip(ranking - usual[0], 0, _MOST_RISE), np.abs(levels - usual[1])
        # The head passes by; what has been printed, or has fallen, stays.
        lasting, self._change = np.minimum(change, self._change), change
        lasting = np.minimum(_FOR_A_LEVEL_CHANGED * widened(lasting), _MOST_CHANGE)
        bounds, taken = _OUT_OF_BOUNDS * ~self.watched + _IN_THE_JOB * in_job, np.zeros(ranking.shape, bool)

        def blocks(interest: np.ndarray, count: int) -> list[tuple[slice, slice]]:
            return [patches.next_block(interest + bounds, taken) for _ in range(count)]

        suspicion = ranking + _FOLLOWING * is_followed
        squares = blocks(suspicion, patches.blocks - _NEW_BLOCKS - _TURN_BLOCKS)
        # A cable, or a tangle that the owner has resumed on, must not take all the blocks for ever.
        is_loud = is_followed | (ranking > _PLAINLY_SUSPICIOUS)
        is_known = is_loud & (self._age > _NEW_FOR)
        novelty = np.minimum(ranking, _PLAINLY_SUSPICIOUS) + rise + _FOLLOWING * np.where(is_known, -1, is_followed)
        for _ in range(_NEW_BLOCKS):
            squares += blocks(novelty - 2 * _FOLLOWING * (joined(taken, is_loud) & (taken.sum() < is_loud.sum())), 1)
        squares += blocks(
            ranking / 2 + lasting + _FOR_A_LOOK_MISSED * self._missed - _FOLLOWING * is_loud, _TURN_BLOCKS
        )
        chosen = [patches.cells(squares), *(patches.cells(blocks(suspicion, patches.blocks)) for _ in range(count - 1))]
        self._missed, self._age = (self._missed + 1) * ~taken, np.where(is_loud, self._age + 1, self._age / 2)
        return chosen

    def learn(self, logits: np.ndarray) -> None:
        """From the second look's score map."""
        is_seen, fading = logits > UNSEEN_LOGIT, np.maximum(self._followed - 1, 0)
        is_hot = widened(is_seen & self.watched & (logits > _WORTH_FOLLOWING))
        self._followed = np.where(is_hot, _FOLLOWED_FOR, fading)
